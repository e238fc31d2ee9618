"""Listen on an address, and run the application there until it is told to stop."""

import math
import socket

import uvicorn
from starlette.types import ASGIApp

from ..errors import SettingError
from ..inference.classifier import Classifier
from ..inference.queue import PredictionQueue
from .app import make_app
from .connections import Connection
from .settings import ServeSettings


class Service:
    """Once it is made, the model has passed its self-test and clients can connect to `url`."""

    def __init__(self, classifier: Classifier, settings: ServeSettings) -> None:
        self.name = classifier.model.folder.resolve().name
        self.queue = PredictionQueue(classifier, most_jobs=settings.queue)
        self._server = uvicorn.Server(_configure(make_app(self.queue, settings, self.name), settings))
        self._listener = _listen(settings.host, settings.port)
        self.port: int = self._listener.getsockname()[1]
        scheme = "http" if settings.tls_cert is None else "https"
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        self.url = f"{scheme}://{host}:{self.port}"

    def run(self) -> None:
        """Answer requests until `stop`, and then finish those that were accepted."""
        with self._listener, self.queue:
            self._server.run([self._listener])

    def stop(self) -> None:
        """Safe to call from any thread, or from a signal handler."""
        self._server.should_exit = True


def _configure(app: ASGIApp, settings: ServeSettings) -> uvicorn.Config:
    config = uvicorn.Config(
        app,
        http=Connection,
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="error",  # its warnings are about clients' mistakes, of which the clients are told
        access_log=False,  # a client may put a file's name in a URL
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=math.ceil(settings.timeout),
        ssl_certfile=settings.tls_cert,
        ssl_keyfile=settings.tls_key,
    )
    try:
        config.load()
    except OSError as error:  # ssl.SSLError is one too
        raise SettingError(
            f"`tls_cert=` and `tls_key=` must be a certificate and its private key, in PEM files ({error})"
        ) from None
    return config


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]  # Python adds the address, as a tuple
        raise SettingError(
            f"cannot listen on {host}, port {port} ({reason}); pass another `host=` or `port=`"
        ) from None
