"""A list that moves to a temporary file when it grows, so that rows need no limit."""

import pickle
import threading
import weakref
from collections.abc import Iterator
from typing import IO, Any, Generic, TypeVar

from clsqfit.errors import ClsqfitError

Item = TypeVar("Item")

MEMORY_BYTES = 192 * 2**20


class Store(Generic[Item]):
    """Items in order: in memory up to MEMORY_BYTES, and pickled in a file beyond that."""

    def __init__(self) -> None:
        self._held: list[Item] = []
        self._bytes = 0
        self._offsets: list[int] = []
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def append(self, item: Item, size: int) -> None:
        """`size` is about how many bytes the item takes in memory."""
        self._bytes += size
        if self._bytes <= MEMORY_BYTES:
            self._held.append(item)
            return
        try:
            self._file = self._file or self._nameless_file()
            self._offsets.append(self._file.seek(0, 2))
            pickle.dump(item, self._file, protocol=5)
            self._file.flush()
        except OSError as error:
            raise ClsqfitError(
                f"the rows cannot be kept in a temporary file: {error.strerror}",
                "Free some space, or point TMPDIR at a larger disk.",
            ) from None

    def _nameless_file(self) -> IO[bytes]:
        from tempfile import TemporaryFile

        file = TemporaryFile()  # noqa: SIM115  # it lives as long as the store
        weakref.finalize(self, file.raw.close)
        return file

    def __len__(self) -> int:
        return len(self._held) + len(self._offsets)

    def __getitem__(self, index: int) -> Item:
        if self._file is None or index < len(self._held):
            return self._held[index]
        with self._lock:
            self._file.seek(self._offsets[index - len(self._held)])
            item: Item = pickle.load(self._file)
        return item

    def __iter__(self) -> Iterator[Item]:
        return map(self.__getitem__, range(len(self)))

    def __reduce__(self) -> tuple[Any, ...]:
        # An open file cannot be sent to another process, so the items themselves go.
        return Store, (), list(self)

    def __setstate__(self, items: list[Item]) -> None:
        self._held = items
