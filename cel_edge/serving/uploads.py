"""Receive requests' bodies in bounded memory. Nothing is written to disk."""

from dataclasses import dataclass, field

from starlette.requests import Request

from .replies import Refusal, bad_request, busy


@dataclass(eq=False)
class _Upload:
    chunks: list[bytes] = field(default_factory=list)
    size: int = 0
    dropped: bool = False


class Uploads:
    """The bodies that are arriving: at most `most_each` bytes of one, and `most_in_all` together.

    An upload takes no place in the queue until it is whole. When memory runs short the oldest upload is
    dropped, and not the newest, so that slow clients cannot shut out the others.
    """

    def __init__(self, most_each: int, most_in_all: int) -> None:
        self._most_each = most_each
        self._most_in_all = most_in_all
        self._arriving: list[_Upload] = []  # the oldest first
        self._held = 0

    def declared_size(self, request: Request) -> int:
        """The size in the headers, or 0. Refuses, before any of it is read, a body that cannot be taken."""
        if request.headers.get("content-encoding", "identity").lower() != "identity":
            raise Refusal(415, "unsupported", "a compressed request is not read; send the file as it is")
        if "upgrade" in request.headers:  # one that `connections` missed, because the headers came in pieces
            raise bad_request("this service speaks only HTTP/1.1; send no Upgrade header")
        size = int(request.headers.get("content-length", 0))  # the HTTP parser has checked it
        self._check_size(size)
        return size

    async def receive(self, request: Request) -> bytes:
        upload = _Upload()
        self._arriving.append(upload)
        try:
            async for chunk in request.stream():
                self._check_size(upload.size + len(chunk))
                if not upload.dropped:
                    self._keep(upload, chunk)
                if upload.dropped:
                    raise busy("too much is being uploaded at once; send this image again shortly")
            return b"".join(upload.chunks)
        finally:
            self._drop(upload)

    def _check_size(self, size: int) -> None:
        if size > self._most_each:
            message = f"the request is over this service's limit of {self._most_each >> 20} MiB"
            raise Refusal(413, "too_large", message)

    def _keep(self, upload: _Upload, chunk: bytes) -> None:
        upload.chunks.append(chunk)
        upload.size += len(chunk)
        self._held += len(chunk)
        while self._held > self._most_in_all:
            self._drop(self._arriving[0])

    def _drop(self, upload: _Upload) -> None:
        if not upload.dropped:
            upload.dropped = True
            upload.chunks.clear()
            self._held -= upload.size
            self._arriving.remove(upload)
