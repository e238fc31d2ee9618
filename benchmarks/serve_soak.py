"""Many requests from many clients, a tenth of them bad: every answer is checked, and the memory is watched.

    python benchmarks/serve_soak.py [--model MODEL] [--requests 100000] [--clients 32]

Each good request has a picture whose answer no other picture has, so an answer that went to the wrong client
would show. The exit status is 1 if any answer was wrong.
"""

import argparse
import json
import math
from collections import Counter
from typing import Any

import cv2
import numpy as np
from http_load import form_request, load, request, serve_command, server
from reporting import print_table

from cel_edge import Classifier

DIFFERENT_REQUESTS = 1000
MAX_BODY_MIB = 1
CLOSE = 1e-5  # the sums of one core and of several may differ in their last digits


def bad_requests(png: bytes, jpeg: bytes) -> list[tuple[bytes, int]]:
    """Each with the HTTP status that it must get."""
    return [
        (request(b"not an image at all"), 415),
        (request(b""), 422),
        (request(png[: len(png) // 2]), 422),
        (form_request(jpeg[: len(jpeg) // 2]), 422),
        (request(bytes(128) + b"DICM" + png), 415),  # DICOM with no image in it
        (request(png, "multipart/form-data; boundary=absent"), 400),
        (request(png).replace(b"/predict", b"/predict?heatmap=maybe", 1), 400),
        (request(png).replace(b"/predict", b"/v2/models/absent/infer", 1), 404),
        (request(png).replace(b"Host: 127.0.0.1", b"Host: elsewhere.invalid", 1), 403),
        (request(bytes((MAX_BODY_MIB << 20) + 1)), 413),
    ]


def mark(row: dict[str, Any]) -> tuple[float, float]:
    return row["primary_margin"], row["distance"] or 0.0


def plan(classifier: Classifier) -> list[tuple[bytes, int, tuple[float, float] | None]]:
    """Each request, its HTTP status, and for a good one the figures that mark its answer."""
    rng = np.random.default_rng(0)
    planned = []
    marks: list[tuple[float, float]] = []
    for _ in range(10 * DIFFERENT_REQUESTS):
        picture = cv2.resize(rng.integers(0, 256, (4, 4), np.uint8), (64, 64))
        png, jpeg = (cv2.imencode(suffix, picture)[1].tobytes() for suffix in (".png", ".jpg"))
        number = len(planned)
        if number == DIFFERENT_REQUESTS:
            return planned
        if number % 10 == 9:
            planned.append((*bad_requests(png, jpeg)[number // 10 % 10], None))
            continue
        image = jpeg if number % 2 else png
        own = mark(classifier.predict(image).as_dict())
        if all(math.dist(own, other) > 2 * CLOSE for other in marks):
            marks.append(own)
            planned.append((form_request(image) if number % 3 == 0 else request(image), 200, own))
    raise SystemExit("this model gives too few different answers")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default="fashion-mnist")
    parser.add_argument("--requests", type=int, default=100_000)
    parser.add_argument("--clients", type=int, default=32)
    options = parser.parse_args()
    planned = plan(Classifier.load(options.model, device="cpu"))
    codes: Counter[int] = Counter()
    wrong = []
    memory = []

    def check(number: int, code: int, body: bytes, seconds: float) -> None:
        _, right_code, right_mark = planned[number % len(planned)]
        codes[code] += 1
        if code != right_code or (right_mark and math.dist(mark(json.loads(body)), right_mark) > CLOSE):
            wrong.append(f"request {number} got {code}, {body!r}")
        if codes.total() % max(1, options.requests // 10) == 0:
            memory.append([f"{codes.total():,}", f"{process.memory_info().rss / 2**20:.1f}"])

    command = serve_command(options.model, "--max-body", str(MAX_BODY_MIB))
    with server(command, "/v2/health/ready") as (port, process):
        load(port, [sent for sent, _, _ in planned], options.requests, options.clients, check)
        cpu = sum(process.cpu_times()[:2])
    print_table(["HTTP status", "Answers"], sorted(codes.items()))
    print_table(["Answered", "Resident MiB"], memory, texts=0)
    print(f"{len(wrong)} wrong answers; the service used {cpu:.0f} s of CPU", *wrong[:5], sep="\n")
    raise SystemExit(1 if wrong else 0)


if __name__ == "__main__":
    main()
