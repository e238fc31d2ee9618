from contextlib import contextmanager

import cv2
import pytest

from cel_edge import Classifier


@pytest.fixture
def classifier(handmade):
    return Classifier.load(handmade, device="cpu", threads=2, alpha=0.0)


@pytest.fixture
def film(tmp_path):
    """Write grey or BGR frames to a real video file, at 10 frames a second."""

    def write(frames, name="in.avi"):
        codec = cv2.VideoWriter.fourcc(*("MJPG" if name.endswith("avi") else "mp4v"))
        writer = cv2.VideoWriter(str(tmp_path / name), cv2.CAP_FFMPEG, codec, 10, frames[0].shape[1::-1])
        for frame in frames:
            writer.write(frame if frame.ndim == 3 else cv2.cvtColor(frame, cv2.COLOR_GRAY2BGR))
        writer.release()
        return tmp_path / name

    return write


@pytest.fixture
def play():
    """Every frame of a video file."""

    def read(path):
        capture, frames = cv2.VideoCapture(str(path)), []
        while (result := capture.read())[0]:
            frames.append(result[1])
        capture.release()
        return frames

    return read


@pytest.fixture
def small_disk():
    """A context in which no file can outgrow a size."""
    resource = pytest.importorskip("resource")

    @contextmanager
    def limited(size):
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    return limited
