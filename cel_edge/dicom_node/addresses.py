"""Who the node is, who may call it, and where its results go."""

import ipaddress
import re
import socket
from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import SettingError

_TITLE = re.compile(r"[ -\[\]-~]{1,16}")  # printable ASCII but the backslash
_DESTINATION = re.compile(r"(?P<title>.+)@(\[(?P<ipv6>[^\]]+)\]|(?P<host>[\w.-]+)):(?P<port>[0-9]{1,5})")


@dataclass(frozen=True)
class Address:
    """A DICOM application entity: its AE title, and where it listens."""

    title: str
    host: str
    port: int

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.title}@{host}:{self.port}"


def checked_title(text: str, setting: str) -> str:
    """An AE title without the spaces around it, which DICOM ignores."""
    title = text.strip(" ")
    if not _TITLE.fullmatch(title):
        raise SettingError(
            f"`{setting}=` needs an AE title of 1 to 16 ASCII characters with no backslash, not {text!r}"
        )
    return title


def parse_destination(text: str, own: Address) -> Address:
    """Read AE@HOST:PORT. The host is not looked up, since the archive may be down as the node starts."""
    match = _DESTINATION.fullmatch(text)
    if not match or not 0 < int(match["port"]) < 1 << 16:
        raise SettingError(f"`send_to=` needs AE@HOST:PORT, such as PACS@192.0.2.7:104, not {text!r}")
    title = checked_title(match["title"], "send_to")
    destination = Address(title, match["ipv6"] or match["host"], int(match["port"]))
    if (title, destination.port) == (own.title, own.port):
        # The node accepts its own results and drops them, so they would count as delivered.
        raise SettingError("`send_to=` has this node's own AE title and port; give those of the archive")
    return destination


def checked_callers(allow: Sequence[str], own: Address) -> list[str]:
    """The AE titles that may call. None stands for any, and only a node on loopback may have none."""
    if isinstance(allow, str):
        raise SettingError(f"`allow=` takes a list of AE titles, such as [{allow!r}]")
    if not allow and not _is_loopback(own.host):
        raise SettingError(
            f"other machines can reach {own.host}; pass `allow=` with the AE title of each that may send"
        )
    return [checked_title(title, "allow") for title in allow]


def _is_loopback(host: str) -> bool:
    try:
        found = socket.getaddrinfo(host, None)
    except (OSError, UnicodeError):
        raise SettingError(f"`host=` needs an address of this machine, not {host!r}") from None
    return all(ipaddress.ip_address(address[0]).is_loopback for *_, address in found)
