"""The routes of the Open Inference Protocol, under /v2, and a model's rows as its output tensors."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from .desk import Desk, Row
from .replies import Refusal, image_status, json_reply
from .tensors import JSON_LENGTH, Tensor, read_question, tensors_reply

HEALTH = ("/v2/health/live", "/v2/health/ready")


@dataclass(frozen=True)
class _Output:
    """`read` gives a row's values: one, or with `for_each_class` one for each class or finding.

    A tensor has no null, so where a row has no answer its values are "", 0 or false.
    """

    datatype: str
    read: Callable[[Row], list[Any]]
    for_each_class: bool = False


class OpenInference:
    """The model's version is its hash, so a client that names the version gets no other model's answers."""

    def __init__(self, desk: Desk, name: str) -> None:
        self._desk = desk
        self._name = name
        self._version = desk.model.hash
        self._classes = desk.model.manifest.classes
        self._outputs = _outputs(self._classes, desk.model.manifest.findings is not None)

    def routes(self) -> list[Route]:
        routes = [Route("/v2", self.server), Route(HEALTH[0], self.live), Route(HEALTH[1], self.ready)]
        for model in ("/v2/models/{name}", "/v2/models/{name}/versions/{version}"):
            routes.append(Route(model, self.metadata))
            routes.append(Route(f"{model}/ready", self.model_ready))
            routes.append(Route(f"{model}/infer", self.infer, methods=["POST"]))
        return routes

    async def server(self, request: Request) -> Response:
        extensions = ["binary_tensor_data"]
        return json_reply({"name": "cel-edge", "version": version("cel-edge"), "extensions": extensions})

    async def live(self, request: Request) -> Response:
        return json_reply({"live": True})

    async def ready(self, request: Request) -> Response:
        await self._desk.check_ready()
        return json_reply({"ready": True})

    async def model_ready(self, request: Request) -> Response:
        self._check_model(request)
        await self._desk.check_ready()
        return json_reply({"name": self._name, "ready": True})

    async def metadata(self, request: Request) -> Response:
        self._check_model(request)
        outputs = [
            {"name": name, "datatype": output.datatype, "shape": self._shape(output, -1)}
            for name, output in self._outputs.items()
        ]
        return json_reply(
            {
                "name": self._name,
                "versions": [self._version],
                "platform": "cel_edge",
                "inputs": [{"name": "image", "datatype": "BYTES", "shape": [-1]}],
                "outputs": outputs,
            }
        )

    async def infer(self, request: Request) -> Response:
        self._check_model(request)
        return await self._desk.handle(request, partial(self._answer, request.headers.get(JSON_LENGTH)))

    def _answer(self, json_length: str | None, body: bytes) -> Response:
        question = read_question(body, json_length, list(self._outputs))
        rows = [self._desk.row(image, question.heatmap) for image in question.images]
        if all(row["status"] == "error" for row in rows):
            return json_reply(rows[0], image_status(rows[0]["cause"]))
        tensors = []
        for name in question.outputs:
            output = self._outputs[name]
            values = [value for row in rows for value in output.read(row)]
            tensors.append(Tensor(name, output.datatype, self._shape(output, len(rows)), values))
        return tensors_reply(question, self._name, self._version, tensors)

    def _shape(self, output: _Output, images: int) -> list[int]:
        return [images, len(self._classes)] if output.for_each_class else [images]

    def _check_model(self, request: Request) -> None:
        asked = request.path_params
        if asked["name"] != self._name or asked.get("version", self._version) != self._version:
            raise Refusal(404, "not_found", f"the only model here is {self._name}, version {self._version}")


def _outputs(classes: Sequence[str], findings: bool) -> dict[str, _Output]:
    def probabilities(row: Row) -> list[Any]:
        return [row["probabilities"][name] if row["probabilities"] else 0.0 for name in classes]

    def of_findings(field: str, otherwise: object, row: Row) -> list[Any]:
        answers = row.get("findings") or {}
        return [answers.get(name, {}).get(field) or otherwise for name in classes]

    def finding_statuses(row: Row) -> list[Any]:
        return of_findings("status", row["status"], row)

    outputs = {"status": _Output("BYTES", lambda row: [row["status"]])}
    if findings:
        outputs["finding_status"] = _Output("BYTES", finding_statuses, for_each_class=True)
        outputs["present"] = _Output("BOOL", partial(of_findings, "present", False), for_each_class=True)
        outputs["probabilities"] = _Output(
            "FP32", partial(of_findings, "probability", 0.0), for_each_class=True
        )
    else:
        outputs["label"] = _Output("BYTES", lambda row: [row["label"] or ""])
        outputs["confidence"] = _Output("FP32", lambda row: [row["confidence"] or 0.0])
        outputs["probabilities"] = _Output("FP32", probabilities, for_each_class=True)
    outputs["row"] = _Output("BYTES", lambda row: [json.dumps(row)])
    return outputs
