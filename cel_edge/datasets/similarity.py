"""Find near-identical images from their thumbnails.

Two measures, both cosines and so blind to brightness and contrast:

- *outline*, the 16×16 lowest frequencies, is close to 1 only for copies of one picture;
- *texture*, the sign of the fine detail, also matches video frames. It counts every pixel alike, so that an
  otoscope's bright rim or a rib cage, which all of a set's images share, does not decide.
"""

from collections.abc import Iterator
from typing import NamedTuple, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from ..arrays import Indices
from ..images import Pixels
from ..progress import Progress
from .groups import connect, positions_by_value

Vectors = NDArray[np.float32]
_Element = TypeVar("_Element", bound=np.generic)

THUMBNAIL = 32  # px

# Different patients among 5,840 radiographs reach 0.95 and 0.74; any stricter, and video frames come apart.
_SAME_OUTLINE = 0.99
_SAME_TEXTURE = 0.75
# Below this side in pixels a thumbnail has no texture of its own: different garments and digits match.
_TEXTURE_SIDE = 64
# A pair whose coarse outlines agree less than this is not worth the test of outline, or of texture.
_COARSE_OUTLINE = 0.97
_COARSE_TEXTURE = 0.8
# Few, large products: each waits for all of BLAS's threads, which is slow on a busy machine.
_BLOCK = 4096
_SLICES = 32
# In a larger set, an image is compared only with those of the bins that are most like it.
_ALL_PAIRS = 10_000
_BIN_SIZE = 256
_BINS_SOUGHT = 6
_SLICES_OF_A_BIN = 6
_REFINEMENTS = 2

_STEPS = np.arange(THUMBNAIL)
_COSINES = np.cos(np.pi * _STEPS[:, None] * (_STEPS + 0.5) / THUMBNAIL).astype(np.float32)
_COSINES[0] /= np.sqrt(2)
_BLUR = cv2.GaussianBlur(np.eye(THUMBNAIL, dtype=np.float32), (1, 13), 1.5)


class _Bin(NamedTuple):
    """Images, and those that seek a match among them. Both are in rising order."""

    members: Indices
    seekers: Indices


def near_identical(thumbnails: Pixels, labels: Indices, side: int, progress: Progress) -> Indices:
    """For each of N×32×32 grey thumbnails, the first of its cluster. `side` is the images' usual size."""
    count = len(thumbnails)
    textured = side >= _TEXTURE_SIDE
    links = [np.empty((4, 0), np.intp)]
    for left, right in _candidates(thumbnails, _COARSE_TEXTURE if textured else _COARSE_OUTLINE, progress):
        copy = _cosine(_outline(thumbnails[left]), _outline(thumbnails[right])) >= _SAME_OUTLINE
        near = copy
        if textured:
            near = copy | (_cosine(_texture(thumbnails[left]), _texture(thumbnails[right])) >= _SAME_TEXTURE)
        links.append(np.stack([left, right, near, copy])[:, near])
    left, right, near, copy = np.concatenate(links, axis=1)
    for chosen, remedy in ((near == 1, "only close copies"), (copy == 1, "only identical files")):
        clusters = connect(count, left[chosen], right[chosen])
        if not _lumps_together(clusters, labels):
            return clusters
        progress.note(
            f"Many images look alike, so {remedy} count as the same. If they are video frames, give `group=`"
        )
    return np.arange(count, dtype=np.intp)


def _candidates(thumbnails: Pixels, floor: float, progress: Progress) -> Iterator[tuple[Indices, Indices]]:
    """Pair each image with its best match by coarse outline among the earlier images of some bins.

    That bounds the pairs to examine, however alike the images are, and still links every set of copies.
    """
    coarse = np.concatenate([_outline(block, 8) for block in _in_blocks(thumbnails)])
    bins = _slices(len(coarse)) if len(coarse) <= _ALL_PAIRS else _neighbourhoods(coarse)
    for members, seekers in progress.track(bins, "Comparing images", len(bins)):
        for rows in _in_blocks(seekers[seekers > members[0]]):
            scores = coarse[rows] @ coarse[members].T
            overlap = np.searchsorted(rows, members[-1], side="right")
            scores[:overlap][members >= rows[:overlap, None]] = -1
            best = scores.argmax(axis=1)
            close = scores[np.arange(len(rows)), best] >= floor
            if close.any():
                yield rows[close], members[best[close]]


def _slices(count: int) -> list[_Bin]:
    """Bins in which every image meets every other."""
    everyone = np.arange(count)
    return _sliced(_Bin(everyone, everyone), count // _SLICES + 1)


def _sliced(whole: _Bin, width: int) -> list[_Bin]:
    """The best match by coarse outline need not be the copy, so each slice puts one forward."""
    starts = range(0, len(whole.members), width)
    return [_Bin(whole.members[start : start + width], whole.seekers) for start in starts]


def _neighbourhoods(coarse: Vectors) -> list[_Bin]:
    """Bins of images that look alike, by k-means, each sought in by the images that lie near it.

    A copy lies in the bin of its original or in one beside it, so the work for an image need not grow with
    the set.
    """
    centres = coarse[::_BIN_SIZE]
    some = coarse[::4]
    for _ in range(_REFINEMENTS):
        homes = _nearest(some, centres, 1)[:, 0]
        sums = [np.bincount(homes, weights=values, minlength=len(centres)) for values in some.T]
        centres = _unit(np.stack(sums, axis=1).astype(np.float32))
    nearest = _nearest(coarse, centres, _BINS_SOUGHT)
    members = positions_by_value(nearest[:, 0], len(centres))
    seekers = positions_by_value(nearest.ravel(), len(centres))
    bins = []
    for own, near in zip(members, seekers, strict=True):
        bins += _sliced(_Bin(own, near // _BINS_SOUGHT), min(len(own) // _SLICES_OF_A_BIN + 1, _BLOCK))
    return bins


def _nearest(vectors: Vectors, centres: Vectors, count: int) -> Indices:
    """Vectors × `count`: the centres that each is most like, the likest first."""
    found = []
    for block in _in_blocks(vectors):
        scores = block @ centres.T
        best = np.empty((len(block), count), np.intp)
        for rank in range(count):
            best[:, rank] = scores.argmax(axis=1)
            scores[np.arange(len(block)), best[:, rank]] = -2
        found.append(best)
    return np.concatenate(found)


def _in_blocks(array: NDArray[_Element]) -> list[NDArray[_Element]]:
    return [array[start : start + _BLOCK] for start in range(0, len(array), _BLOCK)]


def _outline(thumbnails: Pixels, frequencies: int = 16) -> Vectors:
    # Less one pixel's value, so that a blank image gives exactly zero and matches nothing.
    pixels = thumbnails.astype(np.float32) - thumbnails[:, :1, :1]
    basis = _COSINES[:frequencies]
    steps = _STEPS[:frequencies].astype(np.float32)
    # Amplitude falls with frequency in photographs; the weights undo that.
    return _unit(basis @ pixels @ basis.T * np.hypot(steps[:, None], steps))


def _texture(thumbnails: Pixels) -> Vectors:
    pixels = thumbnails.astype(np.float32)
    detail = pixels - _BLUR @ pixels @ _BLUR.T
    signs = np.tanh(detail / (0.03 * pixels.std(axis=(1, 2), keepdims=True) + 0.01))
    return _unit(signs - signs.mean(axis=(1, 2), keepdims=True))


def _unit(planes: Vectors) -> Vectors:
    vectors = planes.reshape(len(planes), -1)
    return np.asarray(vectors / (np.sqrt(_cosine(vectors, vectors))[:, None] + 1e-6), np.float32)


def _cosine(left: Vectors, right: Vectors) -> Vectors:
    return np.asarray(np.einsum("ij,ij->i", left, right), np.float32)


def _lumps_together(clusters: Indices, labels: Indices) -> bool:
    """Whether the clusters follow what the set shows rather than single pictures.

    That is so if most classes are mostly one cluster, or if one large cluster runs across classes.
    """
    by_class = [clusters[rows] for rows in positions_by_value(labels, labels.max() + 1) if len(rows)]
    largest = [(np.unique(own, return_counts=True)[1].max(), len(own)) for own in by_class]
    lumped = sum(size >= 4 and size > total / 2 for size, total in largest)
    mix = np.bincount(labels[clusters == np.bincount(clusters).argmax()])
    return bool(lumped > len(largest) / 2 or (mix.sum() > len(labels) / 50 and mix.sum() - mix.max() >= 20))
