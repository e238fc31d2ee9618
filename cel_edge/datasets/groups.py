"""Join items into connected components."""

from collections.abc import Hashable, Iterable

import numpy as np

from ..arrays import Indices, Mask


def first_alike(keys: Iterable[Hashable]) -> Indices:
    """For each key, the position of the first that equals it. None equals nothing."""
    first: dict[Hashable, int] = {}
    return np.array(
        [at if key is None else first.setdefault(key, at) for at, key in enumerate(keys)], np.intp
    )


def positions_by_value(values: Indices, count: int) -> list[Indices]:
    """For each value from 0 to `count` − 1, where it occurs, in rising order."""
    return np.split(np.argsort(values, kind="stable"), np.bincount(values, minlength=count).cumsum()[:-1])


def connect(count: int, left: Indices, right: Indices) -> Indices:
    """For each of `count` items, the lowest item that the links `left[k]`–`right[k]` lead to."""
    root = np.arange(count, dtype=np.intp)
    while (apart := root[left] != root[right]).any():
        left, right = root[left[apart]], root[right[apart]]
        np.minimum.at(root, np.maximum(left, right), np.minimum(left, right))
        while (root[root] != root).any():
            root = root[root]
    return root


def join(*partitions: Indices) -> Indices:
    """The components of items that any partition puts together. Each gives an item another of its part."""
    count = len(partitions[0])
    return connect(count, np.tile(np.arange(count), len(partitions)), np.concatenate(partitions))


def varies(parts: Indices, values: Indices) -> Mask:
    """For each item, whether its part holds more than one value."""
    one = np.zeros(parts.max(initial=0) + 1, np.intp)
    one[parts] = values
    return np.isin(parts, parts[one[parts] != values])
