from dataclasses import astuple
from types import SimpleNamespace

import cv2
import pytest
from handmade import halves

from cel_edge import Classifier, benchmarking
from cel_edge.inference.members import Members


@pytest.fixture
def scans(tmp_path):
    (tmp_path / "scans").mkdir()
    for name, pair in {"a": (250, 0), "b": (0, 250), "c": (250, 0), "hard": (120, 125)}.items():
        cv2.imwrite(str(tmp_path / "scans" / f"{name}.png"), halves(*pair))
    (tmp_path / "scans" / "bad.png").touch()
    return tmp_path / "scans"


@pytest.fixture
def clock(monkeypatch):
    """It moves only while a network runs: 2 ms an image in the primary, and 10 ms in the complements."""
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(benchmarking, "time", SimpleNamespace(perf_counter=lambda: clock.now))

    def slowed(run, seconds):
        def slow(members, pictures, *arguments, **keywords):
            clock.now += seconds * len(pictures)
            return run(members, pictures, *arguments, **keywords)

        return slow

    monkeypatch.setattr(Members, "primary", slowed(Members.primary, 0.002))
    monkeypatch.setattr(Members, "complements", slowed(Members.complements, 0.010))


@pytest.mark.parametrize("seconds", [0, 0.1])
def test_the_figures(handmade, scans, clock, seconds):
    result = benchmarking.benchmark(Classifier.load(handmade, threads=1), [scans], seconds=seconds)
    assert (result.images, result.unreadable) == (4, 1)
    assert result.images_per_second == pytest.approx(4 / (4 * 0.002 + 0.010))
    assert astuple(result.easy) == pytest.approx((3, 2, 2))
    assert astuple(result.hard) == pytest.approx((1, 12, 12))
    assert result.stage_ms == pytest.approx({"decode": 0, "resize": 0, "primary": 2, "complements": 10 / 4})


def test_a_path_given_twice_is_not_unreadable(handmade, scans):
    result = benchmarking.benchmark(Classifier.load(handmade), [scans / "a.png"] * 2, seconds=0)
    assert (result.images, result.unreadable) == (2, 0)


def test_each_frame_of_a_clip_is_an_image(handmade, tmp_path, clock):
    cv2.imwritemulti(str(tmp_path / "clip.tiff"), [halves(250, 0), halves(120, 125), halves(0, 250)])
    result = benchmarking.benchmark(Classifier.load(handmade, threads=1), [tmp_path / "clip.tiff"], seconds=0)
    assert astuple(result.easy) == pytest.approx((2, 2, 2))
    assert astuple(result.hard) == pytest.approx((1, 12, 12))


def test_the_command(handmade, scans, run, clock):
    output = run("benchmark", handmade, scans, "--full", "--threads", "1").stdout
    assert "Hard: every member" in output
    assert "Easy" not in output
    assert run("benchmark", handmade, scans / "bad.png").exit_code == 2
