"""A light load client for serve.py and serve_soak.py, and the servers that they start on 127.0.0.1."""

import asyncio
import http.client
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

import psutil

HOST = "127.0.0.1"
PATIENCE = 120  # seconds

Answered = Callable[[int, int, bytes, float], None]  # the request's number, HTTP status, body and seconds


def request(body: bytes, content_type: str = "application/octet-stream") -> bytes:
    head = f"POST /predict HTTP/1.1\r\nHost: {HOST}\r\nContent-Type: {content_type}\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


def form_request(image: bytes) -> bytes:
    boundary = "d3c1f0a9b87e4c52a6d3c1f0a9b87e4c"
    start = f'--{boundary}\r\nContent-Disposition: form-data; name="file"; filename="image"\r\n\r\n'
    end = f"\r\n--{boundary}--\r\n"
    return request(start.encode() + image + end.encode(), f"multipart/form-data; boundary={boundary}")


def load(port: int, requests: Sequence[bytes], count: int, clients: int, answered: Answered) -> float:
    """Send `count` of `requests` in turn, each client waiting for its answer. Returns the seconds taken."""
    numbers = iter(range(count))

    async def read_answer(reader: asyncio.StreamReader) -> tuple[int, bytes]:
        head = (await reader.readuntil(b"\r\n\r\n")).lower()
        length = int(head.partition(b"content-length:")[2].partition(b"\r\n")[0])
        return int(head[9:12]), await reader.readexactly(length)

    async def client() -> None:
        reader, writer = await asyncio.open_connection(HOST, port)
        for number in numbers:
            give_up = asyncio.get_running_loop().call_later(PATIENCE, writer.transport.abort)
            start = time.perf_counter()
            writer.write(requests[number % len(requests)])
            code, body = await read_answer(reader)
            answered(number, code, body, time.perf_counter() - start)
            give_up.cancel()
        writer.close()

    async def all_clients() -> None:
        await asyncio.gather(*(client() for _ in range(clients)))

    start = time.perf_counter()
    asyncio.run(all_clients())
    return time.perf_counter() - start


def serve_command(model: str, *options: str) -> list[str]:
    return [
        sys.executable,
        "-m",
        "cel_edge",
        "serve",
        model,
        *options,
        "--device",
        "cpu",
        "--host",
        HOST,
        "--port",
    ]


@contextmanager
def server(command: Sequence[str], health: str) -> Iterator[tuple[int, psutil.Process]]:
    """Run `command` with a free port as its last word, until the block ends. Gives its port and process."""
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    quiet = {"ORT_DISABLE_TELEMETRY": "1", "OTEL_SDK_DISABLED": "true"}
    process = psutil.Popen([*command, str(port)], env={**os.environ, **quiet}, stdout=subprocess.DEVNULL)
    try:
        _wait_until_ready(process, port, health)
        yield port, process
    finally:
        started = family(process)
        process.terminate()
        for survivor in psutil.wait_procs(started, timeout=5)[1]:
            survivor.kill()


def family(process: psutil.Process) -> list[psutil.Process]:
    return [process, *process.children(recursive=True)]


def _wait_until_ready(process: psutil.Popen, port: int, health: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline and process.poll() is None:
        with suppress(OSError):
            connection = http.client.HTTPConnection(HOST, port, timeout=PATIENCE)
            connection.request("GET", health, headers={"Connection": "close"})
            if connection.getresponse().status == 200:
                return
        time.sleep(0.2)
    raise SystemExit(f"{process.args} did not become ready")
