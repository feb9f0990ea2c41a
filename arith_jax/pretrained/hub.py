"""A model's files, from a folder or from the Hugging Face Hub."""

import dataclasses
import pathlib
import re

from arith_jax.errors import InputError, quoted

_HUB_ID = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)


class _UnreachableError(InputError):
    """A file is not in the cache, and the hub cannot say whether it exists."""


@dataclasses.dataclass(frozen=True)
class Source:
    """A local folder, or a repository's name on the Hub."""

    name: str
    revision: str | None

    @property
    def is_folder(self) -> bool:
        return pathlib.Path(self.name).expanduser().is_dir()

    def file(self, name: str) -> pathlib.Path | None:
        """Returns the file's local path, or None if the model has no such file."""
        if self.is_folder:
            path = pathlib.Path(self.name).expanduser() / name
            return path if path.is_file() else None
        if not _HUB_ID.fullmatch(self.name):
            raise InputError(
                f"pretrained.name is {quoted(self.name, 200)}, which is neither a folder nor a hub "
                "id such as google-t5/t5-small."
            )
        return self._download(name)

    def first_of(self, *names: str) -> pathlib.Path | None:
        """Returns the first of these files that exists.

        Offline, the cache may not know that the model lacks an earlier one.
        """
        unreachable = None
        for name in names:
            try:
                if found := self.file(name):
                    return found
            except _UnreachableError as error:
                unreachable = unreachable or error
        if unreachable:
            raise unreachable
        return None

    def pinned(self) -> "Source":
        """Returns the source at the commit that its revision names now."""
        config = self.file("config.json")
        if config is None:
            raise InputError(f"{self.name} has no config.json, so it is no model of transformers.")
        return Source(self.name, None if self.is_folder else config.parent.name)

    def _download(self, name: str) -> pathlib.Path | None:
        from huggingface_hub import errors, hf_hub_download

        try:
            # The client would try for half a minute before it said that there is no network.
            alone = name == "config.json" and not self._reaches_hub(name)
            found = hf_hub_download(self.name, name, revision=self.revision, local_files_only=alone)
            return pathlib.Path(found)
        except errors.RemoteEntryNotFoundError:
            return None
        except errors.GatedRepoError as error:
            raise InputError(
                f"The model {self.name} is gated. Accept its terms on its hub page, and set "
                "HF_TOKEN or run `hf auth login`."
            ) from error
        except errors.RevisionNotFoundError as error:
            raise InputError(
                f"The model {self.name} has no revision {quoted(self.revision or 'main')}. Correct "
                "pretrained.revision, or leave it out."
            ) from error
        except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
            raise InputError(
                f"There is no folder {self.name}, and the hub has no such model. Check "
                "pretrained.name; for a private model, set HF_TOKEN."
            ) from error
        except Exception as error:  # Each way to fail on a network has its own type.
            if self._known_to_lack(name):
                return None
            if type(error) is OSError:  # The disk's fault.
                raise
            response = getattr(error.__cause__ or error, "response", None)
            status = getattr(response, "status_code", 200)
            cause = f"answers HTTP {status}" if status >= 400 else "cannot be reached"
            raise _UnreachableError(
                f"Cannot get {name} of {self.name}: the hub {cause}, and the file is not in the "
                "cache. Check the name, the network and HF_HUB_OFFLINE, or set pretrained.name to "
                "a folder that holds the model."
            ) from error

    def _reaches_hub(self, name: str) -> bool:
        from huggingface_hub import get_hf_file_metadata, hf_hub_url

        try:
            get_hf_file_metadata(hf_hub_url(self.name, name, revision=self.revision))
        except Exception as error:
            return getattr(error, "response", None) is not None
        return True

    def _known_to_lack(self, name: str) -> bool:
        """Tells whether the hub's cache remembers that this file was not there."""
        from huggingface_hub import try_to_load_from_cache

        cached = try_to_load_from_cache(self.name, name, revision=self.revision)
        return cached is not None and not isinstance(cached, str)
