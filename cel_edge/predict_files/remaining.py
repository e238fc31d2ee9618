"""Which units a run has to classify: none if the inputs are mistyped, nor those that have their rows."""

import itertools
import os
from collections import Counter, deque
from collections.abc import Iterator

from ..errors import DataError
from ..inference.prediction import Status
from ..results.resume import ResultsFile
from .units import Unit, Units


def at_least_one(found: Units, may_destroy: bool) -> Iterator[Unit | None]:
    """The units, once one of them is known to exist: a typing error must not replace any results.

    Where there are none to destroy, a host that has paused after a wrong path gets its row.
    """
    units = iter(found)
    seen: list[Unit] = []
    for unit in units:
        if unit is not None:
            seen.append(unit)
            if any(map(os.path.lexists, unit.paths)):
                return itertools.chain(seen, units)
        elif seen and not may_destroy:
            return itertools.chain(seen, [None], units)
    if seen:
        raise DataError(f"no images found: {seen[0].paths[0]} does not exist", "not_found")
    raise DataError(
        f"no images found: passed over {found.passed_over} other files; for a video, use `cel-edge stream`"
    )


def skip_done(
    units: Iterator[Unit | None], file: ResultsFile
) -> tuple[Iterator[Unit | None], Counter[Status]]:
    """The units whose rows a resumed file lacks, and the statuses of the rows that it keeps.

    The inputs of those rows must come first, and be unchanged.
    """
    last: deque[Unit] = deque(maxlen=1)
    numbers = itertools.count(1)

    def take(identity: bytes) -> None:
        unit = next(filter(None, units), None)
        number = next(numbers)
        if unit is None or unit.identity() != identity:
            name = unit.name if unit else "the end"
            raise file.refusal(f"the inputs have changed, from input {number} ({name})")
        last.append(unit)

    done = file.read_done(take)
    return (itertools.chain(last, units) if done.redo_last else units), done.counts
