"""Read sheets of paths and labels, as people publish them and spreadsheets save them."""

from .beside import with_sheet_beside
from .cells import is_sheet
from .samples import read_sheet

__all__ = ["is_sheet", "read_sheet", "with_sheet_beside"]
