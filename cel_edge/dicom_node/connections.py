"""What the node's incoming and outgoing associations have in common."""

import socket

from pynetdicom import AE, evt

# In seconds. No peer can hold a thread or a place for longer than these by falling silent.
_TO_CONNECT = 10
_TO_ANSWER = 30
_IDLE = 60

_LARGEST_PDU = 1 << 20  # pynetdicom's default of 16 kB cuts a radiograph into a thousand pieces


def application_entity(title: str) -> AE:
    entity = AE(title)
    entity.connection_timeout = _TO_CONNECT
    entity.acse_timeout = _TO_ANSWER
    entity.dimse_timeout = _TO_ANSWER
    entity.network_timeout = _IDLE
    entity.maximum_pdu_size = _LARGEST_PDU
    return entity


def prepare_socket(event: evt.Event) -> None:
    """The handler for a connection that has just opened."""
    transport = event.assoc.dul.socket
    if transport is not None and transport.socket is not None:
        # A message is written in two parts. By default the second waits 40 ms for the first's receipt.
        transport.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # pynetdicom's own timers do not run while it waits for the rest of a packet.
        transport.socket.settimeout(_IDLE)
