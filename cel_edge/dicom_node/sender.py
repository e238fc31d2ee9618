"""Deliver the spool's results to the archive. A result is deleted only once the archive has taken it."""

import threading
import time
from dataclasses import dataclass
from pathlib import Path

from pydicom import dcmread
from pydicom.uid import (
    ComprehensiveSRStorage,
    ExplicitVRLittleEndian,
    ImplicitVRLittleEndian,
    SecondaryCaptureImageStorage,
)
from pynetdicom import evt
from pynetdicom.association import Association
from pynetdicom.status import code_to_category

from ..images.privacy import quietly
from ..progress import Progress
from .addresses import Address
from .connections import application_entity, prepare_socket
from .spool import Spool
from .trouble import Trouble

# In seconds. A wait starts at the first value, and doubles with each failure up to its limit.
_FIRST_WAIT = 0.5
_LONGEST_WAIT_FOR_ARCHIVE = 10.0
_LONGEST_WAIT_FOR_RESULT = 300.0
_LINGER = 0.5  # an association stays open for this long, in case another result follows

_ALREADY_THERE = 0x0111  # some archives answer so to a result that they took just before a crash


@dataclass(frozen=True)
class _Retry:
    wait: float
    at: float  # by the monotonic clock


class Sender:
    def __init__(self, spool: Spool, own_title: str, archive: Address, progress: Progress) -> None:
        self._spool = spool
        self._archive = archive
        self._entity = application_entity(own_title)
        for sop_class in (ComprehensiveSRStorage, SecondaryCaptureImageStorage):
            self._entity.add_requested_context(sop_class, [ExplicitVRLittleEndian, ImplicitVRLittleEndian])
        self._outage = Trouble(progress)
        self._refusals = Trouble(progress)
        # Each refused result has a wait of its own, so that it holds up no other.
        self._retries: dict[Path, _Retry] = {}

    def run(self, stop: threading.Event) -> None:
        """Deliver results as they come, until `stop` is set."""
        wait = _FIRST_WAIT
        while not stop.is_set():
            if not self._due():
                self._spool.wait_for_new_results(_LINGER)
            elif association := self._connect():
                wait = _FIRST_WAIT
                try:
                    self._deliver_all(association, stop)
                finally:
                    association.release()
            else:
                stop.wait(wait)
                wait = min(2 * wait, _LONGEST_WAIT_FOR_ARCHIVE)

    def _due(self) -> list[Path]:
        now = time.monotonic()
        results = self._spool.results()
        return [path for path in results if path not in self._retries or self._retries[path].at <= now]

    def _connect(self) -> Association | None:
        archive = self._archive
        try:
            association = self._entity.associate(
                archive.host,
                archive.port,
                ae_title=archive.title,
                evt_handlers=[(evt.EVT_CONN_OPEN, prepare_socket)],
            )
        except (OSError, UnicodeError) as error:  # the host's name could not be looked up
            problem = f"cannot be reached ({error})"
        else:
            if association.is_established:
                self._outage.over(f"{archive} answers again")
                return association
            problem = "does not answer"
            if association.is_rejected:
                problem = f"refuses {self._entity.ae_title}; check the AE titles that it knows"
            elif association.rejected_contexts:
                problem = "takes no Comprehensive SR"
        self._outage.note(f"{archive} {problem}; results wait in the spool, and are tried again")
        return None

    def _deliver_all(self, association: Association, stop: threading.Event) -> None:
        while True:
            for path in self._due():
                if stop.is_set() or not association.is_established:
                    return
                if problem := _store(association, path):
                    self._put_off(path, problem)
                else:
                    self._spool.remove_result(path)
                    if self._retries.pop(path, None) and not self._retries:
                        self._refusals.over(f"{self._archive} has now taken the results that it had not")
            if not self._spool.wait_for_new_results(_LINGER):
                return

    def _put_off(self, path: Path, problem: str) -> None:
        wait = _FIRST_WAIT
        if path in self._retries:
            wait = min(2 * self._retries[path].wait, _LONGEST_WAIT_FOR_RESULT)
        self._retries[path] = _Retry(wait, time.monotonic() + wait)
        self._refusals.note(
            f"{self._archive} did not take a result ({problem}); it waits in the spool, and is tried again"
        )


def _store(association: Association, path: Path) -> str | None:
    """Send one result. Gives the reason if it has to be kept."""
    with quietly():
        try:
            result = dcmread(path)
            if result.SOPClassUID not in [each.abstract_syntax for each in association.accepted_contexts]:
                return f"it takes no {result.SOPClassUID.name}"
            answer = association.send_c_store(result)
        except FileNotFoundError:
            return None  # deleting a result is the way to give it up
        except RuntimeError:
            return "the connection ended"
        except Exception:  # pydicom raises every type on a file that the disk has damaged
            return f"{path} cannot be read"
    if "Status" not in answer:
        return "the connection ended"
    if answer.Status == _ALREADY_THERE or code_to_category(answer.Status) in ("Success", "Warning"):
        return None
    return f"status {answer.Status:04X}"  # not its comment, which may quote a tag
