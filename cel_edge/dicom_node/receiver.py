"""Answer C-ECHO and C-STORE. A store succeeds once the image is safe in the spool, and not before."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

from pydicom import Dataset
from pydicom.uid import UID, AllTransferSyntaxes, UncompressedTransferSyntaxes
from pynetdicom import ALL_TRANSFER_SYNTAXES, AllStoragePresentationContexts, build_context, evt
from pynetdicom.association import Association
from pynetdicom.presentation import PresentationContext

from ..errors import ImageError, OutputError, SettingError
from ..images.dicom import READABLE_SYNTAXES
from ..images.limits import MAX_BYTES
from ..progress import Progress
from .addresses import Address
from .connections import application_entity, prepare_socket
from .origin import Origin, is_image_class, read_origin
from .spool import Spool
from .trouble import Trouble

MOST_ASSOCIATIONS = 16

SUCCESS = 0x0000
OUT_OF_RESOURCES = 0xA700
NOT_OF_ITS_CLASS = 0xA900
CANNOT_UNDERSTAND = 0xC000

_VERIFICATION = "1.2.840.10008.1.1"
_SOP_CLASSES = {_VERIFICATION, *(context.abstract_syntax for context in AllStoragePresentationContexts)}
_SYNTAXES = {*ALL_TRANSFER_SYNTAXES, *AllTransferSyntaxes}


class Receiver:
    """`result_key` gives the key under which an image would have been answered before."""

    def __init__(self, spool: Spool, result_key: Callable[[Origin], str], progress: Progress) -> None:
        self._spool = spool
        self._result_key = result_key
        self._no_room = Trouble(progress)
        self._refusals = Trouble(progress)
        self._message_bytes: WeakKeyDictionary[Association, int] = WeakKeyDictionary()

    @contextmanager
    def listening(self, own: Address, callers: Sequence[str]) -> Iterator[Address]:
        """Serve on threads until the block ends. Gives the address, whose port is free if 0 was asked for."""
        entity = application_entity(own.title)
        entity.require_called_aet = True
        entity.require_calling_aet = list(callers)
        entity.maximum_associations = MOST_ASSOCIATIONS
        entity.add_supported_context(_VERIFICATION)  # `_on_request` adds the others
        handlers: list[Any] = [
            (evt.EVT_CONN_OPEN, prepare_socket),
            (evt.EVT_REQUESTED, self._on_request),
            (evt.EVT_REJECTED, self._on_rejection),
            (evt.EVT_DATA_RECV, self._on_data),
            (evt.EVT_DIMSE_RECV, self._on_whole_message),
            (evt.EVT_C_STORE, self._on_store),
        ]
        try:
            server = entity.start_server((own.host, own.port), block=False, evt_handlers=handlers)
        except (OSError, OverflowError) as error:
            raise SettingError(
                f"cannot listen on {own.host}, port {own.port} ({error}); pass another `host=` or `port=`"
            ) from error
        assert server is not None
        try:
            yield Address(own.title, own.host, server.server_address[1])
        finally:
            server.shutdown()
            entity.shutdown()  # a store that is cut short is not acknowledged, and so is sent again

    def _on_request(self, event: evt.Event) -> None:
        event.assoc.acceptor.supported_contexts = choose_contexts(event.assoc.requestor.requested_contexts)

    def _on_rejection(self, event: evt.Event) -> None:
        caller = event.assoc.requestor
        reason = getattr(event.assoc.acceptor.primitive, "reason_str", "").lower()
        self._refusals.note(f"refused {caller.ae_title} at {caller.address}: {reason}")

    def _on_data(self, event: evt.Event) -> None:
        """pynetdicom gathers a message in memory, however long it grows."""
        before = self._message_bytes.get(event.assoc, 0)
        self._message_bytes[event.assoc] = before + len(event.data)
        if before <= MAX_BYTES < before + len(event.data):
            sender = event.assoc.requestor.ae_title
            self._refusals.note(f"cut off {sender}: an object is over the limit of {MAX_BYTES >> 20} MiB")
            event.assoc.abort(block=False)

    def _on_whole_message(self, event: evt.Event) -> None:
        self._message_bytes.pop(event.assoc, None)

    def _on_store(self, event: evt.Event) -> int | Dataset:
        """What needs no answer is accepted and dropped, since a refusal fails the sender's whole job."""
        if not is_image_class(event.context.abstract_syntax):
            return SUCCESS
        content = event.encoded_dataset()
        try:
            origin = read_origin(content)
            if origin and self._spool.add_image(origin.key, content, self._result_key(origin)):
                self._no_room.over("images are accepted again")
        except ImageError as error:
            self._refusals.note(f"refused an image from {event.assoc.requestor.ae_title}: {error}")
            return _failure(NOT_OF_ITS_CLASS if error.cause == "bad_image" else CANNOT_UNDERSTAND, str(error))
        except OutputError as error:
            self._no_room.note(f"{error}; images are refused until there is room")
            return _failure(OUT_OF_RESOURCES, "no room for the image; send it again later")
        return SUCCESS


def choose_contexts(offers: Iterable[PresentationContext]) -> list[PresentationContext]:
    """For each SOP class on offer, its transfer syntaxes in the order in which to accept them.

    A sender lists first the syntax that it holds the image in, and often cannot convert. So its order
    counts, except that a syntax which cannot be decoded comes last. That one leads to a report of the error.
    """
    ranked: defaultdict[UID, list[tuple[bool, int, bool, UID]]] = defaultdict(list)
    for offer in offers:
        if offer.abstract_syntax is None or offer.abstract_syntax not in _SOP_CLASSES:
            continue
        for place, syntax in enumerate(offer.transfer_syntax):
            if syntax in _SYNTAXES:
                rank = (syntax not in READABLE_SYNTAXES, place, syntax in UncompressedTransferSyntaxes)
                ranked[offer.abstract_syntax].append((*rank, syntax))
    return [
        build_context(sop_class, [syntax for *_, syntax in sorted(syntaxes)])
        for sop_class, syntaxes in ranked.items()
    ]


def _failure(code: int, comment: str) -> Dataset:
    status = Dataset()
    status.Status = code
    status.ErrorComment = comment[:64]
    return status
