import itertools
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from handmade import CONTRARY, PRIMARY, chances, halves, write_findings, write_handmade

from cel_edge import Classifier, ImageError, ModelError, SettingError, find_images
from cel_edge.inference.sessions import runtime

EASY, HARD = (220, 20), (130, 120)


@pytest.fixture
def inputs_run(monkeypatch):
    """The shape of every batch that reaches ONNX Runtime."""
    shapes, session = [], runtime().InferenceSession
    real = session.run

    def run(self, names, feed):
        shapes.extend(array.shape for array in feed.values())
        return real(self, names, feed)

    monkeypatch.setattr(session, "run", run)
    return shapes


@pytest.mark.parametrize(("tail", "complement_input"), [(False, (1, 16, 16, 1)), (True, (1, 2))])
def test_complements_run_only_below_alpha(tmp_path, inputs_run, tail, complement_input):
    classifier = Classifier.load(write_handmade(tmp_path / "m", tail=tail), device="cpu")
    inputs_run.clear()
    easy = classifier.predict(halves(*EASY))
    assert inputs_run == [(1, 8, 8, 1)]
    assert (easy.label, easy.members_run) == ("left", 1)
    assert list(easy.probabilities.values()) == pytest.approx(chances(PRIMARY, *EASY), abs=1e-5)

    hard = classifier.predict(halves(*HARD))
    assert inputs_run[1:] == [(1, 8, 8, 1), complement_input]
    expected = 0.6 * chances(PRIMARY, *HARD) + 0.4 * chances(CONTRARY, *HARD)
    assert (hard.label, hard.members_run) == ("right", 2)
    assert hard.confidence == pytest.approx(expected[1], abs=1e-5)
    assert hard.primary_margin == pytest.approx(np.ptp(chances(PRIMARY, *HARD)), abs=1e-5)


def test_a_mixed_batch_sends_on_only_its_hard_images_and_keeps_its_order(handmade, inputs_run):
    pairs = np.random.default_rng(0).integers(0, 256, (200, 2))
    classifier = Classifier.load(handmade, device="cpu", threads=2)
    alone = [classifier.predict(halves(*pair)) for pair in pairs]
    sources = [halves(*pair) for pair in pairs]
    sources.insert(77, b"junk")
    inputs_run.clear()
    together = list(classifier.predict_many(sources))
    assert together.pop(77).status == "error"
    assert [result.confidence for result in together] == pytest.approx(
        [r.confidence for r in alone], abs=1e-5
    )
    hard = sum(np.ptp(chances(PRIMARY, *pair)) < 0.4 / 0.6 for pair in pairs)
    assert 20 < hard < 180
    assert sum(shape[0] for shape in inputs_run if shape[1] == 16) == hard


def test_full_and_alpha(handmade, caplog):
    assert Classifier.load(handmade, full=True).predict(halves(*EASY)).members_run == 2
    assert not caplog.text
    assert Classifier.load(handmade, alpha=0.0).predict(halves(*HARD)).label == "left"
    assert "labels may differ" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": 2}, "from 0 to 1"),
        ({"alpha": float("nan")}, "from 0 to 1"),
        ({"alpha": 0.5, "full": True}, "not both"),
        ({"threads": 0}, "threads"),
        ({"device": "tpu"}, "device"),
    ],
)
def test_bad_settings(handmade, options, message):
    with pytest.raises(SettingError, match=message):
        Classifier.load(handmade, **options)


def test_a_close_call_is_uncertain_and_keeps_its_answer(tmp_path):
    classifier = Classifier.load(write_handmade(tmp_path / "m", uncertain_below=0.5))
    assert [(r.status, r.label) for r in classifier.predict_many([halves(*EASY), halves(*HARD)])] == [
        ("ok", "left"),
        ("uncertain", "right"),
    ]


def test_a_path_bytes_and_arrays_agree(handmade, tmp_path):
    classifier, pixels, path = Classifier.load(handmade), halves(150, 100), tmp_path / "a.png"
    cv2.imwrite(str(path), pixels)
    sources = [
        path,
        str(path),
        path.read_bytes(),
        pixels,
        np.dstack([pixels] * 3),
        pixels.astype(np.uint16) * 16,
    ]
    results = [classifier.predict(source, channels="bgr") for source in sources]
    assert [result.path for result in results] == [str(path)] * 2 + [None] * 4
    assert [result.confidence for result in results] == pytest.approx([results[0].confidence] * 6, abs=0.01)


def test_predict_raises_where_predict_many_goes_on(handmade):
    classifier = Classifier.load(handmade)
    with pytest.raises(ImageError, match=r"^nowhere\.png: "):
        classifier.predict("nowhere.png")
    failed, fine = classifier.predict_many(["nowhere.png", halves(*EASY)])
    assert (failed.status, failed.label, failed.path, fine.status) == ("error", None, "nowhere.png", "ok")
    with pytest.raises(SettingError, match="find_images"):
        classifier.predict_many("a folder")


def test_predict_many_is_lazy_and_safe_from_a_reused_buffer(handmade):
    taken = itertools.count()

    def camera():
        frame = halves(0, 0)
        for index in taken:
            frame[:] = halves(*EASY[:: -1 if index % 2 else 1])
            yield frame

    results = Classifier.load(handmade, threads=2).predict_many(camera())
    assert [result.label for result in itertools.islice(results, 100)] == ["left", "right"] * 50
    assert next(taken) < 400


def test_threads_can_share_a_classifier(trained, other_set):
    classifier, paths = Classifier.load(trained), list(find_images([other_set]))
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(classifier.predict, paths)) == [classifier.predict(path) for path in paths]


@pytest.mark.parametrize(
    ("primary", "cause"), [([[np.nan, 0], [0, 1]], "not finite"), ([[1, 0, 0], [0, 1, 0]], "shape")]
)
def test_a_member_with_bad_output_is_refused(tmp_path, primary, cause):
    with pytest.raises(ModelError, match=rf"primary\.onnx: .*{cause}"):
        Classifier.load(write_handmade(tmp_path / "m", primary=primary, test=False), device="cpu")


def test_an_unfamiliar_image_has_no_answer_unless_it_is_kept(trained, other_set):
    foreign = [
        np.full((28, 28), 255, np.uint8),
        np.random.default_rng(0).integers(0, 256, (28, 28), np.uint8),
    ]
    classifier = Classifier.load(trained)
    for result in classifier.predict_many(foreign, heatmap=True):
        assert (result.status, result.label, result.confidence, result.probabilities) == (
            "unfamiliar",
            None,
            None,
            None,
        )
        assert result.distance > 1
        assert result.heatmap is None
    kept = Classifier.load(trained, keep_unfamiliar=True).predict(foreign[0])
    assert kept.status == "unfamiliar"
    assert kept.label in classifier.classes
    assert (
        np.mean([r.status == "unfamiliar" for r in classifier.predict_many(find_images([other_set]))]) < 0.03
    )


@pytest.mark.parametrize("threads", [1, 2])
def test_a_source_that_fails_loses_none_of_its_earlier_images(handmade, threads):
    def images():
        yield from [halves(*EASY)] * 20
        raise ConnectionError

    results = []
    with pytest.raises(ConnectionError):
        results.extend(Classifier.load(handmade, threads=threads).predict_many(images()))
    assert len(results) == 20


def test_predict_many_takes_a_stack_but_not_the_rows_of_one_image(handmade):
    classifier, stack = Classifier.load(handmade), np.stack([halves(*EASY)] * 3)
    assert [result.label for result in classifier.predict_many(stack)] == ["left"] * 3
    with pytest.raises(SettingError, match="several images"):
        classifier.predict_many(stack.transpose(1, 2, 0))


def test_a_lower_alpha_gives_no_ok_to_the_exits_that_the_promise_does_not_cover(tmp_path):
    model = write_findings(tmp_path / "findings", ok_from=0.1)
    assert Classifier.load(model).predict(halves(255, 160)).status == "ok"
    hasty = Classifier.load(model, alpha=0.0)
    assert [hasty.predict(halves(255, right)).status for right in (160, 255)] == ["uncertain", "ok"]
