"""`cel-edge serve` as a process, and the C++ client."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from handmade import write_findings, write_handmade
from http_clients import PATIENCE, TOKEN, answer_on, connect, head, is_cut_off, png, wait_until

from cel_edge import Classifier
from cel_edge.errors import DeviceError

pytest.importorskip("uvicorn", reason="needs the serve extra")

IMAGE = png(255, 0)


@pytest.fixture
def process(tmp_path):
    """The command, with its `port`, and a function `said` that gives all that it has printed."""
    model = write_handmade(tmp_path / "ears", intended_use="Children's eardrums.")
    log = tmp_path / "log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", "cel_edge", "serve", model, "--port", "0", "--device", "cpu"],
            env={**os.environ, "CEL_EDGE_TOKEN": TOKEN},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    process.said = lambda: log.read_text("utf-8")
    try:
        wait_until(lambda: re.search(r"Serving.*\n", process.said()) or process.poll() is not None)
        listening = re.search(r"Serving ears \(\w{12}\) at http://127\.0\.0\.1:(\d+)\n", process.said())
        assert listening, process.said()
        process.port = int(listening[1])
        yield process
    finally:
        process.kill()
        process.wait(PATIENCE)


def test_the_command_answers_and_logs_nothing_that_a_client_sent(process):
    token = f"Authorization: Bearer {TOKEN}"
    form = b'--e\r\nContent-Disposition: form-data; name="f"; filename="Smith"\r\n'
    form += b"Content-Transfer-Encoding: Smith\r\n\r\nSmith\r\n--e--\r\n"
    requests = [
        (200, head(len(IMAGE), token) + IMAGE),
        (401, head(len(IMAGE)) + IMAGE),
        (415, head(len(form), token, "Content-Type: multipart/form-data; boundary=e") + form),
        (404, head(0, token).replace(b"/predict", b"/Smith.dcm")),
    ]
    with connect(process.port) as connection:
        for code, request in requests:
            connection.sendall(request)
            assert answer_on(connection)[0] == code
        connection.sendall(b"Smith\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 400"
    lines = [line for line in process.said().splitlines() if line.strip()]
    assert lines[-2] == "Intended use: Children's eardrums."
    assert lines[-1].startswith("Serving")


@pytest.mark.posix
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_finishes_what_was_accepted(process, stop):
    with connect(process.port) as idle, connect(process.port) as uploading:
        uploading.sendall(head(len(IMAGE), f"Authorization: Bearer {TOKEN}", "Expect: 100-continue"))
        assert uploading.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        process.send_signal(stop)
        assert is_cut_off(idle)
        time.sleep(0.2)
        uploading.sendall(IMAGE)
        assert answer_on(uploading)[1]["label"] == "left"
    assert process.wait(PATIENCE) == 0
    assert process.said().endswith("Stopped.\n")


def test_it_does_not_start_on_a_taken_port_or_after_a_failed_self_test(run, handmade, monkeypatch):
    def fail(classifier):
        raise DeviceError("fails its self-test")

    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = run("serve", handmade, "--port", port)
        assert result.exit_code == 2
        assert f"cannot listen on 127.0.0.1, port {port}" in result.stderr
        assert "--port" in result.stderr
        monkeypatch.setattr(Classifier, "self_test", fail)
        result = run("serve", handmade, "--port", port)
        assert (result.exit_code, result.stderr) == (2, "Error: fails its self-test\n")


def test_no_option_takes_the_token_itself(run):
    result = run("serve", "absent", "--token", TOKEN)
    assert result.exit_code == 2
    assert "No such option" in result.stderr


@pytest.mark.posix
@pytest.mark.needs("g++", "curl-config")
def test_the_cpp_client(start, tmp_path):
    if not Path("/usr/include/nlohmann/json.hpp").exists():
        pytest.skip("needs the package nlohmann-json3-dev")
    source = Path(__file__).parents[2] / "examples" / "client.cpp"
    flags = ["-std=c++17", "-Wall", "-Wextra", "-Werror"]
    subprocess.run(
        [shutil.which("g++"), *flags, source, "-o", tmp_path / "client", "-lcurl"], check=True, timeout=300
    )
    (tmp_path / "clear.png").write_bytes(IMAGE)
    (tmp_path / "half.png").write_bytes(png(130, 0))
    (tmp_path / "junk.png").write_bytes(b"junk")

    def client(service, *files):
        command = [tmp_path / "client", service.url, *files]
        environment = {"CEL_EDGE_TOKEN": TOKEN}
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=PATIENCE
        )

    cautious = write_handmade(tmp_path / "cautious", uncertain_below=0.99)
    result = client(start(cautious, token=TOKEN), "clear.png", "junk.png", "half.png")
    assert result.stdout == "clear.png: left\nhalf.png: refer (uncertain)\n"
    assert result.stderr.startswith("junk.png: not an image")
    assert result.returncode == 1
    result = client(start(write_findings(tmp_path / "findings")), "clear.png", "half.png")
    assert result.stdout == "clear.png: left present, right absent\nhalf.png: left refer, right absent\n"
    assert result.returncode == 0
