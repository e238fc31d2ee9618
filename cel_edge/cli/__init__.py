"""The `cel-edge` command. Each subcommand parses, calls the library and prints."""

import gc
import io
import logging
import os
import pkgutil
import sys
from typing import Any

import click
import cv2

from ..errors import CelEdgeError
from .terminal import INTERRUPTED, NOTHING_DONE, READER_LEFT, Notes, say

# Loaded by name, so that a run imports only its own command, and the runtime never imports training.
_COMMANDS = {
    "predict": "cel_edge.cli.predict:predict",
    "stream": "cel_edge.cli.stream:stream",
    "serve": "cel_edge.cli.serve:serve",
    "dicom-node": "cel_edge.cli.dicom_node:dicom_node",
    "inspect": "cel_edge.cli.inspect:inspect",
    "evaluate": "cel_edge.cli.evaluate:evaluate",
    "benchmark": "cel_edge.cli.benchmark:benchmark",
    "train": "cel_edge.training.cli:train",
    "tune": "cel_edge.cli.tune:tune",
    "quantize": "cel_edge.cli.quantize:quantize",
    "import": "cel_edge.cli.import_:import_",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return pkgutil.resolve_name(_COMMANDS[cmd_name]) if cmd_name in _COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """As click does it, except that a long summary wraps and is never cut off."""
        commands = {name: pkgutil.resolve_name(place) for name, place in _COMMANDS.items()}
        with formatter.section("Commands"):
            formatter.write_dl(
                [(name, each.get_short_help_str(sys.maxsize)) for name, each in commands.items()]
            )

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except CelEdgeError as error:
            say(f"Error: {error}")
            ctx.exit(NOTHING_DONE)
        except KeyboardInterrupt:
            say("Interrupted. `train` and `predict -o` carry on with --resume.")
            ctx.exit(INTERRUPTED)
        except BrokenPipeError:
            ctx.exit(READER_LEFT)


_EPILOG = """\b
Try it, in a clone:
  cel-edge predict fashion-mnist samples
  cel-edge predict --help

\b
Terms:
  MODEL       A model's folder, or chest-xray, otoscope or fashion-mnist.
  DATA        Labelled images: a folder for each class, or a sheet of labels.
  primary     The small network that sees every image.
  complement  A network that is asked only when the primary is unsure.
  margin      The highest probability less the second highest.
  alpha       The margin from which the primary answers alone (an early exit).

\b
Each result has a status. Act only on the first:
  ok          The answer is as reliable as the model promises; see `inspect`.
  uncertain   There is an answer, but a person should look.
  unfamiliar  The image is unlike those that the model learnt from: no answer.
  error       The file could not be read, and the row says why.

\b
Results go to standard output, and messages to standard error.
The exit status is 0 if all was done, 1 if only a part was, and 2 if nothing was.
"""


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog=_EPILOG,
)
@click.version_option(package_name="cel-edge")
def cli() -> None:
    """Train an image classifier, a Complementary Ensemble, and run it on this device."""


def main() -> None:
    """The program owns its process, so here, and never in the library, it sets what is process-wide."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(
                encoding=stream.encoding if stream.isatty() else "utf-8", errors="backslashreplace"
            )
    logging.getLogger("cel_edge").addHandler(Notes())
    cv2.setNumThreads(0)  # the workers already fill the cores
    gc.freeze()  # what the imports made lives as long as the process, so the collector need not visit it
    try:
        cli(prog_name="cel-edge")
    finally:
        gc.freeze()  # nor the rest, as Python exits; every output has been closed by now
        try:
            sys.stdout.flush()
        except OSError:  # already reported; without this Python would try again as it exits, and complain
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
