"""Read a labelled set in order to make one model from another, as `tune` and `quantize` do."""

from ..datasets import DataSettings, Survey, read_for_model, survey
from ..errors import DataError
from ..model import Model
from ..progress import Progress
from ..system.files import StrPath


def survey_for_fitting(data: StrPath, model: Model, options: DataSettings, progress: Progress) -> Survey:
    """The readable images of a set that has some to fit on. Those of its test split are among them."""
    manifest = model.manifest
    samples = read_for_model(data, manifest.classes, manifest.findings is not None, options, progress)
    if all(sample.split == "test" for sample in samples):
        raise DataError(f"{data}: has only a test split, which is never fitted on")
    read = model.read_options(options.bits, options.crop)
    found = survey(samples, read=read, threads=options.threads, progress=progress)
    for sample, cause in found.unreadable:
        progress.note(f"Left out {sample.name}: {cause}")
    return found
