"""The files hold FFmpeg's test picture at 32×32 and 10 frames a second, made with `-f lavfi -i testsrc`.

`long-sound` has 2 s of picture and 3 s of silence. `trimmed` was cut from it with `-ss 0.55 -c copy`, which
hides its first six frames, and `trimmed-twice` with `-t 0.8` too.
"""

from pathlib import Path

import pytest

from cel_edge import DataError
from cel_edge.progress import LOGGED
from cel_edge.video.containers import is_whole
from cel_edge.video.recorded import every_frame
from cel_edge.video.sources import locate

FILES = Path(__file__).parent / "files"
STATE_THEIR_LENGTH = [f"long-sound.{kind}" for kind in ("mkv", "webm", "flv", "mp4")]


def times(path):
    return [frame.time for frame in every_frame(locate(path), 1, LOGGED)]


@pytest.mark.parametrize(
    ("name", "count"),
    [
        *[(name, 20) for name in (*STATE_THEIR_LENGTH, "long-sound.wmv", "long-sound.ogv", "long-sound.ts")],
        ("trimmed.mp4", 14),
        ("trimmed-twice.mp4", 10),
    ],
)
def test_a_whole_video_gives_every_frame_and_no_complaint(name, count, caplog):
    assert times(FILES / name) == pytest.approx([number / 10 for number in range(count)])
    assert not caplog.text


@pytest.mark.parametrize("name", [*STATE_THEIR_LENGTH, "trimmed.mp4"])
def test_the_same_video_cut_off_is_an_error(name, tmp_path):
    content = (FILES / name).read_bytes()
    (tmp_path / name).write_bytes(content[: len(content) * 7 // 8])
    with pytest.raises(DataError, match="ends early"):
        times(tmp_path / name)


@pytest.mark.parametrize("name", ["long-sound.webm", "long-sound.flv", "trimmed.mp4"])
def test_a_copy_that_reserved_its_space_and_never_finished_is_an_error(name, tmp_path):
    content = (FILES / name).read_bytes()
    (tmp_path / name).write_bytes(content[: len(content) * 7 // 8].ljust(len(content), b"\0"))
    with pytest.raises(DataError, match="ends early"):
        times(tmp_path / name)


@pytest.mark.parametrize("name", [f"long-sound.{kind}" for kind in ("mkv", "webm", "flv", "wmv")])
def test_no_beginning_of_a_file_passes_for_the_whole(name, tmp_path):
    content = (FILES / name).read_bytes()
    for length in range(7, len(content), 211):
        (tmp_path / name).write_bytes(content[:length])
        assert not is_whole(tmp_path / name, 2.0), length
