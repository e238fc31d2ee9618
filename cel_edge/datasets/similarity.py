"""Find near-identical images from their thumbnails.

Two measures, both cosines and so blind to brightness and contrast:

- *outline*, the 16×16 lowest frequencies, is close to 1 only for copies of one picture;
- *texture*, the sign of the fine detail, also matches video frames. It counts every pixel alike, so that an
  otoscope's bright rim or a rib cage, which all of a set's images share, does not decide.
"""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from ..arrays import Indices
from ..images import Pixels
from ..progress import Progress
from .groups import connect

Vectors = NDArray[np.float32]

THUMBNAIL = 32  # px

# Different patients among 5,840 radiographs reach 0.95 and 0.74; any stricter, and video frames come apart.
_SAME_OUTLINE = 0.99
_SAME_TEXTURE = 0.75
# Below this side in pixels a thumbnail has no texture of its own: different garments and digits match.
_TEXTURE_SIDE = 64
# A pair whose coarse outlines agree less than this is not worth the test of outline, or of texture.
_COARSE_OUTLINE, _COARSE_TEXTURE = 0.97, 0.8
# Few, large products: each waits for all of BLAS's threads, which is slow on a busy machine.
_BLOCK = 4096
_SLICES = 32

_STEPS = np.arange(THUMBNAIL)
_COSINES = np.cos(np.pi * _STEPS[:, None] * (_STEPS + 0.5) / THUMBNAIL).astype(np.float32)
_COSINES[0] /= np.sqrt(2)
_BLUR = cv2.GaussianBlur(np.eye(THUMBNAIL, dtype=np.float32), (1, 13), 1.5)


def near_identical(thumbnails: Pixels, labels: Indices, side: int, progress: Progress) -> Indices:
    """For each of N×32×32 grey thumbnails, the first of its cluster. `side` is the images' usual size."""
    count, textured = len(thumbnails), side >= _TEXTURE_SIDE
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
    """Pair each image with its best match by coarse outline in each slice of the images before it.

    That bounds the pairs to examine, however alike the images are, and still links every set of copies.
    """
    count = len(thumbnails)
    starts = range(0, count, _BLOCK)
    coarse = np.empty((count, 64), np.float32)
    for start in starts:
        coarse[start : start + _BLOCK] = _outline(thumbnails[start : start + _BLOCK], 8)
    width = min(count // _SLICES + 1, _BLOCK)
    for start in progress.track(starts, "Comparing images", len(starts)):
        stop = min(start + _BLOCK, count)
        for first in range(0, stop - 1, width):
            rows = np.arange(max(start, first + 1), stop)
            scores = coarse[rows] @ coarse[first : first + width].T
            if first + width > start:
                scores[np.arange(first, first + scores.shape[1]) >= rows[:, None]] = -1
            best = scores.argmax(axis=1)
            close = scores[np.arange(len(rows)), best] >= floor
            if close.any():
                yield rows[close], first + best[close]


def _outline(thumbnails: Pixels, frequencies: int = 16) -> Vectors:
    # Less one pixel's value, so that a blank image gives exactly zero and matches nothing.
    pixels = thumbnails.astype(np.float32) - thumbnails[:, :1, :1]
    basis, steps = _COSINES[:frequencies], _STEPS[:frequencies].astype(np.float32)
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
    largest = [(np.bincount(clusters[labels == c]).max(), (labels == c).sum()) for c in np.unique(labels)]
    lumped = sum(size >= 4 and size > total / 2 for size, total in largest)
    mix = np.bincount(labels[clusters == np.bincount(clusters).argmax()])
    return bool(lumped > len(largest) / 2 or (mix.sum() > len(labels) / 50 and mix.sum() - mix.max() >= 20))
