"""cel-edge dicom-node"""

import json
import os
import signal
import threading
import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any

import click

from ..dicom_node.defaults import AE_TITLE, HOST, PORT, SPOOL_SIZE
from ..errors import require
from ..inference.classifier import Classifier
from ..model import read_model
from ..system.gpu import Device
from ..text import counted
from .options import device_options, read_options
from .terminal import TerminalProgress, say, show


def _codes(context: click.Context, parameter: click.Parameter, values: Sequence[str]) -> dict[str, str]:
    codes = {}
    for value in values:
        name, _, code = value.rpartition("=")
        if not name:
            raise click.BadParameter(f"{value!r} is not CLASS=SCHEME:VALUE, such as PNEUMONIA=SCT:233604007")
        if name in codes:
            raise click.BadParameter(f"{name!r} is given two codes")
        codes[name] = code
    return codes


@click.command("dicom-node", short_help="Receive DICOM images, and send a report for each to an archive.")
@click.argument("model")
@click.option("--spool", required=True, metavar="DIR", help="A private folder for work that is not yet done.")
@click.option("--send-to", metavar="AE@HOST:PORT", help="The archive that gets the results.")
@click.option(
    "--allow",
    multiple=True,
    metavar="AE",
    help="An AE title that may send; repeat it for each. Needed unless --host is a loopback address.",
)
@click.option("--host", default=HOST, show_default=True, metavar="ADDRESS", help="The address to listen on.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=PORT,
    show_default=True,
    metavar="N",
    help="The port to listen on; 0 takes any that is free.",
)
@click.option("--ae-title", default=AE_TITLE, show_default=True, metavar="AE", help="This node's AE title.")
@click.option("--heatmaps", is_flag=True, help="Send each ok answer's heatmap too, as a Secondary Capture.")
@click.option(
    "--code",
    "codes",
    multiple=True,
    callback=_codes,
    metavar="CLASS=SCHEME:VALUE",
    help="Report a class or a finding by this code; repeat it for each.",
)
@click.option(
    "--spool-size",
    type=float,
    default=SPOOL_SIZE,
    show_default=True,
    metavar="GB",
    help="Refuse images while the spool holds this much.",
)
@read_options
@device_options
def dicom_node(model: str, device: Device, threads: int | None, **options: Any) -> None:
    """Receive DICOM images, classify each with MODEL, and send a Structured Report for it to an archive.

    MODEL is a model folder or the name of a shipped model. A row for each image goes to standard output,
    as a line of JSON. The node runs until Ctrl-C or SIGTERM, and carries on from its spool when it is
    started again.

    \b
    Example:
      cel-edge dicom-node chest-xray --spool spool --allow PACS --send-to PACS@127.0.0.1:4242
    """
    require("cel-edge dicom-node", "dicom-node", "pynetdicom", "highdicom")
    from ..dicom_node.node import DicomNode

    classifier = Classifier(read_model(model), device=device, threads=threads)
    node = DicomNode(classifier, progress=TerminalProgress(), **options)

    stop = threading.Event()
    _take_over_process(stop)
    counts: Counter[str] = Counter()

    def write_row(row: dict[str, Any]) -> None:
        show(json.dumps(row))
        counts[row["status"]] += 1

    node.run(write_row, stop)
    statuses = "".join(f", {count:,} {status}" for status, count in counts.most_common())
    say(f"Stopped after {counted(counts.total(), 'image')}{statuses}")


def _take_over_process(stop: threading.Event) -> None:
    """The settings that are process-wide, and so are not the library's to make."""
    from pynetdicom import _config

    os.umask(0o077)
    # Both would describe each message, on pynetdicom's own threads, and may quote what a peer sent.
    _config.LOG_HANDLER_LEVEL = "none"
    warnings.filterwarnings("ignore", module="pydicom")
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
