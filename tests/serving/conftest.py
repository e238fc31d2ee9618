import threading
from contextlib import ExitStack
from pathlib import Path

import pytest
from http_clients import PATIENCE

from cel_edge import Classifier
from cel_edge.serving.settings import ServeSettings


@pytest.fixture
def start():
    """Start real services on 127.0.0.1, each on a thread. Each has an httpx `client`."""
    httpx = pytest.importorskip("httpx", reason="needs the dev extra")
    pytest.importorskip("uvicorn", reason="needs the serve extra")
    from cel_edge.serving.service import Service

    def stop(service):
        service.stop()
        service.thread.join(PATIENCE)
        assert not service.thread.is_alive()

    def start(model, threads=1, verify=False, **settings):
        classifier = Classifier.load(model, threads=threads, device="cpu")
        service = Service(classifier, ServeSettings(host="127.0.0.1", port=0, **settings))
        service.thread = threading.Thread(target=service.run, daemon=True)
        service.thread.start()
        stack.callback(stop, service)
        client = httpx.Client(base_url=service.url, timeout=PATIENCE, trust_env=False, verify=verify)
        service.client = stack.enter_context(client)
        return service

    with ExitStack() as stack:
        yield start


@pytest.fixture
def sample():
    """A file that the shipped fashion-mnist model calls a trouser."""
    return Path(__file__).parents[2] / "samples" / "1 trouser" / "00002.png"


@pytest.fixture
def service(start, handmade):
    return start(handmade)
