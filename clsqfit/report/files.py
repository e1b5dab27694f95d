"""Output files that appear whole or not at all, and never in place of an input."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import TracebackType
from typing import BinaryIO

from clsqfit.errors import ClsqfitError, Place


def check_destinations(
    outputs: Iterable[Path], inputs: Iterable[str | os.PathLike[str] | int]
) -> None:
    """Refuse, before the work, what could not or should not be written after it."""
    outputs = list(outputs)
    existing = {identity: path for path in outputs if (identity := _identity(path))}
    for source in inputs if existing else ():
        if path := existing.get(_identity(source) or (0, 0)):
            cause = "this is an input, and the output would overwrite it"
            raise ClsqfitError(cause, "Write the output somewhere else.", Place(str(path)))
    for path in outputs:
        with writing(path):
            folder = next(each for each in path.absolute().parents if each.exists())
            if path.is_dir() or not folder.is_dir():
                raise OSError(0, os.strerror(errno.EISDIR if path.is_dir() else errno.ENOTDIR))
            if not (_is_stream(path) or os.access(folder, os.W_OK | os.X_OK)):
                raise OSError(0, os.strerror(errno.EACCES))


def digest_of(path: Path) -> bytes:
    """Empty for what cannot be read twice, or at all."""
    from hashlib import file_digest  # only a batch needs OpenSSL

    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file_digest(file, "sha256").digest()
    return b""


def _identity(path: str | os.PathLike[str] | int) -> tuple[int, int] | None:
    with suppress(OSError, ValueError):
        status = os.stat(path)  # noqa: PTH116  # it may be a descriptor
        return status.st_dev, status.st_ino
    return None


def _is_stream(path: Path) -> bool:
    """A pipe or a device, which must be written to and not replaced."""
    return path.exists() and not path.is_file() and not path.is_dir()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        remedy = "Free some space." if error.errno == errno.ENOSPC else "Choose another place."
        cause = f"this cannot be written: {error.strerror or error}"
        raise ClsqfitError(cause, remedy, Place(str(path))) from None


class Outputs:
    """Files written under temporary names, and moved into place together once all are whole."""

    def __init__(self) -> None:
        self._staged: dict[Path, Path] = {}
        self._new_folders: list[Path] = []

    @contextmanager
    def open(self, path: Path) -> Iterator[BinaryIO]:
        with writing(path):
            draft = path
            if not _is_stream(path):
                target = path.resolve()
                self._new_folders += [
                    each for each in reversed(target.parents) if not each.exists()
                ]
                target.parent.mkdir(parents=True, exist_ok=True)
                draft = self._staged[target] = target.with_name(
                    f".{target.name[:80]}.{os.getpid()}.tmp"
                )
            with draft.open("wb") as file:
                yield file

    def write(self, path: Path, content: bytes | str) -> None:
        with self.open(path) as file:
            file.write(content.encode(errors="replace") if isinstance(content, str) else content)

    def __enter__(self) -> "Outputs":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        try:
            if kind is None:
                for target, draft in self._staged.items():
                    with writing(target):
                        draft.replace(target)
                self._staged, self._new_folders = {}, []
        finally:
            for draft in self._staged.values():
                with suppress(OSError):
                    draft.unlink()
            for folder in reversed(self._new_folders):
                with suppress(OSError):
                    folder.rmdir()
