"""POST /predict, and what describes it."""

import base64
import io
import json
import tempfile

import cv2
import numpy as np
import pytest
from handmade import PRIMARY, chances, halves, write_findings, write_handmade
from http_clients import answer_on, connect, head, png
from PIL import Image
from samples import write_dicom

from cel_edge import Classifier
from cel_edge.errors import DeviceError
from cel_edge.images import ReadOptions
from cel_edge.inference.prediction import Finding, Prediction


def tiff(*pages):
    first, *others = map(Image.fromarray, pages)
    file = io.BytesIO()
    first.save(file, "TIFF", save_all=True, append_images=others)
    return file.getvalue()


def picture_in(data_url):
    kind, _, content = data_url.partition(",")
    assert kind == "data:image/jpeg;base64"
    return cv2.imdecode(np.frombuffer(base64.b64decode(content), np.uint8), cv2.IMREAD_COLOR)


def test_the_answer_is_the_row_that_predict_writes(start, run, sample):
    written = json.loads(run("predict", "fashion-mnist", sample, "--format", "jsonl", "--threads", 1).stdout)
    reply = start("fashion-mnist").client.post("/predict", content=sample.read_bytes())
    assert reply.status_code == 200
    assert list(reply.json().items()) == list({**written, "path": None}.items())
    assert reply.json()["label"] == "1 trouser"


def test_every_way_of_sending_a_file_gives_the_right_answer(service):
    image = png(255, 0)
    ways = [
        {"content": image},
        {"content": iter([image[:20], image[20:]])},  # chunked
        {
            "content": image,
            "headers": {"Content-Type": "application/x-www-form-urlencoded"},
        },  # curl's default
        {"content": image, "headers": {"Content-Type": "text/plain; charset=utf-8"}},
        {"files": {"file": ("Müller, Anna.png", image, "image/png")}},
        {"files": {"image": (None, image)}, "data": {"heatmap": "False"}},  # a part with no file name
    ]
    for way in ways:
        row = service.client.post("/predict", **way).json()
        assert (row["status"], row["label"], row["path"]) == ("ok", "left", None)
        assert row["confidence"] == pytest.approx(chances(PRIMARY, 255, 0)[0], abs=1e-5)


def test_a_client_that_offers_http2_is_answered_in_http1(service):
    """As Java's is. The text after the image must not be taken for a header."""
    image = png(255, 0) + b"\r\nUpgrade: h2c\r\n\r\n"
    offer = head(
        len(image), "Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAMAAABk"
    )
    with connect(service.port) as connection:
        for request in (offer, offer, head(len(image))):
            connection.sendall(request + image)
            assert answer_on(connection)[1]["label"] == "left"


def test_a_large_form_never_touches_the_disk(service, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    bitmap = cv2.imencode(".bmp", halves(0, 255, 1600))[1].tobytes()
    assert len(bitmap) > 2 << 20
    assert service.client.post("/predict", files={"file": bitmap}).json()["label"] == "right"


@pytest.mark.parametrize(
    ("body", "code", "cause"),
    [
        (b"", 422, "damaged"),
        (b"http://127.0.0.1:9/image.png", 415, "unsupported"),
        (png(255, 0)[:-30], 422, "damaged"),
        (
            b"BM" + bytes(12) + b"\x28\0\0\0" + b"\x60\xea\0\0" * 2 + b"\1\0\x18\0" + bytes(24),
            413,
            "too_large",
        ),
    ],
    ids=["empty", "a URL", "cut off", "60,000 pixels square"],
)
def test_a_bad_image_gets_its_row_and_its_cause(service, body, code, cause):
    reply = service.client.post("/predict", content=body)
    row = reply.json()
    assert (reply.status_code, row["status"], row["cause"], row["label"]) == (code, "error", cause, None)
    assert row["error"]
    assert service.client.post("/predict", content=png(255, 0)).status_code == 200


def test_a_dicom_file_gives_a_row_with_none_of_its_tags(service, tmp_path):
    write_dicom(tmp_path / "scan.dcm", halves(0, 255))
    content = (tmp_path / "scan.dcm").read_bytes()
    as_png = service.client.post("/predict", content=png(0, 255)).json()
    assert service.client.post("/predict", content=content).json() == as_png
    cut_off = service.client.post("/predict", content=content[:-100])
    assert (cut_off.status_code, cut_off.json()["cause"]) == (422, "damaged")


def test_a_path_is_never_opened(service, tmp_path):
    path = tmp_path / "image.png"
    path.write_bytes(png(255, 0))
    assert service.client.post("/predict", content=str(path)).status_code == 415
    assert service.client.post("/predict", files={"path": (None, str(path))}).status_code == 415
    assert service.client.post("/predict", params={"path": str(path)}).status_code == 400
    assert service.client.get("/settings.py").status_code == 404


def test_a_malformed_request_is_told_what_is_wrong(service):
    image = png(255, 0)
    form = {"Content-Type": "multipart/form-data; boundary=edge"}
    part = b'--edge\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n' + image
    cases = [
        (400, "one file", {"files": [("file", image), ("file", image)]}),
        (400, "one file", {"files": {"file": image}, "data": {"crop": "square"}}),
        (400, "one file", {"files": {"heatmap": (None, "true")}}),
        (400, "cut off", {"content": part, "headers": form}),
        (400, "malformed", {"content": image, "headers": form}),
        (400, "malformed", {"content": part, "headers": {"Content-Type": "multipart/form-data"}}),
        (400, "only option", {"content": image, "params": {"heatmap": "maybe"}}),
        (400, "no heatmaps", {"content": image, "params": {"heatmap": "true"}}),
        (415, "compressed", {"content": image, "headers": {"Content-Encoding": "gzip"}}),
    ]
    for code, words, request in cases:
        reply = service.client.post("/predict", **request)
        assert (reply.status_code, reply.json()["status"]) == (code, "error")
        assert words in reply.json()["error"]
    reply = service.client.get("/predict")
    assert (reply.status_code, reply.headers["Allow"]) == (405, "POST")
    assert "POST an image" in reply.json()["error"]


def test_the_heatmap_is_the_one_that_predict_draws(start, run, sample, tmp_path):
    run("predict", "fashion-mnist", sample, "--heatmaps", tmp_path / "drawn", "--threads", 1)
    (drawn,) = (tmp_path / "drawn").glob("*.jpg")
    client = start("fashion-mnist").client
    by_query = client.post("/predict?heatmap=true", content=sample.read_bytes())
    by_form = client.post("/predict", files={"file": sample.read_bytes()}, data={"heatmap": "1"})
    for reply in (by_query, by_form):
        assert np.array_equal(picture_in(reply.json()["heatmap"]), cv2.imread(str(drawn)))


def test_a_clip_gets_one_answer_and_its_best_frames_heatmap(start, sample):
    trouser = np.array(Image.open(sample))
    noise = np.random.default_rng(0).integers(0, 2, trouser.shape, np.uint8) * 255
    client = start("fashion-mnist").client
    clip, still, junk = (
        client.post("/predict?heatmap=1", content=tiff(*pages)).json()
        for pages in ([noise, trouser, noise], [trouser], [noise, noise])
    )
    assert (clip["label"], clip["frame"]) == ("1 trouser", 1)
    assert clip["heatmap"] == still["heatmap"]
    assert (junk["status"], junk["label"], junk["heatmap"]) == ("unfamiliar", None, None)


def test_a_model_of_findings_answers_for_each(start, tmp_path):
    client = start(write_findings(tmp_path / "findings")).client
    row = client.post("/predict", content=png(255, 130)).json()
    assert (row["status"], row["label"]) == ("uncertain", None)
    assert (row["findings"]["left"]["status"], row["findings"]["left"]["present"]) == ("ok", True)
    assert row["findings"]["right"]["status"] == "uncertain"
    assert client.get("/model").json()["findings"] is True


def test_each_findings_heatmap_is_drawn_on_its_own_frame(start, monkeypatch):
    nothing = np.zeros((4, 4), np.float32)
    findings = {
        "in the light": Finding("ok", True, 0.9, nothing, frame=1),
        "in the dark": Finding("ok", True, 0.9, nothing, frame=0),
        "nowhere": Finding("ok", False, 0.1, None, frame=0),
    }
    answer = Prediction(path=None, status="ok", model="", findings=findings, frame=1, heatmap=nothing)
    service = start("fashion-mnist")
    monkeypatch.setattr(service.queue, "answer", lambda image, **options: answer)
    row = service.client.post("/predict?heatmap=1", content=tiff(halves(0, 0), halves(255, 255))).json()
    light, dark, nowhere = (finding["heatmap"] for finding in row["findings"].values())
    assert picture_in(light).mean() > 128 > picture_in(dark).mean()
    assert (row["heatmap"], nowhere) == (light, None)


def test_the_services_crop_applies(start, handmade):
    image = cv2.imencode(".png", np.hstack([halves(255, 0), halves(255, 255)]))[1].tobytes()
    assert start(handmade).client.post("/predict", content=image).json()["probabilities"]["left"] < 0.99
    cropped = start(handmade, read=ReadOptions(crop=(0, 0, 32, 32)))
    assert cropped.client.post("/predict", content=image).json()["probabilities"]["left"] > 0.99


def test_the_model_says_what_it_is_for(start, tmp_path):
    folder = write_handmade(tmp_path / "ears", intended_use="Children's eardrums.")
    about = start(folder).client.get("/model").json()
    assert (about["name"], about["classes"]) == ("ears", ["left", "right"])
    assert (about["intended_use"], about["drift"]) == ("Children's eardrums.", None)


def test_metrics_count_statuses_and_show_drift(start, sample, caplog):
    parser = pytest.importorskip("prometheus_client.parser")
    client = start("fashion-mnist").client
    rng = np.random.default_rng(0)

    def metrics():
        families = parser.text_string_to_metric_families(client.get("/metrics").text)
        return {(s.name, *sorted(s.labels.values())): s.value for each in families for s in each.samples}

    assert client.post("/predict", content=sample.read_bytes()).headers["Cel-Edge-Drifted"] == "false"
    client.post("/predict", content=b"junk")
    client.get("/Anna-Smith.dcm")
    assert metrics()["cel_edge_drifted",] == 0
    for _ in range(12):
        reply = client.post("/predict", content=tiff(rng.integers(0, 2, (28, 28), np.uint8) * 255))
    figures = metrics()
    counts = [figures["cel_edge_predictions_total", status] for status in ("ok", "unfamiliar", "error")]
    assert counts == [1, 12, 1]
    assert figures["cel_edge_requests_total", "200", "predict"] == 13
    assert figures["cel_edge_requests_total", "404", "other"] == 1
    assert figures["cel_edge_request_seconds_count", "predict"] == 14
    assert figures["cel_edge_distance_bucket", "1.0"] == 1
    assert (figures["cel_edge_drifted",], reply.headers["Cel-Edge-Drifted"]) == (1, "true")
    assert caplog.messages == [client.get("/model").json()["drift"]]


def test_after_a_device_fails_nothing_is_answered_until_the_self_test_passes(service, monkeypatch, caplog):
    def fail(*arguments, **keywords):
        raise DeviceError("the GPU has gone")

    def codes():
        predicted = service.client.post("/predict", content=png(255, 0))
        health = [service.client.get(f"/v2/health/{name}") for name in ("ready", "live")]
        return [reply.status_code for reply in (predicted, *health)]

    assert codes() == [200, 200, 200]
    with monkeypatch.context() as broken:
        broken.setattr(Classifier, "self_test", fail)
        with monkeypatch.context() as worse:
            worse.setattr(service.queue, "answer", fail)
            assert codes() == [503, 503, 200]
        assert codes() == [503, 503, 200]
    assert codes() == [200, 200, 200]
    assert caplog.messages == ["the GPU has gone"]


def test_an_unexpected_failure_logs_its_place_and_not_its_message(service, monkeypatch, caplog):
    def fail(*arguments, **keywords):
        raise KeyError("Smith^Anna")

    monkeypatch.setattr(service.queue, "answer", fail)
    reply = service.client.post("/predict", content=png(255, 0))
    assert (reply.status_code, reply.json()["cause"]) == (500, "internal")
    assert "KeyError" in caplog.text and "desk.py" in caplog.text
    assert "Smith" not in caplog.text + reply.text
    monkeypatch.undo()
    assert service.client.post("/predict", content=png(255, 0)).status_code == 200


def test_the_openapi_description_is_valid_and_true(start, sample, tmp_path):
    validator = pytest.importorskip("openapi_spec_validator", reason="needs the dev extra")
    jsonschema = pytest.importorskip("jsonschema")
    client = start("fashion-mnist").client
    description = client.get("/openapi.json").json()
    validator.validate(description)
    for path, operations in description["paths"].items():
        if "get" in operations:
            assert client.get(path.format(name="fashion-mnist")).status_code == 200, path
    clip = tiff(*[np.array(Image.open(sample))] * 2)
    findings = start(write_findings(tmp_path / "findings")).client
    answers = [
        ("Row", client.post("/predict?heatmap=true", content=clip)),
        ("Row", client.post("/predict", content=png(255, 0))),
        ("Row", findings.post("/predict", content=png(255, 0))),
        ("Model", client.get("/model")),
        ("Error", client.get("/absent")),
    ]
    for name, reply in answers:
        schema = {**description["components"]["schemas"][name], "additionalProperties": False}
        checker = jsonschema.Draft202012Validator({**schema, "components": description["components"]})
        assert [error.message for error in checker.iter_errors(reply.json())] == []
