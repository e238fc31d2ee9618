"""Cut a stream of images into batches for the worker threads."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from .parallel import until_failure

Image = TypeVar("Image")

_BATCH_BYTES = 4 << 20


def batches(images: Iterable[Image], most: int, threads: int) -> Iterator[list[Image]]:
    """Batches start at one image and double up to `most`, so that a few images still use every thread."""
    batch: list[Image] = []
    held = sent = 0
    failures: list[Exception] = []
    for image in until_failure(images, failures):
        batch.append(image)
        held += len(image) if isinstance(image, bytes) else 0
        if len(batch) >= min(most, 1 + sent // threads) or held >= _BATCH_BYTES:
            yield batch
            batch, held, sent = [], 0, sent + len(batch)
    if batch:
        yield batch
    if failures:
        raise failures[0]
