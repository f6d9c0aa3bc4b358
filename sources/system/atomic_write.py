"""Writing a file so that readers see all of it or none of it."""

import contextlib
import os
from collections.abc import Iterator
from typing import BinaryIO

Path = str | os.PathLike[str]


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` if the block ends well, and vanishes if it does not."""
    target = os.path.realpath(os.path.expanduser(path))  # a link keeps pointing to the new contents
    given = os.path.expanduser(path)
    if os.path.exists(given) and not (os.path.isfile(given) or os.path.isdir(given)):
        raise ValueError(f"{os.fspath(path)} is a pipe or a device. Write to a file, and send that.")
    folder, name = os.path.split(target)
    draft = os.path.join(folder, f".{name[:100]}.{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            with contextlib.suppress(FileNotFoundError):  # a private file stays private
                os.chmod(draft, os.stat(target).st_mode & 0o777)
            yield file
            file.flush()
            os.fsync(file.fileno())
        _replace(draft, target)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.unlink(draft)
        if isinstance(error, OSError) and error.errno and error.filename in (None, draft):
            raise OSError(error.errno, os.strerror(error.errno), os.fspath(path)) from error
        raise


def _replace(draft: str, target: str) -> None:
    try:
        os.replace(draft, target)
    except PermissionError as error:
        raise PermissionError(
            f"cannot replace {target}: {error.strerror}. Windows refuses while a file is open or mapped, "
            "as by an earlier result: delete that, or choose another path."
        ) from error
