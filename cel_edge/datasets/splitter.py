"""The stratified, grouped splitter."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..arrays import Indices, Mask
from ..errors import DataError, SettingError
from .groups import positions_by_value

# Where clusters hold several classes, the first choices can leave a class with none to give.
_ATTEMPTS = 50


class _Stratum(NamedTuple):
    """Images that should give their share. A required stratum must also lie on both sides."""

    name: str
    rows: Indices
    required: bool


def split_off(
    labels: ArrayLike,
    clusters: ArrayLike,
    share: float,
    seed: int,
    *,
    held: ArrayLike | None = None,
    sites: ArrayLike | None = None,
    names: Sequence[str] | None = None,
) -> Mask:
    """Mark about `share` of each class, in whole clusters, with every class on both sides.

    `labels` (names or numbers), `clusters` and `sites` have a value for each image, in any order. `labels`
    may also be images × heads, as `targets` gives them, and `names` then names the heads in errors.
    Each site gives its share where it can. The clusters of images marked in `held` stay marked.
    Raises `DataError` for a class that cannot be split.
    """
    if not 0 < share < 1:
        raise SettingError(f"the share to split off must be between 0 and 1, not {share}")
    if seed < 0:
        raise SettingError(f"the seed must be 0 or more, not {seed}")
    strata = _classes(np.asarray(labels), names)
    if sites is not None:
        strata += _by_site(strata, np.asarray(sites))
    ids, members = np.unique(np.asarray(clusters), return_inverse=True)
    contents: list[dict[int, int]] = [{} for _ in ids]
    for number, stratum in enumerate(strata):
        for cluster, count in Counter(members[stratum.rows].tolist()).items():
            contents[cluster][number] = count
    start = set() if held is None else set(members[np.asarray(held, bool)].tolist())
    random = np.random.default_rng(seed)
    for attempt in range(_ATTEMPTS):
        side = _Side(contents, strata, share, start)
        order = random.permutation(len(ids)).tolist()
        stuck = side.cover(order, carefully=attempt == 0)
        if stuck is None:
            side.fill(order)
            return np.isin(members, list(side.taken))
        if len(np.unique(members[stuck.rows])) < 2:
            break
    assert stuck is not None
    raise _too_small(stuck.name, members[stuck.rows])


def _classes(labels: NDArray[Any], names: Sequence[str] | None) -> list[_Stratum]:
    if labels.ndim == 1:
        classes, positions = np.unique(labels, return_inverse=True)
        members = positions_by_value(positions, len(classes))
        return [_Stratum(f"class '{name}'", rows, True) for name, rows in zip(classes, members, strict=True)]
    strata = []
    for head, answers in enumerate(labels.T):
        for answer in np.unique(answers[answers >= 0]):
            name = f"finding '{names[head]}'" if names else f"class {answer} of head {head}"
            strata.append(_Stratum(name, np.flatnonzero(answers == answer), True))
    return strata


def _by_site(classes: list[_Stratum], sites: NDArray[Any]) -> list[_Stratum]:
    names = np.unique(sites)
    if len(names) < 2:
        return []
    return [
        _Stratum(stratum.name, stratum.rows[sites[stratum.rows] == site], False)
        for stratum in classes
        for site in names
    ]


def _too_small(name: str, clusters: Indices) -> DataError:
    if len(clusters) == 1:
        cause = "it has only one image"
    elif len(set(clusters)) == 1:
        cause = (
            f"its {len(clusters):,} images are all of one picture or one patient. "
            "If their DICOM PatientID is a placeholder, name the patients with `group=`"
        )
    else:
        cause = "its few patients are needed on one side by other classes"
    return DataError(f"{name} is too small to split: {cause}. Add other patients' images, or remove it")


class _Side:
    """The clusters split off so far. `contents` gives each cluster's count of images by stratum."""

    def __init__(
        self, contents: list[dict[int, int]], strata: list[_Stratum], share: float, start: set[int]
    ) -> None:
        self.contents = contents
        self.strata = strata
        self.sizes = [len(stratum.rows) for stratum in strata]
        self.wanted = [max(1, round(size * share)) for size in self.sizes]
        self.counts = [0] * len(strata)
        self.taken: set[int] = set()
        for cluster in start:
            self._take(cluster)

    def cover(self, order: list[int], carefully: bool) -> _Stratum | None:
        """Take a cluster of every required stratum, the rarest first. Returns one for which that fails."""
        holders: list[list[int]] = [[] for _ in self.strata]
        for cluster in order:
            for number in self.contents[cluster]:
                holders[number].append(cluster)
        required = [number for number, stratum in enumerate(self.strata) if stratum.required]
        for number in sorted(required, key=lambda number: len(holders[number])):
            if self.counts[number] == 0 and (free := list(filter(self._can_take, holders[number]))):
                self._take(min(free, key=self._excess) if carefully else free[0])
            if not 0 < self.counts[number] < self.sizes[number]:
                return self.strata[number]
        return None

    def fill(self, order: list[int]) -> None:
        """Take the clusters that fit, and only then those that overshoot by less than they make up."""
        for cluster in order:
            if self.contents[cluster] and self._excess(cluster) == 0 and self._can_take(cluster):
                self._take(cluster)
        for cluster in order:
            if self._gain(cluster) > 0 and self._can_take(cluster):
                self._take(cluster)

    def _can_take(self, cluster: int) -> bool:
        """Whether every required stratum would keep an image on the other side."""
        return cluster not in self.taken and all(
            self.counts[number] + count < self.sizes[number]
            for number, count in self.contents[cluster].items()
            if self.strata[number].required
        )

    def _excess(self, cluster: int) -> int:
        return sum(
            max(0, self.counts[number] + count - self.wanted[number])
            for number, count in self.contents[cluster].items()
        )

    def _gain(self, cluster: int) -> float:
        """How much the sum of the strata's squared relative errors would fall."""
        return sum(
            count * (2 * (self.wanted[number] - self.counts[number]) - count) / self.wanted[number] ** 2
            for number, count in self.contents[cluster].items()
        )

    def _take(self, cluster: int) -> None:
        self.taken.add(cluster)
        for number, count in self.contents[cluster].items():
            self.counts[number] += count
