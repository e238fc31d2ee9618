"""Join items into connected components."""

from collections.abc import Hashable, Iterable

import numpy as np
from numpy.typing import NDArray

Ids = NDArray[np.int64]


def first_alike(keys: Iterable[Hashable]) -> Ids:
    """For each key, the position of the first that equals it. None equals nothing."""
    first: dict[Hashable, int] = {}
    return np.array(
        [at if key is None else first.setdefault(key, at) for at, key in enumerate(keys)], np.int64
    )


def connect(count: int, left: Ids, right: Ids) -> Ids:
    """For each of `count` items, the lowest item that the links `left[k]`–`right[k]` lead to."""
    root = np.arange(count, dtype=np.int64)
    while (apart := root[left] != root[right]).any():
        left, right = root[left[apart]], root[right[apart]]
        np.minimum.at(root, np.maximum(left, right), np.minimum(left, right))
        while (root[root] != root).any():
            root = root[root]
    return root


def join(*partitions: Ids) -> Ids:
    """The components of items that any partition puts together. Each gives an item another of its part."""
    count = len(partitions[0])
    return connect(count, np.tile(np.arange(count), len(partitions)), np.concatenate(partitions))


def varies(parts: Ids, values: Ids) -> NDArray[np.bool_]:
    """For each item, whether its part holds more than one value."""
    one = np.zeros(parts.max(initial=0) + 1, np.int64)
    one[parts] = values
    return np.isin(parts, parts[one[parts] != values])
