"""The limits on a connection that uvicorn lacks: how long a client may take, and how long its headers are."""

import asyncio
import socket

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_MOST_HEADER_BYTES = 64 << 10
_CHECK_EVERY = 0.5  # seconds
_PATIENCE_WHEN_STOPPING = 5  # seconds


class Connection(HttpToolsProtocol):
    """Cut off if its client takes longer than `timeout_keep_alive` to send a request or to take an answer."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        # An answer's headers and body are written apart, and the body must not wait for an acknowledgement.
        transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._patience: float = self.timeout_keep_alive
        self._clients_turn_since = self.loop.time()
        self._header_bytes = 0
        self._next_check = self.loop.call_later(_CHECK_EVERY, self._check)

    def connection_lost(self, exc: Exception | None) -> None:
        self._next_check.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._header_bytes += len(data)  # taken back below, if the headers end or these are a body's bytes
        super().data_received(data)
        if self._header_bytes > _MOST_HEADER_BYTES:
            self.transport.abort()

    def on_message_begin(self) -> None:
        self._clients_turn_since = self.loop.time()
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._header_bytes = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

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
