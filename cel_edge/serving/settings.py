"""Where the service listens, whom it answers and how much it takes."""

import ipaddress
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import SettingError
from ..images import ReadOptions
from ..images.limits import MAX_BYTES
from ..inference.queue import MOST_JOBS
from ..system.files import StrPath

TOKEN_VARIABLE = "CEL_EDGE_TOKEN"

_TOKEN = re.compile(r"[!-~]{16,1024}")
_HOST_NAME = re.compile(r"[A-Za-z0-9_.-]+|[0-9A-Fa-f.]*:[0-9A-Fa-f.]*:[0-9A-Fa-f.:]*")


@dataclass(frozen=True, kw_only=True)
class ServeSettings:
    """The options of `cel-edge serve`. Port 0 takes any free port."""

    host: str = "127.0.0.1"
    port: int = 8000
    token: str | None = field(default=None, repr=False)
    allow_host: Sequence[str] = ()  # further names that clients may call the service by
    tls_cert: StrPath | None = None
    tls_key: StrPath | None = None  # None if the key is in the certificate's file
    max_body: int = 128  # MiB
    queue: int = MOST_JOBS  # requests waiting or running
    timeout: float = 60  # seconds for a client to send a request, or to take its answer
    read: ReadOptions = field(default_factory=ReadOptions)

    def __post_init__(self) -> None:
        for name in (self.host, *self.allow_host):
            if not _HOST_NAME.fullmatch(name):
                raise SettingError(
                    f"{name!r} is not a host's name or address; give it with no scheme or port"
                )
        if self.token is not None and not _TOKEN.fullmatch(self.token):
            raise SettingError("a token must be 16 to 1,024 ASCII letters, digits or signs, with no spaces")
        if self.token is None and not self.loopback:
            raise SettingError(
                f"other machines could reach {self.host}, so the service needs a token: "
                f"set {TOKEN_VARIABLE}, or pass `token_file=`"
            )
        if self.tls_key is not None and self.tls_cert is None:
            raise SettingError("`tls_key=` needs `tls_cert=`")
        if not 0 <= self.port <= 65535:
            raise SettingError(f"`port=` must be from 0 to 65535, not {self.port}")
        if not 1 <= self.max_body <= MAX_BYTES >> 20:
            raise SettingError(f"`max_body=` must be from 1 to {MAX_BYTES >> 20} MiB, not {self.max_body}")
        if self.queue < 1:
            raise SettingError(f"`queue=` must be at least 1, not {self.queue}")
        if not 0 < self.timeout <= 3600:
            raise SettingError(f"`timeout=` must be above 0 and at most 3600 seconds, not {self.timeout}")

    @property
    def loopback(self) -> bool:
        """Whether only this machine can reach `host`."""
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host.lower() == "localhost"

    @property
    def max_body_bytes(self) -> int:
        return self.max_body << 20


def read_token(token_file: StrPath | None) -> str | None:
    """The token in a file, or else in the environment. On a command line, every user could read it."""
    if token_file is None:
        token = os.environ.get(TOKEN_VARIABLE)
        return None if token is None else token.strip()
    try:
        return Path(token_file).read_text("utf-8-sig").strip()
    except OSError as error:
        raise SettingError(f"{token_file}: the token cannot be read ({error.strerror})") from None
    except UnicodeError:
        raise SettingError(f"{token_file}: the token's file must be saved as ASCII or UTF-8") from None
