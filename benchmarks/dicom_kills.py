"""Store images in a DICOM node that is killed again and again, and count what reaches the archive.

    python benchmarks/dicom_kills.py --stores 1000 --kills 5

The sender behaves as a scanner does: it repeats a store until the store is acknowledged. Each kill comes at
a random moment, while images are arriving. The status is 1 unless every image has exactly one report.
"""

import json
import random
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from pathlib import Path

import click
import numpy as np
from pydicom import Dataset, FileMetaDataset, uid
from pynetdicom import AE, evt

from cel_edge.dicom_node.connections import prepare_socket

HOST = "127.0.0.1"
PATIENCE = 120  # seconds without progress


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


def made_image(number: int, side: int) -> Dataset:
    image = Dataset()
    image.file_meta = FileMetaDataset()
    image.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    image.set_pixel_data(
        np.random.default_rng(number).integers(0, 256, (side, side), np.uint8), "MONOCHROME2", 8
    )
    image.SOPClassUID = uid.SecondaryCaptureImageStorage
    image.SOPInstanceUID = f"2.25.3.{number}"
    image.SeriesInstanceUID = f"2.25.2.{number // 10}"
    image.StudyInstanceUID = f"2.25.1.{number // 10}"
    image.PatientID = f"P{number // 10}"
    return image


class Archive:
    """Counts each copy of each report, by the image that it is about."""

    def __init__(self) -> None:
        self.reports: defaultdict[str, set[str]] = defaultdict(set)
        self.copies: Counter[bytes] = Counter()
        self.entity = AE("ARCHIVE")
        self.entity.add_supported_context(uid.ComprehensiveSRStorage)
        handlers = [(evt.EVT_C_STORE, self._on_store), (evt.EVT_CONN_OPEN, prepare_socket)]
        self.port = self.entity.start_server((HOST, 0), block=False, evt_handlers=handlers).server_address[1]

    def _on_store(self, event: evt.Event) -> int:
        series = event.dataset.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence[0]
        self.reports[series.ReferencedSOPSequence[0].ReferencedSOPInstanceUID].add(
            event.dataset.SOPInstanceUID
        )
        self.copies[event.encoded_dataset(include_meta=False)] += 1
        return 0


def start_node(command: list[str], rows: Path) -> subprocess.Popen[bytes]:
    notes = rows.with_name("notes.txt")
    with rows.open("ab") as output, notes.open("wb") as errors:
        node = subprocess.Popen(command, stdout=output, stderr=errors)
    deadline = time.monotonic() + PATIENCE
    while b"Listening" not in notes.read_bytes():
        if node.poll() is not None or time.monotonic() > deadline:
            node.kill()
            raise click.ClickException(f"the node did not start: {notes.read_text(encoding='utf-8')}")
        time.sleep(0.05)
    return node


def send(port: int, first: int, stores: int, side: int, kill_at: int | None, kill: threading.Timer) -> int:
    """Store from image `first` on, until the node dies. Gives the first that was not acknowledged."""
    entity = AE("SCANNER")
    entity.add_requested_context(uid.SecondaryCaptureImageStorage, uid.ExplicitVRLittleEndian)
    association = entity.associate(
        HOST, port, ae_title="CEL_EDGE", evt_handlers=[(evt.EVT_CONN_OPEN, prepare_socket)]
    )
    for number in range(first, stores):
        if kill_at is not None and number >= kill_at and kill.ident is None:
            kill.start()
        try:
            acknowledged = association.send_c_store(made_image(number, side)).get("Status") == 0
        except RuntimeError:  # the association has ended
            acknowledged = False
        if not acknowledged:
            association.abort()
            return number
    association.release()
    return stores


def wait_until_empty(spool: Path, archive: Archive) -> None:
    seen, deadline = -1, 0.0
    while any((spool / "images").iterdir()) or any((spool / "results").iterdir()):
        if archive.copies.total() != seen:
            seen, deadline = archive.copies.total(), time.monotonic() + PATIENCE
        elif time.monotonic() > deadline:
            raise click.ClickException("the spool does not empty")
        time.sleep(0.1)


@click.command(help=__doc__)
@click.option("--model", default="fashion-mnist", show_default=True)
@click.option("--stores", default=1000, show_default=True)
@click.option("--kills", default=5, show_default=True)
@click.option("--side", default=64, show_default=True, help="Of each image, in pixels.")
@click.option("--seed", default=0, show_default=True)
def main(model: str, stores: int, kills: int, side: int, seed: int) -> None:
    chance = random.Random(seed)
    archive, port = Archive(), free_port()
    start = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        spool, rows_file = Path(folder, "spool"), Path(folder, "rows.jsonl")
        command = [sys.executable, "-m", "cel_edge", "dicom-node", model, "--spool", str(spool)]
        command += ["--port", str(port), "--allow", "SCANNER", "--send-to", f"ARCHIVE@{HOST}:{archive.port}"]
        sent = 0
        for run in range(1, kills + 2):
            node = start_node(command, rows_file)
            try:
                kill = threading.Timer(chance.uniform(0, 0.05), node.kill)
                kill_at = run * stores // (kills + 1) if run <= kills else None
                sent = send(port, sent, stores, side, kill_at, kill)
                if kill_at is None:
                    wait_until_empty(spool, archive)
                elif kill.ident is not None:
                    kill.join()
            finally:
                node.kill()
                node.wait()
        rows = [json.loads(line) for line in rows_file.read_text(encoding="utf-8").splitlines()]
    archive.entity.shutdown()

    figures = {
        "acknowledged": sent,
        "kills": kills,
        "images with a report": len(archive.reports),
        "reports": sum(map(len, archive.reports.values())),
        "distinct reports, byte for byte": len(archive.copies),
        "identical copies sent again": archive.copies.total() - len(archive.copies),
        "images with a row": len({row["uid"] for row in rows}),
        "rows": len(rows),
        "error rows": sum(row["status"] == "error" for row in rows),
        "seconds": round(time.monotonic() - start, 1),
    }
    click.echo(json.dumps(figures, indent=2))
    once_each = (
        "acknowledged",
        "images with a report",
        "reports",
        "distinct reports, byte for byte",
        "images with a row",
    )
    sys.exit(0 if all(figures[name] == stores for name in once_each) and not figures["error rows"] else 1)


if __name__ == "__main__":
    main()
