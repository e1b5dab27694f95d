"""What the text of one cell stands for: a number, a date, a missing value, or just text."""

from collections.abc import Callable, Iterable
from functools import lru_cache

from clsqfit.errors import ClsqfitError, Place
from clsqfit.reading.table import Kind, ReadOptions
from clsqfit.reading.values.dates import MONTHS, DateFormat, looks_like_date
from clsqfit.reading.values.units import is_familiar, split_unit

_USUAL_MISSING = frozenset(
    {"", ".", "..", "...", "-", "--", "---", "–", "—", "?"}
    | {"na", "n/a", "n.a.", "#n/a", "<na>", "nan", "+nan", "-nan", "nat", "null", "none"}
)
# Their usual spellings, for parsers that can only look a cell up.
MISSING_SPELLINGS = frozenset(
    {spelling for mark in _USUAL_MISSING for spelling in (mark, mark.upper(), mark.title())}
    | {"NaN", "NaT", *("*" * count for count in range(1, 13))}
)

# Typographic minus signs and spaces, the Swiss apostrophe, and Fortran's exponent letter.
PLAIN_SIGNS = str.maketrans("−–\xa0\u202f\u2009’．dD", "--   '.ee")
MARK_NAMES = {".": "point", ",": "comma"}
_NOT_WORDS = {"inf", *(month[:3] for month in MONTHS.split())}  # these may start a value
_GROUP_SEPARATORS = {".": ", '", ",": ". '"}


def read_number(cell: str, mark: str) -> float | None:
    """The number that a cell spells with this decimal mark, if it spells one."""
    whole, point, fraction = cell.translate(PLAIN_SIGNS).partition(mark)
    for separator in _GROUP_SEPARATORS[mark]:
        if separator in whole:
            if not _are_thousands(whole.lstrip("+-").split(separator)):
                return None
            whole = whole.replace(separator, "")
            break
    if "_" in cell:
        return None
    try:
        return float(f"{whole}.{fraction}" if point else whole)
    except ValueError:
        return None


def _are_thousands(groups: list[str]) -> bool:
    first, *middle, last = groups
    # India groups in twos above the first thousand: 12,34,567.
    sizes = set(map(len, middle))
    return (
        all(map(str.isdecimal, groups))
        and len(first) <= 3
        and not first.startswith("0")
        and (sizes <= {3} or (sizes == {2} and len(first) <= 2))
        and len(last) == 3
    )


def any_number(cell: str) -> float | None:
    """The number that a cell spells with a decimal point, else with a decimal comma."""
    number = read_number(cell, ".")
    return read_number(cell, ",") if number is None else number


def is_mostly_digits(cell: str) -> bool:
    """Whether text is more likely a mistyped value, such as 1OO4.25, than a word."""
    return sum(map(str.isdigit, cell)) + cell[:1].isdigit() > sum(map(str.isalpha, cell))


def quoted(text: str, most: int = 60) -> str:
    """A cell or a line, fit to show in a message."""
    return repr(text if len(text) <= most else text[:most] + "...")


class Vocabulary:
    """Tells the kinds of cell apart, given the user's markers, flags and date format."""

    def __init__(self, options: ReadOptions) -> None:
        self.options = options
        self.markers = frozenset(marker.strip() for marker in options.missing)
        numbers = map(any_number, self.markers)
        self.marker_numbers = [number for number in numbers if number is not None]
        self.date_format = options.date_format
        self.comments = options.comments
        self.flags = options.strip
        # Finding a table asks about each of its first cells several times.
        self.kind = lru_cache(maxsize=2**15)(self._kind)

    def unflagged(self, cell: str) -> str:
        return cell.rstrip(self.flags + " ") if self.flags else cell

    def split(self, cell: str) -> tuple[str, str]:
        """The digits and the unit of a number, without its flags. The unit may be ""."""
        return split_unit(self.unflagged(cell))

    def usual_unit(self, cells: Iterable[str]) -> str:
        """The unit that most of the cells with a value carry, or ""."""
        units = [self.split(cell)[1] for cell in cells if not self.is_missing(cell)]
        return max(units, key=units.count) if any(units) else ""

    def is_missing(self, cell: str) -> bool:
        lower = cell.lower()
        return (
            lower in _USUAL_MISSING
            or cell in self.markers
            or not cell.strip("*")
            or (bool(self.flags) and self.unflagged(lower) in _USUAL_MISSING)
            # C libraries print a NaN's payload: -nan(ind).
            or (lower.endswith(")") and lower.lstrip("+-").startswith("nan("))
        )

    def _kind(self, cell: str) -> Kind:
        if cell.lstrip("-").replace(".", "", 1).isdecimal():
            return "number"
        if self.is_missing(cell):
            return "empty"
        # Most labels, and cells cut at the wrong delimiter, need none of the slower tests.
        is_word = cell.isalnum() and cell[0].isalpha() and cell[:3].lower() not in _NOT_WORDS
        if (is_word or ";" in cell) and not self.date_format:
            return "text"
        # Splitting `1, 2` at spaces leaves the cell `1,`, which must not pass for a number.
        is_plain = cell.replace(",", "", 1).isdecimal()
        if (is_plain or any_number(cell) is not None) and cell.strip(",") == cell:
            return "number"
        if looks_like_date(cell) or self.fits_date_format(cell):
            return "date"
        # An unfamiliar unit shows a number only in a whole column: see `column_kind`.
        digits, unit = self.split(cell)
        is_number = digits != cell and any_number(digits) is not None
        return "number" if is_number and (not unit or is_familiar(unit)) else "text"

    def fits_date_format(self, cell: str) -> bool:
        return bool(self.date_format and DateFormat.of(self.date_format).read(cell))

    def with_numeric_dates(
        self, kinds: list[Kind], cells: Callable[[int], list[str]]
    ) -> list[Kind]:
        """A format such as %Y%m%d makes dates of the first column of numbers that it fits."""
        for at, kind in enumerate(kinds) if self.date_format and "date" not in kinds else ():
            if kind == "number" and all(
                self.fits_date_format(c) or self.is_missing(c) for c in cells(at)
            ):
                return [*kinds[:at], "date", *kinds[at + 1 :]]
        return kinds

    def column_kind(self, cells: list[str]) -> Kind:
        """The kind of most of the cells, so that a typo does not turn numbers into text."""
        kinds = list(map(self.kind, cells))
        preferred: tuple[Kind, ...] = ("number", "date", "text")
        commonest = max(preferred, key=kinds.count)
        if commonest == "text" and self.usual_unit(cells[:: 1 + len(cells) // 8]):
            return "number"
        return commonest if commonest in kinds else "empty"


class ColumnSource:
    """Where a column comes from, so that its reader can name it in a refusal."""

    def __init__(self, title: str, location: str, vocabulary: Vocabulary) -> None:
        self.title = title
        self.location = location
        self.vocabulary = vocabulary

    def refusal(self, cell: str, line: int, fault: str, remedy: str) -> ClsqfitError:
        cause = f"{quoted(cell)} in {self.title} {fault}"
        return ClsqfitError(cause, remedy, Place(self.location, int(line)))

    def either_mark(self, cell: str, line: int) -> ClsqfitError:
        mark = MARK_NAMES["," if "," in cell else "."]
        return self.refusal(
            cell,
            line,
            f"has a {mark} that could be a decimal mark or group thousands",
            "Say which is the decimal mark: --decimal comma or --decimal point.",
        )
