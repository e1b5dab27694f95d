"""A record to strict JSON and back."""

from json import detect_encoding
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from clsqfit.errors import ClsqfitError, Place
from clsqfit.result.record import FORMAT, Record

_REMEDY = "Give the fit.json that `clsqfit fit -o DIR` writes."


class _Version(msgspec.Struct):
    format: int


def to_json(record: Record) -> bytes:
    """Indented for reading, with each array of the curve on one line."""
    fields = msgspec.structs.asdict(record)
    curve = msgspec.structs.asdict(fields.pop("curve"))
    head = msgspec.json.format(_encode(fields), indent=2).removesuffix(b"\n}")
    lines = (b'    "%s": %s' % (name.encode(), _encode(value)) for name, value in curve.items())
    return b'%s,\n  "curve": {\n%s\n  }\n}\n' % (head, b",\n".join(lines))


def _encode(value: object) -> bytes:
    def plain(array: Any) -> object:
        return list(array) if np.ndim(array) > 1 else array.tolist()

    return msgspec.json.encode(value, enc_hook=plain)


def load_record(path: str | PathLike[str]) -> Record:
    file = Path(path, "fit.json") if Path(path).is_dir() else Path(path)
    place = Place(str(file))
    try:
        raw = file.read_bytes()
        text = raw.decode(detect_encoding(raw))  # PowerShell redirects output as UTF-16
        if (version := msgspec.json.decode(text, type=_Version).format) > FORMAT:
            cause = f"this fit is in format {version}, and this clsqfit reads up to {FORMAT}"
            raise ClsqfitError(cause, "Upgrade clsqfit.", place)
        record = msgspec.json.decode(text, type=Record, dec_hook=lambda _, v: np.array(v, float))
    except OSError as error:
        raise ClsqfitError(f"the fit cannot be read: {error.strerror}", _REMEDY, place) from None
    except ValueError as error:
        raise ClsqfitError(f"this is not a saved fit: {error}", _REMEDY, place) from None
    curve = record.curve
    if not (
        curve.z.shape == curve.root.shape[:1] == (curve.basis.size,) and np.isfinite(curve.z).all()
    ):
        raise ClsqfitError("the saved curve does not match its basis", "Fit it again.", place)
    return record
