"""What no format may exceed. Messages quote no header value, since in DICOM those are tag values."""

from ..errors import ImageError

MAX_PIXELS = 150_000_000
MAX_BYTES = 512 << 20  # A 50-megapixel photo takes 400 MB as uncompressed 16-bit RGBA.


def check_length(length: int) -> None:
    """Refuse an encoded image of `length` bytes if it is empty or over the limit."""
    if length == 0:
        raise ImageError("the file is empty; copy or export it again", "damaged")
    if length > MAX_BYTES:
        raise ImageError(
            f"the file is too large: the limit is {MAX_BYTES >> 20} MiB; export a smaller image", "too_large"
        )


def check_size(width: int, height: int) -> None:
    if width < 1 or height < 1:
        raise ImageError("the image has no pixels; capture or export it again")
    if width * height > MAX_PIXELS:
        raise ImageError(
            f"the image is too large: the limit is {MAX_PIXELS // 10**6} megapixels; export a smaller one",
            "too_large",
        )


def check_frames(frames: int) -> None:
    if frames > 1:
        raise ImageError("the file holds several frames or pages; export each as an image of its own")


def damaged(kind: str) -> ImageError:
    return ImageError(f"the {kind} file is cut off or damaged; copy or export it again", "damaged")
