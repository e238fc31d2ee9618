"""What the tests of the HTTP service send with. Everything goes to 127.0.0.1."""

import http.client
import json
import socket
import threading
import time
from contextlib import contextmanager

import cv2
from handmade import halves

PATIENCE = 120
TOKEN = "a-token-of-some-length"


def png(left, right, size=32):
    return cv2.imencode(".png", halves(left, right, size))[1].tobytes()


def connect(port):
    return socket.create_connection(("127.0.0.1", port), timeout=PATIENCE)


def head(length, *more):
    lines = ["POST /predict HTTP/1.1", "Host: 127.0.0.1", f"Content-Length: {length}", *more]
    return "\r\n".join([*lines, "", ""]).encode()


def answer_on(connection):
    """The HTTP status and the JSON of the next answer on a socket."""
    with http.client.HTTPResponse(connection) as response:
        response.begin()
        return response.status, json.loads(response.read())


def is_cut_off(connection):
    try:
        return connection.recv(1) == b""
    except ConnectionError:
        return True


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextmanager
def worker_held(service):
    """Keep the service's one worker busy, so that requests wait in the queue."""
    gate = threading.Event()
    service.queue.call(lambda: gate.wait(PATIENCE))
    try:
        yield
    finally:
        gate.set()
