"""What uvicorn's connections lack: limits on a client's time and headers, and a way to decline HTTP/2."""

import asyncio
import re
import socket

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_MOST_HEADER_BYTES = 64 << 10
_CHECK_EVERY = 0.5  # seconds
_PATIENCE_WHEN_STOPPING = 5  # seconds
_UPGRADE_HEADER = re.compile(rb"\r\nupgrade:[^\r\n]*", re.IGNORECASE)


class Connection(HttpToolsProtocol):
    """Cut off if its client takes longer than `timeout_keep_alive` to send a request or to take an answer."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._patience: float = self.timeout_keep_alive
        self._clients_turn_since = self.loop.time()
        self._between_requests = True
        self._header_bytes = 0
        self._next_check = self.loop.call_later(_CHECK_EVERY, self._check)
        # An answer's headers and body are written apart, and the body must not wait for an acknowledgement.
        transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def connection_lost(self, exc: Exception | None) -> None:
        self._next_check.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        if self._between_requests:
            data = _without_upgrade(bytes(data))
        self._header_bytes += len(data)  # taken back below, if the headers end or these are a body's bytes
        super().data_received(data)
        if self._header_bytes > _MOST_HEADER_BYTES:
            self.transport.abort()

    def on_message_begin(self) -> None:
        self._clients_turn_since = self.loop.time()
        self._between_requests = False
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._header_bytes = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._between_requests = True
        super().on_message_complete()

    def shutdown(self) -> None:
        """The service is stopping. An upload that is under way gets a few more seconds."""
        self._patience = min(self._patience, _PATIENCE_WHEN_STOPPING)
        self._clients_turn_since = self.loop.time()
        super().shutdown()

    def _check(self) -> None:
        if self._is_our_turn():
            self._clients_turn_since = self.loop.time()
        elif self.loop.time() - self._clients_turn_since > self._patience:
            self.transport.abort()
            return
        self._next_check = self.loop.call_later(_CHECK_EVERY, self._check)

    def _is_our_turn(self) -> bool:
        """Whether a whole request waits for its answer, with no earlier answer left unread."""
        if self.cycle is None or self.flow.write_paused:
            return False
        return not self.cycle.more_body and not self.cycle.response_started


def _without_upgrade(start_of_request: bytes) -> bytes:
    """Java's HTTP client offers HTTP/2 by default, and the parser drops the body of a request that does."""
    end_of_headers = start_of_request.find(b"\r\n\r\n")
    offer = _UPGRADE_HEADER.search(start_of_request, 0, max(end_of_headers, 0))
    if offer is None:
        return start_of_request
    return start_of_request[: offer.start()] + start_of_request[offer.end() :]
