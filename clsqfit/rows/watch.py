"""The watch over the rows that a fit keeps, for cells that do not mean what they seem to."""

from collections.abc import Mapping, Sequence

from clsqfit.arrays import Ints
from clsqfit.errors import ClsqfitError, Place
from clsqfit.language.tree import Node, variables
from clsqfit.reading.table import Chunk
from clsqfit.rows.clock import Clock
from clsqfit.rows.fills import NO_FILLS, FillFinder, ends_of_the_calendar
from clsqfit.rows.moments import (
    Temporal,
    first_moment,
    has_days_as_numbers,
    refuse_mismatches,
    temporal,
)
from clsqfit.rows.wraps import WrapFinder, dials_for


class Watch:
    """Refuses fill values, clocks that have gone round, and dates mixed up with times.

    `read` has the position of each column of values. `inputs` are the trees that the curve depends
    on, `outputs` those and y and its weights, and `trees` all of these and the test of `where`.
    """

    def __init__(
        self,
        read: Mapping[Node, int],
        inputs: Sequence[Node],
        outputs: Sequence[Node],
        trees: Sequence[Node],
        clock: Clock,
        location: str,
        seeks_fills: bool,
    ) -> None:
        self._read, self._inputs, self._outputs, self._trees = read, inputs, outputs, trees
        self._clock, self._location, self._seeks_fills = clock, location, seeks_fills
        self._fills = FillFinder()
        self._numbers: list[int] = []  # the positions of the columns that it watches
        self._wraps: list[WrapFinder] = []
        self._moment_name = ""

    def add(self, chunk: Chunk) -> None:
        """The chunk holds only rows that are kept."""
        times: Temporal = {}
        if chunk.matrix is None:
            times = temporal({node: chunk.values[at] for node, at in self._read.items()})
        if self._seeks_fills:
            if not self._numbers:
                self._numbers = sorted(at for node, at in self._read.items() if node not in times)
            self._fills.add(chunk.numbers(self._numbers), chunk.lines)
            self._refuse_unknown_dates(times, chunk.lines)
        if times:
            self._follow_clocks(times, chunk.lines)

    def _refuse_unknown_dates(self, times: Temporal, lines: Ints) -> None:
        for node, values in times.items():
            if values.dtype.kind == "M" and (ends := ends_of_the_calendar(values)).any():
                raise ClsqfitError(
                    f"the date {values[ends][0].astype('M8[D]')} in column '{node.name}' looks"
                    " like a mark for a missing value",
                    "Skip such rows with --where, or with --missing and the cell's text."
                    f" If it is data, give --missing {NO_FILLS}.",
                    Place(self._location, int(lines[ends.argmax()])),
                )

    def _follow_clocks(self, times: Temporal, lines: Ints) -> None:
        refuse_mismatches(self._trees, times, self._clock, self._location)
        inputs = {node: times[node] for node in variables(self._inputs) if node in times}
        if inputs and not has_days_as_numbers(self._inputs, inputs):
            self._moment_name, moments = first_moment(self._inputs, inputs)
            dials = dials_for(moments.dtype.kind == "M", self._clock.date_format)
            self._wraps = self._wraps or list(map(WrapFinder, dials))
            for finder in self._wraps:
                finder.add(moments, lines)

    def finish(self) -> None:
        marked = {self._numbers[column]: column for column in self._fills.marked}
        for node, column in ((n, marked[at]) for n, at in self._read.items() if at in marked):
            # A condition such as `station == 9999` asks for that very value.
            is_asked = self._fills.is_constant(column) and node not in variables(self._outputs)
            if not is_asked and (fills := dict(self._fills.fills(column))):
                marks = [repr(mark).removesuffix(".0") for mark in fills]
                raise ClsqfitError(
                    f"{marks[0]} in column '{node.name}' looks like a mark for a missing value",
                    f"Skip such rows with {' '.join(f'--missing={mark}' for mark in marks)}."
                    f" If it is data, give --missing {NO_FILLS}.",
                    Place(self._location, next(iter(fills.values()))),
                )
        for wraps in self._wraps:
            wraps.refuse_wraps(self._moment_name, self._location)
