"""Find images, and decode files, bytes and arrays to upright 8-bit pixels."""

from .decoder import decode, frames, study_of
from .files import read_bytes
from .finder import ImageFinder, find_images
from .picture import Channels, Crop, Frame, Picture, Pixels, ReadOptions, Source

__all__ = [
    "Channels",
    "Crop",
    "Frame",
    "ImageFinder",
    "Picture",
    "Pixels",
    "ReadOptions",
    "Source",
    "decode",
    "find_images",
    "frames",
    "read_bytes",
    "study_of",
]
