"""A path in a bucket, for which a failed request is an error and not a missing object."""

import os

from etils.epath import gpath


class BucketPath(gpath.PosixGPath):
    """Asks the bucket directly, since fsspec's own `exists` and `isdir` say False on any fault."""

    def exists(self) -> bool:
        return self._kind() is not None

    def is_dir(self) -> bool:
        return self._kind() == "directory"

    def _kind(self) -> str | None:
        import fsspec

        try:
            return str(fsspec.filesystem("gcs").info(os.fspath(self))["type"])
        except FileNotFoundError:
            return None
