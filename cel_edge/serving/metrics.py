"""The service's figures, for Prometheus. No label holds anything that a client sent."""

from typing import get_args

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Info,
    ProcessCollector,
    generate_latest,
)
from starlette.responses import Response

from ..inference.prediction import Prediction, Status
from ..inference.queue import PredictionQueue

_SECONDS = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30)
_DISTANCES = (0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.25, 1.5, 2, 4)


class Metrics:
    def __init__(self, queue: PredictionQueue) -> None:
        registry = CollectorRegistry()
        self._registry = registry
        self._requests = Counter(
            "cel_edge_requests", "Requests, by their HTTP status.", ["route", "code"], registry=registry
        )
        self._seconds = Histogram(
            "cel_edge_request_seconds",
            "From a request's headers to its answer.",
            ["route"],
            buckets=_SECONDS,
            registry=registry,
        )
        predictions = Counter(
            "cel_edge_predictions", "Images, by the status of their row.", ["status"], registry=registry
        )
        self._statuses = {status: predictions.labels(status) for status in get_args(Status)}
        self._distances = Histogram(
            "cel_edge_distance",
            "Images' distances from the training images. Over 1 is unfamiliar.",
            buckets=_DISTANCES,
            registry=registry,
        )
        drifted = Gauge("cel_edge_drifted", "1 while recent images have drifted.", registry=registry)
        drifted.set_function(lambda: queue.drift.drifted)
        queued = Gauge("cel_edge_queued", "Requests that are waiting or running.", registry=registry)
        queued.set_function(lambda: queue.jobs)
        model = Info("cel_edge_model", "The model's hash, and where it runs.", registry=registry)
        model.info({"model": queue.classifier.model.hash, "provider": queue.classifier.provider})
        ProcessCollector(registry=registry)

    def count_request(self, route: str, code: int, seconds: float) -> None:
        self._requests.labels(route, code).inc()
        self._seconds.labels(route).observe(seconds)

    def count_prediction(self, prediction: Prediction) -> None:
        self._statuses[prediction.status].inc()
        if prediction.distance is not None:
            self._distances.observe(prediction.distance)

    def reply(self) -> Response:
        return Response(generate_latest(self._registry), headers={"Content-Type": CONTENT_TYPE_LATEST})
