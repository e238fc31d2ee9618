"""Frames a second for 1080p video, and memory over a long run. Needs Linux.

    python benchmarks/video.py MODEL PICTURES [--threads 2] [--frames 1200] [--long 100000]

The pictures pan slowly in the centre square of a wide canvas, as from an otoscope. H.264 is measured only
if `ffmpeg` is on the PATH, since OpenCV's wheels read it but cannot write it.
"""

import argparse
import itertools
import json
import os
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import cv2
import numpy as np

from cel_edge import Classifier, find_images
from cel_edge.images import Pixels, decode
from cel_edge.progress import Item, Progress
from cel_edge.video import stream_video

RATE = 60
FRAMES_PER_PICTURE = 30


def canvases(pictures: Sequence[str], count: int, height: int) -> Iterator[Pixels]:
    width = height * 16 // 9
    reach = height + FRAMES_PER_PICTURE
    left = (width - height) // 2
    for number in range(count):
        which, shift = divmod(number, FRAMES_PER_PICTURE)
        if shift == 0:
            pixels = decode(pictures[which % len(pictures)]).pixels
            colour = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR if pixels.ndim == 3 else cv2.COLOR_GRAY2BGR)
            large = cv2.resize(colour, (reach, reach))
        canvas = np.zeros((height, width, 3), np.uint8)
        canvas[:, left : left + height] = large[shift : shift + height, shift : shift + height]
        yield canvas


def film(path: Path, codec: str, pictures: Sequence[str], count: int, height: int) -> Path:
    size = (height * 16 // 9, height)
    writer = cv2.VideoWriter(str(path), cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*codec), RATE, size)
    for canvas in canvases(pictures, count, height):
        writer.write(canvas)
    writer.release()
    return path


@contextmanager
def camera(folder: Path, frames: Iterable[Pixels], rate: float) -> Iterator[Path]:
    """A named pipe that repeats `frames` as Motion JPEG, `rate` times a second, until its reader leaves."""
    pipe = folder / "camera.mjpeg"
    jpegs = [cv2.imencode(".jpg", frame)[1].tobytes() for frame in frames]

    def send() -> None:
        with suppress(BrokenPipeError), pipe.open("wb") as file:
            due = time.perf_counter()
            for jpeg in itertools.cycle(jpegs):
                file.write(jpeg)
                file.flush()
                now = time.perf_counter()
                due = max(due + 1 / rate, now)
                time.sleep(due - now)

    os.mkfifo(pipe)
    threading.Thread(target=send, daemon=True).start()
    try:
        yield pipe
    finally:
        pipe.unlink()


class Meter(Progress):
    """Times a run from its first row to its last, and reads the resident memory after each tenth."""

    def __init__(self, frames: int) -> None:
        self.tenth = max(1, frames // 10)
        self.rate = 0.0
        self.megabytes: list[float] = []

    def note(self, message: str) -> None:
        pass

    def track(self, items: Iterable[Item], description: str, total: int | None) -> Iterator[Item]:
        start = 0.0
        for done, item in enumerate(items, start=1):
            start = start or time.perf_counter()
            yield item
            self.rate = (done - 1) / (time.perf_counter() - start)
            if done % self.tenth == 0:
                pages = int(Path("/proc/self/statm").read_text().split()[1])
                self.megabytes.append(pages * os.sysconf("SC_PAGE_SIZE") / 1e6)


def measure(name: str, classifier: Classifier, source: Path, frames: int, video: Path | None = None) -> None:
    meter = Meter(frames)
    rows = source.with_name("rows.jsonl")
    counts = stream_video(
        classifier, source, rows, video=video, overwrite=True, crop="square", frames=frames, progress=meter
    )
    early = dropped = 0
    with rows.open() as lines:
        for row in map(json.loads, lines):
            if row["members_run"] == 1:
                early += 1
            dropped = row["dropped"]
    print(
        f"{name:<30} {counts.total():>8,} {meter.rate:>9.1f} {dropped:>8,} {early / counts.total():>11.0%}  "
        + " ".join(f"{value:.0f}" for value in meter.megabytes),
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("pictures", help="a folder of images")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--frames", type=int, default=1200, help="for each 1080p run")
    parser.add_argument("--long", type=int, default=100_000, help="for each 360p memory run; 0 for none")
    args = parser.parse_args()
    cv2.setNumThreads(0)  # as the command does
    classifier = Classifier.load(args.model, device="cpu", threads=args.threads)
    found = list(find_images([args.pictures]))
    if not found:
        parser.error(f"{args.pictures}: no images found")
    # From all over the folder, so that every class has its share.
    pictures = found[:: max(1, len(found) * FRAMES_PER_PICTURE // args.frames)]

    print(f"OpenCV {cv2.__version__}, {args.threads} threads, crop square")
    print(f"{'source':<30} {'frames':>8} {'frames/s':>9} {'dropped':>8} {'early exits':>11}  MB, each tenth")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files = {
            "Motion JPEG": film(folder / "mjpeg.avi", "MJPG", pictures, args.frames, 1080),
            "MPEG-4 part 2": film(folder / "mpeg4.mp4", "mp4v", pictures, args.frames, 1080),
        }
        if ffmpeg := shutil.which("ffmpeg"):
            files["H.264"] = folder / "h264.mp4"
            encoding = ["-c:v", "libx264", "-preset", "veryfast", "-pix_fmt", "yuv420p"]
            subprocess.run(
                [ffmpeg, "-v", "error", "-i", files["MPEG-4 part 2"], *encoding, files["H.264"]], check=True
            )
        for codec, path in files.items():
            measure(f"1080p {codec} file", classifier, path, args.frames)
        measure(
            "1080p MPEG-4 file, --video", classifier, files["MPEG-4 part 2"], args.frames, folder / "out.mp4"
        )
        stills = itertools.islice(canvases(pictures, args.frames, 1080), 0, None, FRAMES_PER_PICTURE)
        with camera(folder, stills, RATE) as pipe:
            measure(f"1080p Motion JPEG live at {RATE}", classifier, pipe, args.frames)
        if args.long:
            # FFmpeg reads a list of clips as one video, which spares the disk.
            clip = film(folder / "clip.avi", "MJPG", pictures, args.frames, 360)
            playlist = folder / "long.ffconcat"
            playlist.write_text(
                "ffconcat version 1.0\n" + f"file {clip.name}\n" * (args.long // args.frames + 2)
            )
            measure("360p Motion JPEG file", classifier, playlist, args.long)
            with camera(folder, canvases(pictures, args.frames, 360), 4 * RATE) as pipe:
                measure(f"360p Motion JPEG live at {4 * RATE}", classifier, pipe, args.long)


if __name__ == "__main__":
    main()
