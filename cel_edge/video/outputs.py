"""Where a stream's rows and its drawn video go."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from ..errors import OutputError, writing
from ..results.guards import refuse_image_or_model
from ..results.lines import AppendedFile, encode, print_line
from ..system.files import check_output, locked
from .recorder import check_video_name
from .sources import VideoSource


@contextmanager
def claimed(source: VideoSource, rows: Path | None, video: Path | None, overwrite: bool) -> Iterator[None]:
    """Refuse outputs that cannot be written or would destroy something, and keep other runs out of them."""
    if video:
        check_video_name(video)
    taken = [Path(source.name)] if source.kind in ("file", "clip") else []
    with ExitStack() as locks:
        for path in filter(None, (rows, video)):
            with writing(path):
                if any(_same(path, other) for other in taken):
                    raise OutputError(f"{path}: is the source or the other output too; name another file")
            check_output(path, overwrite=True)  # before the lock, which would make the folder
            locks.enter_context(locked(path))
            refuse_image_or_model(path)
            check_output(path, overwrite=overwrite)
            taken.append(path)
        yield


def _same(one: Path, other: Path) -> bool:
    return one.samefile(other) if one.exists() and other.exists() else one.resolve() == other.resolve()


@contextmanager
def line_writer(path: Path | None) -> Iterator[Callable[[str], None]]:
    """Writes each line at once, to `path` or else to standard output."""
    if path is None:
        yield print_line
    else:
        with closing(AppendedFile(path)) as file:
            yield lambda line: file.append(encode(line))
