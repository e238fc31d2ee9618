"""Who is answered: clients that call the service by its own name, from no other site, with the token.

Any page that is open in a browser on the device can send requests to 127.0.0.1, and can read the answers by
pointing its own name at that address. So the first two checks matter even where there is no token.
"""

import hmac
import re
import socket
from collections.abc import Collection

from starlette.datastructures import Headers
from starlette.types import Scope

from .replies import Refusal
from .settings import ServeSettings

_HOST_HEADER = re.compile(r"(?:\[(?P<address>[0-9a-f:.]+)\]|(?P<name>[a-z0-9_.-]+))(?::\d+)?")


class Access:
    """`public` holds the paths that need no token."""

    def __init__(self, settings: ServeSettings, public: Collection[str]) -> None:
        names = ["localhost", "127.0.0.1", "::1", settings.host, *settings.allow_host]
        if not settings.loopback:
            names.append(socket.gethostname())
        self._names = {name.lower() for name in names}
        self._token = settings.token
        self._public = public

    def check(self, scope: Scope) -> None:
        """Raise a Refusal unless this request may go on."""
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        if host and not self._is_own_name(host, scope["server"][0]):
            message = "the Host header is not a name of this service; its operator can allow that name"
            raise Refusal(403, "foreign_host", message)
        if _from_another_site(scope["method"], headers, host):
            raise Refusal(403, "foreign_page", "requests from other sites' pages are refused")
        if scope["path"] not in self._public and not self._has_token(headers):
            message = "send the service's token in the header Authorization: Bearer TOKEN"
            raise Refusal(401, "unauthorized", message, {"WWW-Authenticate": "Bearer"})

    def _is_own_name(self, host: str, address_reached: str) -> bool:
        """The port is not compared, because a tunnel or a container changes it."""
        match = _HOST_HEADER.fullmatch(host)
        if match is None:
            return False
        name = match["address"] or match["name"]
        return name in self._names or name == address_reached

    def _has_token(self, headers: Headers) -> bool:
        if self._token is None:
            return True
        scheme, _, given = headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and hmac.compare_digest(
            given.strip().encode(), self._token.encode()
        )


def _from_another_site(method: str, headers: Headers, host: str) -> bool:
    """Browsers set these headers, and a page cannot change them. Other clients send none of them."""
    if "origin" in headers:
        # Either scheme, because a proxy in front of the service may add TLS.
        return headers["origin"].lower() not in (f"http://{host}", f"https://{host}")
    follows_a_link = method == "GET" and headers.get("sec-fetch-dest") == "document"
    return headers.get("sec-fetch-site") in ("cross-site", "same-site") and not follows_a_link
