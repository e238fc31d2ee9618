"""What happens around every request: the access check, refusals, common headers and the count."""

import logging
import time
import traceback

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .access import Access
from .metrics import Metrics
from .replies import Refusal

_CLIENT_LEFT = 499  # for the metrics, as nginx counts it

_COMMON_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
    (
        b"content-security-policy",
        b"default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data: blob:; "
        b"base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
]


class Exchanges:
    """ASGI middleware."""

    def __init__(self, app: ASGIApp, access: Access, metrics: Metrics) -> None:
        self._app = app
        self._access = access
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = _Exchange(scope, receive, send)
        start = time.perf_counter()
        refusal = None
        try:
            self._access.check(scope)
            await self._app(scope, exchange.receive, exchange.send)
        except ClientDisconnect:
            pass
        except Refusal as error:
            refusal = error.with_traceback(None)  # the traceback holds the image
        except Exception as error:
            _log_without_message(error)
            refusal = Refusal(500, "internal", "cel-edge failed on this request; its log says where")
        route = getattr(scope.get("endpoint"), "__name__", "other")
        code = refusal.code if refusal else exchange.code
        self._metrics.count_request(route, code, time.perf_counter() - start)
        if refusal:
            await exchange.refuse(refusal)


class _Exchange:
    """One request and its answer."""

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.code = _CLIENT_LEFT
        self._scope = scope
        self._receive = receive
        self._send = send
        self._more_body = True

    async def receive(self) -> Message:
        message = await self._receive()
        self._more_body = message.get("more_body", False)
        return message

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.code = message["status"]
            message["headers"] = [*message["headers"], *_COMMON_HEADERS]
        await self._send(message)

    async def refuse(self, refusal: Refusal) -> None:
        """Answer at once, and then discard whatever the client still sends.

        Most clients read nothing until they have sent everything. If the connection were closed first, they
        would report a broken pipe in place of the answer.
        """
        reply = refusal.reply()
        if self._more_body and "expect" in Headers(scope=self._scope):
            reply.headers["Connection"] = "close"  # this client may or may not go on to send its body
        await self.send({"type": "http.response.start", "status": refusal.code, "headers": reply.raw_headers})
        await self.send({"type": "http.response.body", "body": reply.body, "more_body": True})
        while self._more_body:  # at most until the connection's time is up
            await self.receive()
        await self.send({"type": "http.response.body"})


def _log_without_message(error: Exception) -> None:
    """A library's message may quote a tag's value or a file's name. The lines of our code cannot."""
    places = [f"{frame.filename}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)]
    logging.getLogger("cel_edge").error("a request failed with %s at %s", type(error).__name__, places[-5:])
