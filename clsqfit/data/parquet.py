"""A table in a Parquet file, streamed through pyarrow."""

from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow.parquet import ParquetFile

from clsqfit.data.arrow import as_numpy
from clsqfit.data.failures import reading
from clsqfit.data.layout import no_rows
from clsqfit.data.table import ReadOptions
from clsqfit.data.typed import TypedTable


class ParquetTable(TypedTable):
    def __init__(self, stream: IO[bytes], origin: str, options: ReadOptions) -> None:
        with reading(origin, pa.ArrowException):
            self._file = ParquetFile(stream)
            names = self._file.schema_arrow.names
        if not (names and self._file.metadata.num_rows):
            raise no_rows([], origin)
        super().__init__(origin, names, options)

    def _batches(self, positions: Sequence[int], rows: int) -> Iterator[dict[int, NDArray[Any]]]:
        # Columns are asked for by name, which will not do if a name is repeated.
        by_name = len(set(self.names)) == len(self.names)
        names = [self.names[at] for at in positions] if by_name else None
        with reading(self.origin, pa.ArrowException):
            for batch in self._file.iter_batches(rows, columns=names):
                yield {at: _as_array(batch[self.names[at] if by_name else at]) for at in positions}


def _as_array(array: Any) -> NDArray[Any]:
    kind = array.type
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return as_numpy(array.cast(pa.timestamp("us", getattr(kind, "tz", None)), safe=False))
    if kind == pa.float64():
        return as_numpy(array)
    if pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        return as_numpy(array.cast(pa.float64()))
    if pa.types.is_integer(kind):
        # Kept as integers, since a long identifier would lose digits as a double.
        whole = array.cast(pa.int64(), safe=kind == pa.uint64())
        gaps = np.isnan(as_numpy(whole.cast(pa.float64(), safe=False)))
        numbers = np.frombuffer(whole.buffers()[1], np.int64, whole.offset + len(whole))
        return np.ma.masked_array(numbers[whole.offset :], gaps)
    return np.fromiter(array.to_pylist(), object, len(array))
