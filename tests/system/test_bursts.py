import itertools
import queue
import threading

import pytest

from cel_edge.system.batches import batches
from cel_edge.system.bursts import bursts
from cel_edge.system.parallel import ordered_map


def doubled(items):
    for burst in bursts(items):
        for results in ordered_map(lambda batch: [2 * n for n in batch], batches(burst, 32, 2), 2):
            yield from results


def test_each_result_comes_before_the_next_item_is_sent():
    questions = queue.Queue()
    answers = doubled(iter(lambda: questions.get(timeout=30), None))
    for number in range(8):
        questions.put(number)
        assert next(answers) == 2 * number
    questions.put(None)
    assert list(answers) == []


def test_a_failure_comes_after_every_earlier_item():
    def items():
        yield from [None, *range(1000)]
        raise OSError("gone")

    seen = []
    with pytest.raises(OSError, match="gone"):
        for burst in bursts(items()):
            seen.extend(burst)
    assert seen == [None, *range(1000)]


def test_reading_stays_a_little_ahead_and_ends_with_the_consumer():
    counter, before = itertools.count(), set(threading.enumerate())
    runs = bursts(counter, ahead=4)
    assert next(next(runs)) == 0
    (reader,) = set(threading.enumerate()) - before
    runs.close()
    reader.join(timeout=30)
    assert not reader.is_alive()
    assert next(counter) <= 6
