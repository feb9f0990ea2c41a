"""Our folder of compiled programs."""

import contextlib
import os
import pathlib

import filelock
import jax
from jax._src import compilation_cache

_MAX_BYTES = 2**31


def cache_home() -> pathlib.Path:
    return pathlib.Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()


def use_cache() -> None:
    folder = cache_home() / "arith_jax"
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if os.access(folder, os.W_OK):
        with contextlib.suppress(filelock.Timeout), filelock.FileLock(folder / ".lockfile", 2):
            drop_torn_entries(folder)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_compilation_cache_max_size", _MAX_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.3)


def drop_torn_entries(folder: pathlib.Path) -> None:
    """Deletes corrupt entries from the compilation cache, which JAX would never replace."""
    marker = folder / ".checked"
    checked = marker.stat().st_mtime_ns if marker.exists() else 0
    marker.touch()
    for entry in folder.glob("*-cache"):
        accessed = entry.with_name(entry.name.removesuffix("cache") + "atime")
        try:
            accessed.stat()
            if entry.stat().st_mtime_ns >= checked:
                compilation_cache.decompress_executable(entry.read_bytes())
        except AttributeError:  # A later JAX may lack that private function.
            return
        except Exception:  # Each compressor has its own type.
            entry.unlink(missing_ok=True)
            accessed.unlink(missing_ok=True)
