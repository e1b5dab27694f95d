"""`clsqfit export`."""

import sys
from typing import Annotated

from clsqfit.cli import options
from clsqfit.cli.console import DONE, note
from clsqfit.cli.options import option
from clsqfit.errors import ClsqfitError, listing
from clsqfit.language.source import Source
from clsqfit.report.export import exported
from clsqfit.report.export.excel import cell_of
from clsqfit.report.export.formula import arguments, meaning
from clsqfit.result.saving import load_record


def export(
    saved: options.SavedFit = "",
    language: Annotated[
        str, option("--to", metavar="python|c|excel|latex", help="The language to write.")
    ] = "",
    name: Annotated[
        str, option("--name", metavar="NAME", help="The function's name. Default: y.")
    ] = "y",
) -> int:
    """Print a saved fit as a function with no dependencies."""
    if not saved or not language:
        raise ClsqfitError("export needs a fit and a language", "Write: export out/fit.json --to c")
    record = load_record(saved)
    sys.stdout.write(exported(record, Source(language, "--to"), Source(name, "--name")))
    if language.lower() == "excel":
        cells = (
            f"{cell_of(i)} holds {meaning(record, node)}"
            for i, node in enumerate(arguments(record))
        )
        note(f"{listing(cells)}.")
    return DONE
