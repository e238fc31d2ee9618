"""From a request to rows: both protocols put their work in the queue here."""

import asyncio
import base64
import logging
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from ..errors import DeviceError, ImageError, ModelError
from ..inference.heatmaps import Heatmap
from ..inference.queue import PredictionQueue, QueueClosedError, QueueFullError
from ..results.overlays import jpeg_of, overlay_of
from .metrics import Metrics
from .replies import Refusal, bad_request, busy, image_status
from .settings import ServeSettings
from .uploads import Uploads

Row = dict[str, Any]
Result = TypeVar("Result")

_OVERLAY_SIZE = 512  # a larger picture is reduced by 2, 4 or 8, while both sides stay this long


class Desk:
    """Raises DeviceError when it is made, unless the model passes its self-test."""

    def __init__(self, queue: PredictionQueue, settings: ServeSettings, metrics: Metrics) -> None:
        self.model = queue.classifier.model
        self._queue = queue
        self._settings = settings
        self._metrics = metrics
        self._uploads = Uploads(settings.max_body_bytes, queue.most_bytes)
        self._tested = False
        self._self_test()

    async def handle(self, request: Request, work: Callable[[bytes], Response]) -> Response:
        """Receive the body, and have a worker turn it into the answer, so that no file holds up the rest."""
        if not self._queue.has_room(self._uploads.declared_size(request)):
            raise busy()
        body = await self._uploads.receive(request)
        job = self._submit(partial(work, body), len(body))
        answered = asyncio.wrap_future(job)
        # After the body, the only message that can arrive is that the client has left.
        client_left: asyncio.Future[Any] = asyncio.ensure_future(request.receive())
        try:
            await asyncio.wait([answered, client_left], return_when=asyncio.FIRST_COMPLETED)
            if not answered.done():
                raise ClientDisconnect
            reply = answered.result()
        finally:
            client_left.cancel()
            answered.cancel()  # a job that has not begun gives up its place
        reply.headers["Cel-Edge-Drifted"] = "true" if self._queue.drift.drifted else "false"
        return reply

    async def check_ready(self) -> None:
        """Raise a Refusal if the model has failed, and fails its self-test now."""
        if not self._tested:
            await asyncio.wrap_future(self._submit(lambda: None, 0))

    def row(self, image: bytes, heatmap: bool) -> Row:
        """For a worker: the row that `predict` writes, with each heatmap as a data URL.

        The row of an unreadable image also has its `cause`.
        """
        if heatmap and not self.model.manifest.heatmaps:
            raise bad_request("this model has no heatmaps")
        read = self._settings.read
        prediction = self._queue.answer(image, bits=read.bits, crop=read.crop, heatmap=heatmap)
        self._metrics.count_prediction(prediction)
        row = prediction.as_dict()
        if prediction.cause is not None:
            row["cause"] = prediction.cause
        if heatmap:
            row["heatmap"] = self._data_url(image, prediction.frame, prediction.heatmap)
            for name, finding in (prediction.findings or {}).items():
                row["findings"][name]["heatmap"] = self._data_url(image, finding.frame, finding.heatmap)
        return row

    def _data_url(self, image: bytes, frame: int | None, heatmap: Heatmap | None) -> str | None:
        if heatmap is None:
            return None
        read = self.model.read_options(self._settings.read.bits, self._settings.read.crop)
        try:
            picture = overlay_of(image, heatmap, read, frame=frame, size=_OVERLAY_SIZE)
        except ImageError as error:  # it is decoded again, larger, which may take more memory than there is
            raise Refusal(image_status(error.cause), error.cause, str(error)) from None
        return "data:image/jpeg;base64," + base64.b64encode(jpeg_of(picture)).decode()

    def _submit(self, work: Callable[[], Result], size: int) -> Future[Result]:
        try:
            return self._queue.call(partial(self._run, work), size=size)
        except QueueFullError:
            raise busy() from None
        except QueueClosedError as error:
            raise Refusal(503, "stopping", str(error)) from None

    def _run(self, work: Callable[[], Result]) -> Result:
        """Once the model or its device has failed, nothing is answered until the self-test passes again."""
        try:
            if not self._tested:
                self._self_test()
            return work()
        except (ModelError, DeviceError) as error:
            if self._tested:
                logging.getLogger("cel_edge").error("%s", error)
            self._tested = False
            raise Refusal(503, error.cause, "the model cannot run; the service's log says why") from None

    def _self_test(self) -> None:
        if self.model.manifest.self_test is not None:
            self._queue.classifier.self_test()
        self._tested = True
