import json
import logging
import os
import socket
import subprocess
import sys
import time

import cv2
import pytest
from clips import LEFT, RIGHT, write_clip
from handmade import CONTRARY, PRIMARY, chances, graph, halves, write_findings

from cel_edge import Classifier, DeviceError
from cel_edge.model import read_model

distributed = pytest.importorskip("distributed", reason="needs the cluster extra")
cluster = pytest.importorskip("cel_edge.predict_files.cluster")
Cluster = cluster.Cluster


def local_cluster(workers, **options):
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        protocol="tcp://",
        dashboard_address=None,
        # Without a dashboard the scheduler still serves its health pages, by default on a fixed port.
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_dashboard_address=None,
        silence_logs=logging.CRITICAL,
        **options,
    )


@pytest.fixture(scope="module")
def client():
    with local_cluster(2) as workers, distributed.Client(workers, set_as_default=False) as client:
        yield client


@pytest.fixture
def address(client):
    return client.scheduler.address


@pytest.fixture
def scans(tmp_path):
    (tmp_path / "scans").mkdir()
    for index in range(120):
        cv2.imwrite(str(tmp_path / "scans" / f"{index:03}.png"), halves(2 * index, 120))
    return tmp_path / "scans"


def rows(text):
    """A batch's size can move the last digits."""
    return [
        json.loads(line, parse_float=lambda x: pytest.approx(float(x), abs=1e-5))
        for line in text.splitlines()
    ]


def plain(text):
    return [json.loads(line) for line in text.splitlines()]


@pytest.mark.parametrize("options", [[], ["--full"], ["--alpha", 0.1, "--crop", "4,0,20,32"]])
def test_rows_are_those_of_a_local_run(handmade, scans, run, client, address, options):
    (scans / "050-cut.png").write_bytes((scans / "050.png").read_bytes()[:60])
    (scans / "060-empty.png").touch()
    words = ["predict", handmade, scans, scans / "gone.png", "--format", "jsonl", *options]
    local, remote = run(*words), run(*words, "--scheduler", address)
    assert remote.exit_code == local.exit_code == 1
    assert len(plain(remote.stdout)) == 123
    assert plain(remote.stdout) == rows(local.stdout)
    assert "cel-edge" not in str(client.run(lambda dask_worker: list(dask_worker.plugins)))


@pytest.mark.parametrize("findings", [False, True])
@pytest.mark.parametrize(("per", "count"), [([], 6), (["--per", "file"], 3), (["--per", "study"], 2)])
def test_frames_exams_and_uids_are_those_of_a_local_run(
    handmade, tmp_path, run, address, findings, per, count
):
    model = write_findings(tmp_path / "findings") if findings else handmade
    write_clip(tmp_path / "in/a.dcm", [LEFT, RIGHT, LEFT], "1.2.3", SOPInstanceUID="1.2.3.1")
    write_clip(tmp_path / "in/b.dcm", [RIGHT], "1.2.4", SOPInstanceUID="1.2.4.1")
    write_clip(tmp_path / "in/c.dcm", [(0, 250), RIGHT], "1.2.4", SOPInstanceUID="1.2.4.2")
    words = ["predict", model, tmp_path / "in", "--format", "jsonl", "--uid", *per]
    remote = plain(run(*words, "--scheduler", address).stdout)
    assert remote == rows(run(*words).stdout)
    assert (len(remote), remote[0]["uid"]) == (count, "1.2.3.1")


def test_a_worker_with_another_file_at_the_path_changes_nothing(
    handmade, tmp_path, run, client, address, monkeypatch
):
    for folder, picture in (("here", halves(255, 0)), ("there", halves(0, 255))):
        (tmp_path / folder).mkdir()
        cv2.imwrite(str(tmp_path / folder / "scan.png"), picture)
    client.run(os.chdir, tmp_path / "there")
    monkeypatch.chdir(tmp_path / "here")
    (row,) = plain(
        run("predict", "../handmade", "scan.png", "--format", "jsonl", "--scheduler", address).stdout
    )
    assert (row["path"], row["label"]) == ("scan.png", "left")
    assert row["confidence"] == pytest.approx(chances(PRIMARY, 255, 0)[0])


@pytest.mark.parametrize("first_on_cluster", [True, False])
def test_a_run_is_resumed_with_or_without_the_cluster(
    handmade, scans, tmp_path, run, address, first_on_cluster
):
    output, remote = tmp_path / "rows.jsonl", ["--scheduler", address]
    first, second = (remote, []) if first_on_cluster else ([], remote)
    run("predict", handmade, scans, "-o", output, *first)
    whole = output.read_bytes()
    output.write_bytes(whole[: len(whole) // 3])
    assert run("predict", handmade, scans, "-o", output, "--resume", *second).exit_code == 0
    assert plain(output.read_text()) == rows(whole)


@pytest.mark.parametrize(("most_bytes", "most_read"), [(1 << 20, 3 * 2 * 32), (1, 1)])
def test_files_are_read_only_a_little_ahead(handmade, scans, address, monkeypatch, most_bytes, most_read):
    monkeypatch.setattr(cluster, "_AHEAD_BYTES", most_bytes)
    paths = iter([str(scans / "000.png")] * 1000)
    with Cluster(address, Classifier.load(handmade)) as workers:
        next(workers.predict_each(paths))
    assert 1000 - len(list(paths)) <= most_read


def test_a_worker_that_fails_the_self_test_gives_no_row(handmade, scans, address):
    model = read_model(handmade)
    swapped = model.changed(model.manifest, {"primary.onnx": graph(CONTRARY, 8)})
    with Cluster(address, Classifier(swapped)) as workers, pytest.raises(DeviceError, match="self-test"):
        next(workers.predict_each([str(scans / "000.png")]))


def test_another_version_on_a_worker_is_refused(handmade, scans, tmp_path, run, client, address):
    (tmp_path / "cel_edge-0.0.1.dist-info").mkdir()
    (tmp_path / "cel_edge-0.0.1.dist-info" / "METADATA").write_text("Name: cel-edge\nVersion: 0.0.1\n")
    worker, folder = min(client.nthreads()), str(tmp_path)
    client.run(lambda: sys.path.insert(0, folder), workers=[worker])
    try:
        result = run("predict", handmade, scans, "--scheduler", address)
    finally:
        client.run(lambda: sys.path.remove(folder), workers=[worker])
    assert (result.exit_code, result.stdout) == (2, "")
    assert f"worker {worker} has cel-edge 0.0.1" in result.stderr


def test_a_worker_that_dies_with_a_batch_loses_and_doubles_no_row(handmade, scans, client, address, tmp_path):
    classifier, paths = Classifier.load(handmade), sorted(map(str, scans.iterdir())) * 2
    victim, last_words = min(client.nthreads()), tmp_path / "died"

    def die_in_the_next_batch():
        def die(self, contents, **_):
            last_words.write_text(str(len(contents)))
            os._exit(1)

        Classifier.predict_each = die

    with Cluster(address, classifier) as workers:
        client.run(die_in_the_next_batch, workers=[victim])
        results = [result for (result,) in workers.predict_each(paths)]
        assert int(last_words.read_text()) > 0
        deadline = time.monotonic() + 120
        while len(set(client.nthreads()) - {victim}) < 2 and time.monotonic() < deadline:
            time.sleep(0.05)
        assert len(set(client.nthreads()) - {victim}) == 2
        # The worker that takes its place has the model too.
        assert all(client.run(lambda dask_worker: "cel-edge" in str(list(dask_worker.plugins))).values())
    expected = list(classifier.predict_many(paths))
    assert [(r.path, r.status, r.label) for r in results] == [(r.path, "ok", r.label) for r in expected]
    assert [r.confidence for r in results] == pytest.approx([r.confidence for r in expected], abs=1e-5)


def test_a_scheduler_that_does_not_answer_leaves_the_output_alone(
    handmade, scans, tmp_path, run, monkeypatch
):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    output = tmp_path / "rows.csv"
    output.write_text("earlier rows")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        result = run("predict", handmade, scans, "-o", output, "--overwrite", "--scheduler", address)
    assert result.exit_code == 2
    assert f"{address}: no Dask scheduler answers" in result.stderr
    assert output.read_text() == "earlier rows"


def test_a_cluster_without_workers_is_an_error(handmade, scans, run, monkeypatch):
    monkeypatch.setattr(cluster, "WORKER_SECONDS", 0.2)
    with local_cluster(0) as empty:
        result = run("predict", handmade, scans, "--scheduler", empty.scheduler_address)
    assert result.exit_code == 2
    assert "no workers" in result.stderr


def test_dask_is_needed_only_with_the_option(handmade, scans):
    script = (
        "import sys; sys.modules['dask'] = sys.modules['distributed'] = None\n"
        "from cel_edge.cli import cli\n"
        "for extra in [], ['--scheduler', 'unused']: cli(sys.argv[1:] + extra, standalone_mode=False)"
    )
    words = [sys.executable, "-c", script, "predict", handmade, scans / "000.png"]
    result = subprocess.run(words, capture_output=True, text=True)
    assert "1 image: 1 ok" in result.stderr
    assert "needs the cluster extra" in result.stderr
