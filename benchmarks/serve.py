"""Requests a second of `cel-edge serve`, LitServe and FastAPI scripts, and what HTTP adds to one request.

    python benchmarks/serve.py FOLDER --peers PYTHON

FOLDER holds full-size images. PYTHON is that of an environment with the packages in serve_peers.txt. The
servers take turns in each round, and share the machine with the one load client.
"""

import argparse
import statistics
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import cv2
import psutil
from http_load import family, form_request, load, request, serve_command, server
from reporting import print_table

from cel_edge import Classifier, find_images

READY = "/v2/health/ready"


def expect_success(number: int, code: int, body: bytes, seconds: float) -> None:
    if code != 200:
        raise SystemExit(f"request {number} got {code}: {body!r}")


def cpu_seconds(process: psutil.Process) -> float:
    return sum(sum(member.cpu_times()[:2]) for member in family(process))


def compare(classifier: Classifier, images: Sequence[bytes], options: argparse.Namespace) -> None:
    folder = str(classifier.model.folder)
    bodies = [request(image) for image in images]
    forms = [form_request(image) for image in images]
    peer = [options.peers, str(Path(__file__).with_name("serve_peers.py"))]
    with ExitStack() as stack:
        ours = stack.enter_context(server(serve_command(folder), READY))
        plain = stack.enter_context(server([*peer, "plain", folder], "/health"))
        tuned = stack.enter_context(server([*peer, "tuned", folder], "/health"))
        litserve = stack.enter_context(server([*peer, "litserve", folder], "/health"))
        contenders = {
            "cel-edge serve": (*ours, bodies),
            "cel-edge serve, form upload": (*ours, forms),
            "Plain FastAPI script, primary alone": (*plain, forms),
            "Tuned FastAPI script, primary alone": (*tuned, bodies),
            "LitServe, primary alone": (*litserve, forms),
        }
        if not classifier.model.manifest.stack:
            # Like for like with the peers: no image is passed on to the complements.
            alone = stack.enter_context(server(serve_command(folder, "--alpha", "0"), READY))
            contenders["cel-edge serve --alpha 0, primary alone"] = (*alone, bodies)
        rates: dict[str, list[float]] = {name: [] for name in contenders}
        cpu = dict.fromkeys(contenders, 0.0)
        for port, _, requests in contenders.values():
            load(port, requests, 2 * options.clients, options.clients, expect_success)
        for _ in range(options.rounds):
            for name, (port, process, requests) in contenders.items():
                before = cpu_seconds(process)
                seconds = load(port, requests, options.requests, options.clients, expect_success)
                cpu[name] += cpu_seconds(process) - before
                rates[name].append(options.requests / seconds)
        rows = [
            [
                name,
                f"{statistics.median(rates[name]):.0f}",
                f"{min(rates[name]):.0f}–{max(rates[name]):.0f}",
                f"{1000 * cpu[name] / (options.rounds * options.requests):.2f}",
                sum(member.memory_info().rss for member in family(process)) >> 20,
            ]
            for name, (_, process, _) in contenders.items()
        ]
    print_table(["Server", "Requests/s", "Range", "CPU ms a request", "Resident MiB"], rows)


def added_latency(classifier: Classifier, images: Sequence[bytes], rounds: int) -> None:
    """Each image's median time through the service, less its median time in `Classifier.predict`."""
    requests = [request(image) for image in images]
    direct: list[list[float]] = [[] for _ in images]
    served: list[list[float]] = [[] for _ in images]

    def record(number: int, code: int, body: bytes, seconds: float) -> None:
        expect_success(number, code, body, seconds)
        served[number].append(1000 * seconds)

    with server(serve_command(str(classifier.model.folder)), READY) as (port, _):
        for _ in range(rounds):
            for times, image in zip(direct, images, strict=True):
                start = time.perf_counter()
                classifier.predict(image)
                times.append(1000 * (time.perf_counter() - start))
            load(port, requests, len(requests), 1, record)
    in_process = [statistics.median(times) for times in direct]
    over_http = [statistics.median(times) for times in served]
    added = [slower - faster for slower, faster in zip(over_http, in_process, strict=True)]
    medians = [f"{statistics.median(times):.2f}" for times in (in_process, over_http, added)]
    print_table(["Classifier.predict, ms", "POST /predict, ms", "Added, ms"], [medians], texts=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder")
    parser.add_argument("--peers", metavar="PYTHON", help="without it, only the added time is measured")
    parser.add_argument("--model", default="chest-xray")
    parser.add_argument("--requests", type=int, default=512, help="for each server in each round")
    parser.add_argument("--clients", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    cv2.setNumThreads(0)  # as the command does
    paths = list(find_images([options.folder]))
    step = max(1, len(paths) // options.requests)
    images = [Path(path).read_bytes() for path in paths[::step]]
    classifier = Classifier.load(options.model, device="cpu")
    if options.peers:
        compare(classifier, images, options)
    added_latency(classifier, images, options.rounds)


if __name__ == "__main__":
    main()
