"""From a model and labelled images to an INT8 model that has been judged."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ..datasets import DataKeywords
from ..datasets.settings import DataSettings
from ..errors import DataError, ModelError, SettingError, require
from ..fitting.data import survey_for_fitting
from ..inference.members import Members
from ..model import check_destination, read_model, write_model
from ..model.card import derived_card
from ..progress import LOGGED, Progress
from ..system.files import StrPath
from . import report
from .judging import Judgement, judge
from .selection import select

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(frozen=True)
class Quantization:
    model: str  # the new model's hash
    judgement: Judgement
    forced: bool  # True if it would have been refused
    lines: tuple[str, ...]  # what was done and measured, in words


def quantize(
    model: StrPath,
    data: StrPath,
    output: StrPath,
    *,
    force: bool = False,
    overwrite: bool = False,
    progress: Progress = LOGGED,
    **settings: "Unpack[DataKeywords]",
) -> Quantization:
    """Write an INT8 copy of `model` to `output`, calibrated on some of `data` and judged on the rest.

    Unless `force`, nothing is written if it is worse than the original (ModelError) or there are too few
    images to tell (DataError). `settings` are the fields of `DataSettings`.
    """
    require("INT8", "onnx", "onnx")
    from .conversion import convert
    from .graphs import is_quantized

    options = DataSettings(**settings)
    if options.device not in ("auto", "cpu"):
        raise SettingError(f"INT8 is made for the CPU and judged there, not on {options.device}")
    original = read_model(model)
    manifest = original.manifest
    Members(original, "cpu", 1).warm_up()  # a graph that cannot run fails here, with its cause
    if any(is_quantized(original.files[member.file]) for member in manifest.members):
        raise ModelError(
            f"{original.folder}: is already quantised; start from the model that it was made from"
        )
    check_destination(Path(output), overwrite)

    chosen = select(original, survey_for_fitting(data, original, options, progress))
    if chosen.shortfall and not force:
        raise DataError(f"{data}: {chosen.shortfall}. Add labelled images, or pass `force=`")
    int8 = convert(original, chosen.calibration, original.read_options(options.bits, options.crop), progress)
    result = judge(original, int8, chosen, options, progress)
    lines = report.findings(original, chosen, result)
    if result.objections and not force:
        for line in (*lines, report.speed(result)):
            progress.note(line)
        raise ModelError(
            f"{original.folder}: {'; '.join(result.objections)}. "
            "Nothing was written: keep the original, or pass `force=`"
        )
    forced = [f"Forced, although {cause}." for cause in (chosen.shortfall, *result.objections) if cause]
    write_model(int8, derived_card("Quantised to INT8", original, forced + lines), Path(output), overwrite)
    return Quantization(int8.hash, result, bool(forced), (*lines, report.speed(result), *forced))
