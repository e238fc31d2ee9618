"""Which format a file of rows gets. A name never promises one format while the file holds another."""

from pathlib import Path
from typing import Literal, get_args

from ..errors import SettingError
from ..system.files import StrPath

Format = Literal["table", "csv", "jsonl"]

_BY_SUFFIX: dict[str, Format] = {".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl"}
_WORKBOOKS = frozenset({".xlsx", ".xlsm", ".xls", ".ods", ".numbers"})
_NOT_WRITTEN = frozenset(
    {".json", ".tsv", ".tab", ".xml", ".yaml", ".yml", ".toml"}  # other kinds of text
    | {".html", ".htm", ".md", ".pdf", ".doc", ".docx", ".rtf"}  # documents
    | {".parquet", ".feather", ".arrow", ".h5", ".hdf5", ".npy", ".npz", ".pkl", ".mat", ".db", ".sqlite"}
    | {".gz", ".bz2", ".xz", ".zst", ".zip", ".tar"}
    | {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".svg", ".dcm", ".mp4", ".avi", ".mkv", ".mov"}
)


def choose_format(output: StrPath | None, asked: Format | None, default: Format) -> Format:
    """The format that was `asked` for, or else that of the output's extension, or else `default`."""
    suffix = Path(output or "").suffix.lower()
    if suffix in _WORKBOOKS:
        raise SettingError(f"{output}: workbooks are not written; name a .csv file, which spreadsheets open")
    if asked is None and suffix in _NOT_WRITTEN:
        raise SettingError(
            f"{output}: rows are not written as {suffix}; "
            "name a .csv file, or a .jsonl file for a JSON object on each line"
        )
    if asked is not None and asked not in get_args(Format):
        raise SettingError(f"format must be one of {', '.join(get_args(Format))}, not {asked!r}")
    return asked or _BY_SUFFIX.get(suffix, default)
