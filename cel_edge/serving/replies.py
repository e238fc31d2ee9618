"""JSON answers, and refusals with their HTTP status."""

import json
from collections.abc import Mapping

from starlette.responses import Response

# Any other cause of an unreadable image is 422.
_IMAGE_STATUSES = {"too_large": 413, "no_memory": 413, "unsupported": 415, "missing_extra": 415}


class Refusal(Exception):
    """A request that gets no prediction. The message goes to its client alone, and is never logged."""

    def __init__(self, code: int, cause: str, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.cause = cause
        self.headers = headers

    def reply(self) -> Response:
        """With three of a row's fields, so that a client reads every answer in one way."""
        body = {"status": "error", "error": str(self), "cause": self.cause}
        return json_reply(body, self.code, self.headers)


def bad_request(message: str) -> Refusal:
    return Refusal(400, "bad_request", message)


def busy(message: str = "too many images are waiting; send this one again shortly") -> Refusal:
    return Refusal(429, "busy", message, {"Retry-After": "1"})


def image_status(cause: str | None) -> int:
    """The HTTP status for an image that could not be read."""
    return _IMAGE_STATUSES.get(cause or "", 422)


def json_reply(body: object, code: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json.dumps(body) + "\n", code, headers, media_type="application/json")
