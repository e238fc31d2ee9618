"""What no format may exceed. Messages quote no header value, since in DICOM those are tag values."""

from ..errors import ImageError

MAX_PIXELS = 150_000_000
MAX_BYTES = 512 << 20  # A 50-megapixel photo takes 400 MB as uncompressed 16-bit RGBA.
MAX_DECODED_BYTES = 512 << 20
MAX_FRAMES = 100_000
MAX_DEPTH = 100  # of folders, below the one that is given


def check_length(length: int) -> None:
    """Refuse an encoded image of `length` bytes if it is empty or over the limit."""
    if length == 0:
        raise ImageError("the file is empty; copy or export it again", "damaged")
    if length > MAX_BYTES:
        raise ImageError(
            f"the file is too large: the limit is {MAX_BYTES >> 20} MiB; export a smaller image", "too_large"
        )


def check_size(width: int, height: int, bytes_per_pixel: int = 1) -> int:
    """The bytes that the decoded image takes, if it is within the limits."""
    if width < 1 or height < 1:
        raise ImageError("the image has no pixels; capture or export it again", "bad_image")
    if width * height > MAX_PIXELS:
        raise too_many_pixels()
    decoded = width * height * bytes_per_pixel
    if decoded > MAX_DECODED_BYTES:
        raise ImageError(
            f"the image is too large: the limit is {MAX_DECODED_BYTES >> 20} MiB once decoded; "
            "export a smaller one",
            "too_large",
        )
    return decoded


def check_frames(count: int) -> None:
    if count > MAX_FRAMES:
        raise ImageError(
            f"the file has too many frames: the limit is {MAX_FRAMES:,}; export it in parts", "too_large"
        )


def too_many_pixels() -> ImageError:
    return ImageError(
        f"the image is too large: the limit is {MAX_PIXELS // 10**6} megapixels; export a smaller one",
        "too_large",
    )


def animation() -> ImageError:
    return ImageError(
        "the file is an animation of several frames; export them as images, or as the pages of a TIFF",
        "unsupported",
    )


def damaged(kind: str) -> ImageError:
    return ImageError(f"the {kind} file is cut off or damaged; copy or export it again", "damaged")
