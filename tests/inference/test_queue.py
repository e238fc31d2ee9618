import threading
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from handmade import halves

from cel_edge import Classifier
from cel_edge.inference.queue import PredictionQueue, QueueClosedError, QueueFullError

PATIENCE = 60


@pytest.fixture
def gate():
    """Jobs that wait on it run until it is set."""
    gate = threading.Event()
    yield gate
    gate.set()


def held(gate):
    return lambda: gate.wait(PATIENCE)


def test_every_image_gets_the_classifiers_own_answer(handmade):
    classifier = Classifier.load(handmade, threads=2)
    images = [cv2.imencode(".png", halves(left, 128))[1].tobytes() for left in range(0, 256, 8)]
    with PredictionQueue(classifier, most_jobs=3) as queue:
        futures = [queue.submit(image, wait=True) for image in images]
        assert [future.result(PATIENCE) for future in futures] == list(map(classifier.predict, images))


def test_a_bad_image_gives_the_row_that_predict_many_gives(handmade, tmp_path):
    classifier = Classifier.load(handmade, threads=1)
    bad = [b"junk", tmp_path / "missing.png"]
    with PredictionQueue(classifier) as queue:
        rows = [queue.submit(image).result(PATIENCE) for image in bad]
    assert rows == list(classifier.predict_many(bad))
    assert [row.status for row in rows] == ["error", "error"]


@pytest.mark.parametrize("limit", [{"most_jobs": 2}, {"most_bytes": 25}])
def test_a_full_queue_refuses_until_there_is_room(handmade, gate, limit):
    with PredictionQueue(Classifier.load(handmade, threads=1), **limit) as queue:
        running, waiting = queue.call(held(gate), size=10), queue.call(held(gate), size=10)
        with pytest.raises(QueueFullError):
            queue.submit(bytes(10))
        assert waiting.cancel()
        after = queue.submit(bytes(10))
        gate.set()
    assert running.result(0) is True
    assert after.result(0).status == "error"
    assert queue.jobs == 0


def test_an_empty_queue_takes_a_job_of_any_size_and_survives_its_failure(handmade):
    with PredictionQueue(Classifier.load(handmade, threads=1), most_bytes=1) as queue:
        assert isinstance(queue.call(lambda: 1 / 0, size=99).exception(PATIENCE), ZeroDivisionError)
        assert queue.submit(halves(255, 0)).result(PATIENCE).label == "left"


def test_a_drift_is_reported_once(caplog):
    noise = np.random.default_rng(0).integers(0, 2, (12, 28, 28), np.uint8) * 255
    with PredictionQueue(Classifier.load("fashion-mnist", threads=1, device="cpu")) as queue:
        for image in noise:
            queue.submit(image)
    assert queue.drift.drifted
    assert caplog.messages == [queue.drift.message]


def test_closing_finishes_what_was_taken_and_wakes_those_that_wait(handmade, gate):
    queue = PredictionQueue(Classifier.load(handmade, threads=1), most_jobs=2)
    queue.call(held(gate))
    taken = queue.submit(halves(0, 255))
    with ThreadPoolExecutor(2) as others:
        blocked = others.submit(queue.submit, halves(0, 255), wait=True)
        closing = others.submit(queue.close)
        assert isinstance(blocked.exception(PATIENCE), QueueClosedError)
        assert not closing.done()
        gate.set()
    assert taken.result(0).label == "right"
