import base64
import json

import numpy as np
import pytest
from handmade import PRIMARY, chances, write_findings
from http_clients import PATIENCE, TOKEN, png
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

INFER = "/v2/models/handmade/infer"
IMAGE = png(255, 0)
ENCODED = base64.b64encode(IMAGE).decode()


@pytest.fixture
def triton():
    return pytest.importorskip("tritonclient.http", reason="needs the dev extra")


def triton_client(triton, service):
    return triton.InferenceServerClient(f"127.0.0.1:{service.port}", network_timeout=PATIENCE)


def tensor(triton, *images):
    given = triton.InferInput("image", [len(images)], "BYTES")
    given.set_data_from_numpy(np.array(images, object))
    return [given]


def question(**changes):
    return {"inputs": [{"name": "image", "shape": [1], "datatype": "BYTES", "data": [ENCODED], **changes}]}


def binary(content, **changes):
    described = {"data": [], "parameters": {"binary_data_size": len(content)}, **changes}
    text = json.dumps(question(**described)).encode()
    return {"content": text + content, "headers": {"Inference-Header-Content-Length": str(len(text))}}


def test_tritons_client_reads_health_and_metadata(triton, service):
    with triton_client(triton, service) as client:
        assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("handmade")
        assert client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
        metadata = client.get_model_metadata("handmade")
        assert metadata["inputs"] == [{"name": "image", "datatype": "BYTES", "shape": [-1]}]
        assert {"name": "probabilities", "datatype": "FP32", "shape": [-1, 2]} in metadata["outputs"]
        assert metadata["versions"] == [service.queue.classifier.model.hash]
        assert client.is_model_ready("handmade", metadata["versions"][0])
        assert not client.is_model_ready("handmade", "0123456789ab")
        assert not client.is_model_ready("another")


def test_tritons_client_sends_files_and_a_bad_one_spoils_no_other(triton, start, handmade):
    service = start(handmade, token=TOKEN)
    token = {"Authorization": f"Bearer {TOKEN}"}
    with triton_client(triton, service) as client:
        images = tensor(triton, IMAGE, b"junk", png(0, 200))
        result = client.infer("handmade", images, request_id="exam 7", headers={**token})
        with pytest.raises(triton.InferenceServerException, match=r"415.*supported format"):
            client.infer("handmade", tensor(triton, b"junk"), headers={**token})
    assert result.get_response()["id"] == "exam 7"
    assert result.as_numpy("status").tolist() == [b"ok", b"error", b"ok"]
    assert result.as_numpy("label").tolist() == [b"left", b"", b"right"]
    expected = np.array([chances(PRIMARY, 255, 0), [0, 0], chances(PRIMARY, 0, 200)])
    assert result.as_numpy("probabilities") == pytest.approx(expected, abs=1e-5)
    assert result.as_numpy("confidence") == pytest.approx(expected.max(axis=1), abs=1e-5)
    rows = [json.loads(row) for row in result.as_numpy("row")]
    assert rows[0] == service.client.post("/predict", content=IMAGE, headers=token).json()
    assert rows[1]["cause"] == "unsupported"


def test_tritons_client_chooses_outputs_and_asks_for_a_heatmap(triton, start, sample):
    outputs = [triton.InferRequestedOutput("label", binary_data=False), triton.InferRequestedOutput("row")]
    with triton_client(triton, start("fashion-mnist")) as client:
        images = tensor(triton, sample.read_bytes())
        result = client.infer("fashion-mnist", images, outputs=outputs, parameters={"heatmap": True})
    assert result.get_output("label")["data"] == ["1 trouser"]
    assert result.as_numpy("status") is None
    assert json.loads(result.as_numpy("row")[0])["heatmap"].startswith("data:image/jpeg;base64,")


def test_tritons_client_reads_findings(triton, start, tmp_path):
    with triton_client(triton, start(write_findings(tmp_path / "findings"))) as client:
        result = client.infer("findings", tensor(triton, IMAGE, png(126, 255), b"junk"))
    assert result.as_numpy("present").tolist() == [[True, False], [False, True], [False, False]]
    statuses = [[b"ok", b"ok"], [b"uncertain", b"ok"], [b"error", b"error"]]
    assert result.as_numpy("finding_status").tolist() == statuses
    assert (result.as_numpy("probabilities") > 0.5).tolist() == result.as_numpy("present").tolist()


def test_plain_json_takes_base64(service):
    wrapped = base64.encodebytes(IMAGE).decode()  # in lines, as the base64 command writes it
    for body in (question(), question(data=[wrapped]), question(shape=[1, 1], data=[[ENCODED]])):
        answer = service.client.post(INFER, json={**body, "id": "7", "outputs": [{"name": "label"}]}).json()
        assert (answer["id"], answer["model_name"]) == ("7", "handmade")
        assert answer["outputs"] == [{"name": "label", "datatype": "BYTES", "shape": [1], "data": ["left"]}]


def test_a_malformed_request_is_told_what_is_wrong(service):
    framed = len(IMAGE).to_bytes(4, "little") + IMAGE
    assert service.client.post(INFER, **binary(framed)).status_code == 200
    cases = [
        (400, "not a request", {"content": IMAGE}),
        (400, "not a request", {"content": b'{"other": ' + b"[" * 100_000}),
        (400, "one input", {"json": {"inputs": []}}),
        (400, "must be BYTES", {"json": question(datatype="FP32", data=[0.5])}),
        (400, "no image", {"json": question(shape=[0])}),
        (413, "at most 64", {"json": question(shape=[10**12])}),
        (400, "as many elements", {"json": question(shape=[2])}),
        (400, "base64", {"json": question(data=["http://127.0.0.1:9/image.png"])}),
        (400, "outputs are status", {"json": {**question(), "outputs": [{"name": "logits"}]}}),
        (400, "after its length", binary(IMAGE)),
        (400, "after its length", binary(framed, shape=[2])),
        (400, "binary_data_size", binary(framed, parameters={"binary_data_size": 3})),
        (400, "bytes of JSON", {"json": question(), "headers": {"Inference-Header-Content-Length": "-1"}}),
    ]
    for code, words, request in cases:
        reply = service.client.post(INFER, **request)
        assert reply.status_code == code, words
        assert words in reply.json()["error"]
    assert "only model here is handmade" in service.client.post("/v2/models/other/infer").json()["error"]


@settings(max_examples=60, suppress_health_check=list(HealthCheck))
@given(place=st.integers(0, 400), cut=st.integers(0, 8), junk=st.binary(max_size=4))
def test_no_damage_to_a_request_is_the_services_failure(service, place, cut, junk):
    part = (
        b'--e\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n' + IMAGE + b"\r\n--e--\r\n"
    )
    requests = [
        (INFER, binary(len(IMAGE).to_bytes(4, "little") + IMAGE)),
        (INFER, {"content": json.dumps(question()).encode()}),
        ("/predict", {"content": part, "headers": {"Content-Type": "multipart/form-data; boundary=e"}}),
    ]
    for path, request in requests:
        start = place % len(request["content"])
        damaged = request["content"][:start] + junk + request["content"][start + cut :]
        assert service.client.post(path, **{**request, "content": damaged}).status_code < 500
