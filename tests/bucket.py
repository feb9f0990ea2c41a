"""A stand-in for Cloud Storage in a local folder: whole objects, no directories, no renaming."""

import io
import os
import urllib.parse
import uuid
from pathlib import Path

import fsspec

FOLDER = "STAND_IN_BUCKET"


def _object(key):
    return Path(os.environ[FOLDER], urllib.parse.quote(key, safe=""))


class HttpError(Exception):
    """gcsfs's is no `OSError` either."""


class _Upload(io.BytesIO):
    """Like gcsfs's open file, it commits what it has when it is closed, even after an error."""

    def __init__(self, key):
        super().__init__()
        self.key = key

    def close(self):
        if not self.closed:
            hidden = _object(f".{uuid.uuid4()}")
            hidden.write_bytes(self.getvalue())
            hidden.replace(_object(self.key))
        super().close()


class Bucket(fsspec.AbstractFileSystem):
    protocol = "gs", "gcs"

    def ls(self, path, detail=True, **options):
        prefix = self._strip_protocol(path) + "/"
        keys = map(urllib.parse.unquote, os.listdir(os.environ[FOLDER]))
        names = {prefix + x[len(prefix) :].partition("/")[0] for x in keys if x.startswith(prefix)}
        if not names:
            raise FileNotFoundError(path)
        # An empty folder of the Cloud Console is an object named `prefix`, and is listed too.
        return list(map(self.info, sorted(names))) if detail else sorted(names)

    def info(self, path, **options):
        key = self._strip_protocol(path)
        if _object(key).is_file():
            return {"name": key, "type": "file", "size": _object(key).stat().st_size}
        self.ls(key, detail=False)
        return {"name": key, "type": "directory", "size": 0}

    def _open(self, path, mode="rb", **options):
        assert mode in ("rb", "wb"), "an object cannot be appended to"
        return _object(path).open("rb") if mode == "rb" else _Upload(path)

    def put_file(self, local, path, **options):
        """As in gcsfs, only an upload that has ended is committed."""
        upload = _Upload(self._strip_protocol(path))
        try:
            upload.write(Path(local).read_bytes())
        except BaseException:
            io.BytesIO.close(upload)
            raise
        upload.close()

    def _rm(self, path):
        if not self.isdir(path):
            _object(self._strip_protocol(path)).unlink(missing_ok=True)


def install():
    fsspec.register_implementation("gcs", Bucket, clobber=True)
