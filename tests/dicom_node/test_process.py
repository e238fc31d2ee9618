"""The command as a process of its own: signals, crashes and a disk that takes nothing."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from dicom_peers import PATIENCE, Process, eventually, files_in, free_port, groups, image, store

ROOT = Path(__file__).parents[2]

# Stands for a codec that takes the process down with it.
WITH_A_CRASH = """
import os
from cel_edge.cli import main
from cel_edge.inference.queue import PredictionQueue

answer = PredictionQueue.answer
PredictionQueue.answer = lambda self, path, **options: (
    os._exit(70) if b"POISON" in path.read_bytes() else answer(self, path, **options)
)
main()
"""


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def words(handmade, spool, archive, port):
    return ["dicom-node", handmade, "--spool", spool, "--port", port, "--send-to", archive.address]


def test_stores_with_kills_give_one_report_each(handmade):
    command = [sys.executable, ROOT / "benchmarks" / "dicom_kills.py", "--stores=30", "--kills=2"]
    done = subprocess.run([*command, "--model", handmade], capture_output=True, timeout=5 * PATIENCE)
    assert done.returncode == 0, done
    figures = json.loads(done.stdout)
    assert figures["acknowledged"] == figures["reports"] == figures["images with a row"] == 30


def test_an_image_that_crashes_the_node_does_so_three_times_and_is_then_reported(words, port, archive, spool):
    poison = image(1, ImageComments="POISON")
    command = [sys.executable, "-c", WITH_A_CRASH, *words]
    with Process(*command) as node:
        node.listening()
        store(port, poison)
        assert node.wait() == 70
    for _ in range(2):
        with Process(*command) as node:
            assert node.wait() == 70
        assert not node.said("Listening")
    with Process(*command) as node:
        node.listening()
        (report,) = archive.wait_for(1)
        eventually(lambda: not files_in(spool))
        assert store(port, poison, image(2)) == [0, 0]
        archive.wait_for(2)
        eventually(lambda: not files_in(spool))
    assert "the node stopped 3 times" in groups(report)[0]["Comment"]
    assert [json.loads(row)["status"] for row in node.rows] == ["error", "ok"]


@pytest.mark.skipif(sys.platform != "linux", reason="limits a running process, which only Linux can")
def test_a_disk_that_takes_nothing_refuses_stores_and_sigterm_ends_the_node_well(words, port, archive, spool):
    import resource

    with Process(sys.executable, "-m", "cel_edge", *words, "--code", "left=SCT:7771000") as node:
        node.listening()
        pid, unlimited = node.process.pid, resource.RLIM_INFINITY
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, unlimited))
        assert store(port, image(1)) == [0xA700]
        assert not list(spool.glob("*/*"))

        resource.prlimit(pid, resource.RLIMIT_FSIZE, (2500, unlimited))  # room for an image, but no report
        assert store(port, image(1)) == [0]
        eventually(lambda: node.said("images wait in the spool"))
        assert [path.stat().st_mode & 0o777 for path in files_in(spool)] == [0o600]

        resource.prlimit(pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
        (report,) = archive.wait_for(1)
        node.process.terminate()
        assert node.wait() == 0
    assert "7771000" in str(report)
    assert [json.loads(row)["report"] for row in node.rows] == [report.SOPInstanceUID]
    assert node.notes[-1] == "Stopped after 1 image, 1 ok\n"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--host", "0.0.0.0"], "pass --allow"),
        (["--code", "SCT:1"], "CLASS=SCHEME:VALUE"),
        (["--code", "left=SCT:1", "--code", "left=SCT:2"], "two codes"),
        (["--heatmaps"], "has no heatmaps"),
    ],
)
def test_mistakes_are_named_by_their_flags(run, words, tmp_path, options, message):
    # A spool that cannot be made, so that the node never listens, even if the check should fail.
    (tmp_path / "file").touch()
    result = run(*words, "--spool", tmp_path / "file", *options)
    assert result.exit_code == 2
    assert message in result.stderr
