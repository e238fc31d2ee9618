"""What `tune` and `quantize` share, since each makes a model from another and a labelled set."""

from ..datasets import Survey, class_indices, read_labelled, survey
from ..datasets.settings import DataSettings
from ..errors import DataError
from ..progress import Progress
from ..system.files import StrPath


def survey_for_fitting(
    data: StrPath, classes: tuple[str, ...], options: DataSettings, progress: Progress
) -> Survey:
    """The readable images of a set that has some to fit on. Those of its test split are among them."""
    samples = read_labelled(data, options.data_options, progress)
    if all(sample.split == "test" for sample in samples):
        raise DataError(f"{data}: has only a test split, which is never fitted on")
    class_indices(samples, classes)
    found = survey(samples, read=options.read_options, threads=options.threads, progress=progress)
    for sample, cause in found.unreadable:
        progress.note(f"Left out {sample.name}: {cause}")
    return found
