"""cel-edge serve"""

import logging
import signal
from typing import Any

import click

from ..errors import require
from ..images import ReadOptions
from ..inference.classifier import Classifier
from ..model.wording import intended_use
from ..serving.settings import TOKEN_VARIABLE, ServeSettings, read_token
from .options import LOADING, cascade_options, device_options, read_options
from .terminal import say

_DEFAULTS = ServeSettings()


@click.command(short_help="Classify images that are sent over HTTP.")
@click.argument("model")
@click.option("--host", default=_DEFAULTS.host, show_default=True, help="The address to listen on.")
@click.option("--port", default=_DEFAULTS.port, show_default=True, help="The port, or 0 for any free one.")
@click.option("--token-file", metavar="FILE", help=f"The clients' token.  [default: ${TOKEN_VARIABLE}]")
@click.option("--tls-cert", metavar="FILE", help="Speak HTTPS, with this PEM certificate.")
@click.option("--tls-key", metavar="FILE", help="The certificate's key, if it is in a file of its own.")
@click.option("--allow-host", metavar="NAME", multiple=True, help="A name that clients call this machine by.")
@click.option(
    "--max-body", metavar="MIB", default=_DEFAULTS.max_body, show_default=True, help="The largest request."
)
@click.option(
    "--queue", metavar="N", default=_DEFAULTS.queue, show_default=True, help="Requests to hold at once."
)
@click.option(
    "--timeout",
    metavar="SECONDS",
    default=_DEFAULTS.timeout,
    show_default=True,
    help="How long a client may take to send a request.",
)
@click.option("--keep-unfamiliar", is_flag=True, help="Answer even for images unlike the training images.")
@cascade_options
@read_options
@device_options
def serve(model: str, token_file: str | None, **options: Any) -> None:
    """Classify images that are sent over HTTP, with MODEL: a model folder or a shipped model's name.

    POST a file to /predict, and the answer is its row in JSON. The page at / does that in a browser. Any
    address but the loopback one needs a token. Ctrl-C or SIGTERM finishes what was accepted, and stops.

    \b
    Example:
      cel-edge serve chest-xray
      curl --data-binary @scan.dcm http://127.0.0.1:8000/predict
    """
    require("serve", "serve", "starlette", "uvicorn", "httptools", "python_multipart", "prometheus_client")
    from ..serving.service import Service

    loading = {name: options.pop(name) for name in LOADING}
    read = ReadOptions(options.pop("bits"), options.pop("crop"))
    settings = ServeSettings(token=read_token(token_file), read=read, **options)
    classifier = Classifier.load(model, **loading)
    service = Service(classifier, settings)
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # it quotes from malformed forms
    # uvicorn raises the signal again once it has finished, which would otherwise kill the process.
    for name in ("SIGINT", "SIGTERM", "SIGBREAK"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda *_: service.stop())

    say(f"Intended use: {intended_use(classifier.model)}")
    if classifier.model.manifest.self_test is None:
        say("This model has no self-test, so nothing has shown that this device runs it rightly.")
    if not settings.loopback and settings.tls_cert is None:
        say("Without `tls_cert=`, images and the token cross the network unencrypted.")
    say(f"Serving {service.name} ({classifier.model.hash}) at {service.url}")
    service.run()
    say("Stopped.")
