"""The coded terms of a report: the node's own, and one for each of the model's classes."""

import re
from collections.abc import Mapping, Sequence

from pydicom.sr.coding import Code

from ..errors import SettingError
from ..text import listed, printable
from .origin import key_of

# A scheme whose name starts with 99 is private. Classes have their own, so that none can pass for a status.
_OWN_SCHEME = "99CELEDGE"
_CLASS_SCHEME = "99CELCLASS"

STATUS = Code("status", _OWN_SCHEME, "Status of the result")
STATUSES = {
    "ok": Code("ok", _OWN_SCHEME, "ok"),
    "uncertain": Code("uncertain", _OWN_SCHEME, "uncertain"),
    "unfamiliar": Code("unfamiliar", _OWN_SCHEME, "unfamiliar"),
    "error": Code("error", _OWN_SCHEME, "error"),
}
INTENDED_USE = Code("intended-use", _OWN_SCHEME, "Intended use")

COMMENT = Code("121106", "DCM", "Comment")
CERTAINTY = Code("111012", "DCM", "Certainty of Finding")
PROCESSING_EQUIPMENT = Code("109102", "DCM", "Processing Equipment")
DEVICE = Code("121007", "DCM", "Device")
PERCENT = Code("%", "UCUM", "Percent")
IMAGING_PROCEDURE = Code("363679005", "SCT", "Imaging procedure")
PRESENT = Code("52101004", "SCT", "Present")
ABSENT = Code("2667000", "SCT", "Absent")

_MEANING_BYTES = 64
_PLAIN_NAME = re.compile(r"(?! )[A-Za-z0-9_. -]{1,16}(?<! )")
_GIVEN_CODE = re.compile(r"(?P<scheme>[\w.-]{1,16}):(?P<value>[\w.+-]{1,64})(:(?P<meaning>.+))?", re.ASCII)


def class_codes(classes: Sequence[str], given: Mapping[str, str]) -> dict[str, Code]:
    """A code for each class or finding: the one `given` as SCHEME:VALUE[:MEANING], or else a private one."""
    codes = {}
    for name in classes:
        value = name if _PLAIN_NAME.fullmatch(name) else key_of(name)[:16]
        codes[name] = Code(value, _CLASS_SCHEME, _meaning(name))
    for name, text in given.items():
        if name not in codes:
            raise SettingError(
                f"the model has no class {name!r} to give a code; it has {listed(classes, 20)}"
            )
        match = _GIVEN_CODE.fullmatch(text)
        if not match:
            raise SettingError(
                f"a code is SCHEME:VALUE or SCHEME:VALUE:MEANING, such as SCT:233604007, not {text!r}"
            )
        codes[name] = Code(match["value"], match["scheme"], _meaning(match["meaning"] or name))
    return codes


def _meaning(name: str) -> str:
    """In DICOM a backslash would start a second value, and a meaning may not be blank."""
    text = printable(name).replace("\\", "/").strip() or "unnamed"
    return text.encode()[:_MEANING_BYTES].decode(errors="ignore")
