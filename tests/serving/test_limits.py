"""Large, slow, vanished and many clients."""

import asyncio
import json
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from http_clients import PATIENCE, answer_on, connect, head, is_cut_off, png, wait_until, worker_held

from cel_edge import Classifier

IMAGE = png(255, 0)
REQUEST = head(len(IMAGE)) + IMAGE


@pytest.mark.parametrize("more", [[], ["Expect: 100-continue"]])
def test_an_oversized_body_is_refused_before_it_is_sent(service, more):
    with connect(service.port) as connection:
        connection.sendall(head(200 << 20, *more))
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_a_client_that_sends_everything_first_still_sees_the_refusal(start, handmade):
    service = start(handmade, max_body=1)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for body in (bytes(16 << 20), iter([bytes(1 << 20)] * 16)):  # the second declares no length
        with pytest.raises(urllib.error.HTTPError) as refused:
            direct.open(f"{service.url}/predict", body, PATIENCE)
        with refused.value as reply:
            assert (reply.code, json.load(reply)["cause"]) == (413, "too_large")
    assert service.client.post("/predict", content=bytes(1 << 20)).status_code == 415


def test_a_full_queue_is_429_and_health_still_answers(start, handmade):
    service = start(handmade, queue=2)
    with connect(service.port) as waiting:
        with worker_held(service):
            waiting.sendall(REQUEST)
            wait_until(lambda: service.queue.jobs == 2)
            reply = service.client.post("/predict", content=IMAGE)
            assert (reply.status_code, reply.headers["Retry-After"]) == (429, "1")
            assert service.client.get("/v2/health/ready").status_code == 200
            assert "cel_edge_queued 2.0" in service.client.get("/metrics").text
        assert answer_on(waiting)[1]["label"] == "left"
    assert service.client.post("/predict", content=IMAGE).status_code == 200


def test_a_vanished_client_gives_up_its_place(service, caplog):
    with worker_held(service):
        with connect(service.port) as vanishing:
            vanishing.sendall(REQUEST[:-9])
        with connect(service.port) as vanishing:
            vanishing.sendall(REQUEST)
            wait_until(lambda: service.queue.jobs == 2)
        wait_until(lambda: service.queue.jobs == 1)
    assert service.client.post("/predict", content=IMAGE).status_code == 200
    assert 'cel_edge_predictions_total{status="ok"} 1.0' in service.client.get("/metrics").text
    assert not caplog.messages


def test_slow_clients_take_no_place_in_the_queue(start, handmade):
    service = start(handmade, queue=1, timeout=PATIENCE)
    slow = [connect(service.port) for _ in range(8)]
    for connection in slow:
        connection.sendall(REQUEST[:-9])
    assert service.client.post("/predict", content=png(0, 255)).json()["label"] == "right"
    for connection in slow:
        with connection:
            connection.sendall(REQUEST[-9:])
            assert answer_on(connection)[1]["label"] == "left"


def test_a_stalled_client_is_cut_off_but_one_that_waits_for_us_is_not(start, handmade):
    service = start(handmade, timeout=1)
    with connect(service.port) as waiting:
        with worker_held(service):
            waiting.sendall(REQUEST)
            wait_until(lambda: service.queue.jobs == 2)
            stalled = {sent: connect(service.port) for sent in (b"", REQUEST[:30], REQUEST[:-9])}
            for sent, connection in stalled.items():
                connection.sendall(sent)
            for connection in stalled.values():
                with connection:
                    assert is_cut_off(connection)
        assert answer_on(waiting)[0] == 200


def test_endless_headers_are_cut_off(start, handmade):
    service = start(handmade, timeout=3600)
    with connect(service.port) as connection:
        with suppress(ConnectionError):
            connection.sendall(b"GET / HTTP/1.1\r\nCookie: " + b"x" * (1 << 20))
        assert is_cut_off(connection)


def test_when_memory_runs_short_the_oldest_upload_is_dropped():
    pytest.importorskip("starlette", reason="needs the serve extra")
    from starlette.requests import Request

    from cel_edge.serving.uploads import Uploads

    async def upload(uploads, first):
        """Send the first part, and return a function that ends the body."""
        messages = asyncio.Queue()
        messages.put_nowait({"type": "http.request", "body": first, "more_body": True})
        receiving = asyncio.create_task(uploads.receive(Request({"type": "http"}, messages.get)))
        await asyncio.sleep(0)

        async def end():
            messages.put_nowait({"type": "http.request", "body": b"."})
            (outcome,) = await asyncio.wait_for(asyncio.gather(receiving, return_exceptions=True), PATIENCE)
            return getattr(outcome, "code", outcome)

        return end

    async def three_uploads():
        uploads = Uploads(most_each=10, most_in_all=10)
        slow = await upload(uploads, b"slowest")
        quick = await upload(uploads, b"quick")
        outcomes = [await quick(), await slow()]
        largest = await upload(uploads, b"123456789")  # fits only if the others left nothing behind
        return [*outcomes, await largest()]

    assert asyncio.run(three_uploads()) == [b"quick.", 429, b"123456789."]


def test_many_clients_each_get_their_own_answer(start, handmade):
    service = start(handmade, threads=2)
    classifier = Classifier.load(handmade, threads=1)

    def client(number):
        with connect(service.port) as connection:
            for turn in range(10):
                image = png(100 + 10 * number + turn, 0) if turn != number else b"junk"
                connection.sendall(head(len(image)) + image)
                code, row = answer_on(connection)
                if turn == number:
                    assert code == 415
                else:
                    assert row["confidence"] == pytest.approx(classifier.predict(image).confidence, abs=2e-6)

    with ThreadPoolExecutor(10) as clients:
        list(clients.map(client, range(10)))


def test_stopping_finishes_what_was_accepted_and_does_not_wait_for_a_stalled_client(
    start, handmade, monkeypatch
):
    service = start(handmade, timeout=3600)
    monkeypatch.setattr("cel_edge.serving.connections._PATIENCE_WHEN_STOPPING", 0.1)
    with connect(service.port) as stalled, connect(service.port) as accepted:
        with worker_held(service):
            stalled.sendall(REQUEST[:-9])
            accepted.sendall(REQUEST)
            wait_until(lambda: service.queue.jobs == 2)
            service.stop()
            assert is_cut_off(stalled)
            assert service.thread.is_alive()
        assert answer_on(accepted)[1]["label"] == "left"
