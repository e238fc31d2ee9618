"""The service's routes, as an ASGI application."""

from functools import partial
from importlib.resources import files
from typing import NoReturn

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ..inference.queue import PredictionQueue
from ..model.wording import describe_promise, intended_use
from . import forms
from .access import Access
from .desk import Desk
from .exchange import Exchanges
from .metrics import Metrics
from .open_inference import HEALTH, OpenInference
from .replies import Refusal, image_status, json_reply
from .settings import ServeSettings

# The only files that are ever sent. They are the same for every model, and so need no token.
_FILES = {
    "/": ("page.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
    "/openapi.json": ("openapi.json", "application/json"),
}


def make_app(queue: PredictionQueue, settings: ServeSettings, name: str) -> Starlette:
    """Runs the model's self-test, and raises DeviceError if that fails."""
    figures = Metrics(queue)
    desk = Desk(queue, settings, figures)
    manifest = desk.model.manifest

    async def predict(request: Request) -> Response:
        heatmap = forms.asks_for_heatmap(request.query_params.multi_items())
        content_type = request.headers.get("content-type", "")
        return await desk.handle(request, partial(_predict, desk, content_type, heatmap))

    async def model(request: Request) -> Response:
        return json_reply(
            {
                "name": name,
                "model": desk.model.hash,
                "classes": manifest.classes,
                "findings": manifest.findings is not None,
                "heatmaps": bool(manifest.heatmaps),
                "intended_use": intended_use(desk.model),
                "promise": describe_promise(desk.model),
                "drift": queue.drift.message if queue.drift.drifted else None,
                "max_body_bytes": settings.max_body_bytes,
            }
        )

    async def metrics(request: Request) -> Response:
        return figures.reply()

    routes = [
        Route("/predict", predict, methods=["POST"]),
        Route("/model", model),
        Route("/metrics", metrics),
        *OpenInference(desk, name).routes(),
        *(_file_route(path, file, media_type) for path, (file, media_type) in _FILES.items()),
    ]
    access = Access(settings, public={*_FILES, *HEALTH})
    return Starlette(
        routes=routes,
        middleware=[Middleware(Exchanges, access=access, metrics=figures)],
        exception_handlers={HTTPException: _refuse_route},
    )


def _predict(desk: Desk, content_type: str, heatmap: bool, body: bytes) -> Response:
    image, heatmap_in_form = forms.unpack(content_type, body)
    row = desk.row(image, heatmap or heatmap_in_form)
    return json_reply(row, image_status(row["cause"]) if row["status"] == "error" else 200)


def _file_route(path: str, file: str, media_type: str) -> Route:
    content = files(__package__).joinpath(file).read_bytes()

    async def page(request: Request) -> Response:
        return Response(content, media_type=media_type)

    return Route(path, page)


async def _refuse_route(request: Request, error: Exception) -> NoReturn:
    assert isinstance(error, HTTPException)
    cause = "not_found" if error.status_code == 404 else "bad_request"
    message = f"{error.detail}: POST an image to /predict, or see /openapi.json for the other routes"
    raise Refusal(error.status_code, cause, message, error.headers)
