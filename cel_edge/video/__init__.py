"""Classify the frames of a camera, a stream or a video file."""

from .run import stream_video

__all__ = ["stream_video"]
