"""What a sheet says of an image: one class, or whether each of several findings is present."""

import unicodedata
from collections.abc import Mapping
from typing import NamedTuple

from ...text import counted, listed


class Label(NamedTuple):
    text: str
    findings: Mapping[str, bool | None] | None = None


def tidy(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).split())


def some_findings(names: list[str]) -> str:
    return f"{counted(len(names), 'finding')}: {listed(names, 20)}"
