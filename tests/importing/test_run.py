import json
import subprocess
import sys
import warnings

import cv2
import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from handmade import halves
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node as node
from scipy.special import expit, softmax

from cel_edge import CelEdgeError, Classifier, SettingError
from cel_edge.cli.import_ import import_
from cel_edge.importing import Network, import_networks
from cel_edge.inference.sessions import Session
from cel_edge.tuning import tune

MATRIX = np.random.default_rng(0).normal(0, 0.1, (192, 3)).astype(np.float32)
PICTURES = np.random.default_rng(1).integers(0, 256, (5, 8, 8, 3), np.uint8)
PLAIN = {"classes": ["a", "b", "c"], "channels": "rgb", "scale": 1, "mean": [0], "std": [1], "fit": "stretch"}
PLAIN["interpolation"] = "bilinear"
LOGITS = PLAIN | {"outputs": "logits"}
ULTRALYTICS = {
    "author": "Ultralytics",
    "version": "8.3.40",
    "task": "classify",
    "names": "{1: 'b', 0: 'a', 2: 'c'}",
    "imgsz": "[8, 8]",
    "license": "AGPL-3.0",
    "description": "trained on /home/ann/scans",
}
SOFTMAX = [node("Softmax", ["scores"], ["logits"], axis=1)]
HIDDEN_SOFTMAX = [
    node("Exp", ["scores"], ["exp"]),
    node("LpNormalization", ["exp"], ["logits"], p=1),
]
SIGMOID = [node("Sigmoid", ["scores"], ["logits"])]
HIDDEN_SIGMOID = [node("Sigmoid", ["scores"], ["shares"]), node("Abs", ["shares"], ["logits"])]
SQUEEZED = [node("Squeeze", ["scores"], ["logits"])]
FLATTEN = [node("Flatten", ["pixels"], ["flat"])]
RESHAPE = [node("Reshape", ["pixels", "one_row"], ["flat"])]
BATCH_MEAN = [node("ReduceMean", ["pixels"], ["mean"], axes=[0]), node("Flatten", ["mean"], ["flat"])]


@pytest.fixture
def write(tmp_path):
    """Writes a linear classifier, whose names clash with those of a member."""

    def write(
        name="net.onnx",
        shape=("N", 3, 8, 8),
        first=FLATTEN,
        last=None,
        matrix=MATRIX,
        opset=17,
        metadata=None,
        outputs=("logits",),
        dtype=np.float32,
        **saving,
    ):
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        last = last or [node("Identity", ["scores"], ["logits"])]
        constants = {"matrix": matrix.astype(dtype), "one_row": np.array([1, -1], np.int64)}
        graph = helper.make_graph(
            [*first, node("MatMul", ["flat", "matrix"], ["scores"], doc_string="/home/ann/net.py"), *last],
            "net",
            [helper.make_tensor_value_info("pixels", kind, shape)],
            [helper.make_tensor_value_info(output, kind, None) for output in outputs],
            [numpy_helper.from_array(value, key) for key, value in constants.items()],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9)
        helper.set_model_props(model, metadata or {})
        onnx.save(model, tmp_path / name, **saving)
        return tmp_path / name

    return write


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "model"


def answers(folder, pictures=PICTURES, **options):
    results = Classifier.load(folder, threads=1, **options).predict_many(pictures, channels="rgb")
    return np.array([list(result.probabilities.values()) for result in results])


def linear(inputs, matrix=MATRIX):
    return softmax(inputs.reshape(len(inputs), -1) @ matrix, axis=1)


EXPECTED = linear(PICTURES.transpose(0, 3, 1, 2) / 255)


@pytest.mark.parametrize(
    ("file", "said", "loops"),
    [
        ({}, LOGITS, False),
        ({"last": SOFTMAX}, PLAIN, False),
        ({"last": SOFTMAX, "opset": 9}, PLAIN, False),
        ({"last": SOFTMAX, "opset": 21}, PLAIN, False),
        ({"last": [node("LogSoftmax", ["scores"], ["logits"])]}, PLAIN, False),
        ({"last": HIDDEN_SOFTMAX}, PLAIN | {"outputs": "probabilities"}, False),
        ({"shape": (1, 3, 8, 8), "first": RESHAPE}, LOGITS, False),
        ({"shape": (1, 3, 8, 8), "first": BATCH_MEAN}, LOGITS, True),
        ({"shape": (4, 3, 8, 8)}, LOGITS, False),
        ({"shape": ("N", "C", "H", "W")}, LOGITS | {"size": 8, "layout": "nchw"}, False),
        ({"outputs": ("flat", "logits")}, LOGITS | {"output_name": "logits"}, False),
        ({"save_as_external_data": True, "location": "weights.data"}, LOGITS, False),
        ({"dtype": np.float16, "last": SOFTMAX}, PLAIN, False),
        ({"shape": (1, 3, "H", "W"), "last": SOFTMAX, "metadata": ULTRALYTICS}, {}, False),
    ],
)
def test_a_member_gives_the_networks_answers(write, folder, tmp_path, file, said, loops):
    import_networks([Network(write(**file), **said)], folder)
    (tmp_path / "weights.data").unlink(missing_ok=True)
    np.testing.assert_allclose(answers(folder), EXPECTED, atol=2e-3 if "dtype" in file else 1e-5)
    member = onnx.load(folder / "primary.onnx")
    onnx.checker.check_model(member, full_check=True)
    assert (member.ir_version, member.opset_import[0].version) == (8, 18)
    assert [helper.printable_value_info(value) for value in (*member.graph.input, *member.graph.output)] == [
        "%pixels[UINT8, Nx8x8x3]",
        "%logits[FLOAT, Nx3]",
        "%summary[FLOAT, Nx195]",
    ]
    assert any(each.op_type == "Scan" for each in member.graph.node) == loops
    for path in folder.iterdir():
        assert b"/home/ann" not in path.read_bytes()
        assert bytes(tmp_path) not in path.read_bytes()


SCORES = PICTURES.transpose(0, 3, 1, 2).reshape(5, -1) / 255 @ MATRIX


@pytest.mark.parametrize(
    ("last", "outputs"),
    [
        (SIGMOID, None),
        (SIGMOID, "probabilities"),
        (HIDDEN_SIGMOID, "probabilities"),
        (HIDDEN_SIGMOID, "sigmoid"),
        (None, "logits"),
        (None, "sigmoid-logits"),
        (SQUEEZED, "logits"),
    ],
)
def test_one_score_is_two_classes(write, folder, last, outputs):
    said = PLAIN | {"classes": ["well", "ill"], "outputs": outputs}
    result = import_networks([Network(write(last=last, matrix=MATRIX[:, :1]), **said)], folder)
    np.testing.assert_allclose(answers(folder), expit(SCORES[:, :1] * [-1, 1]), atol=1e-5)
    assert "that of ill" in result.lines[0]


def findings(folder, **options):
    results = list(Classifier.load(folder, threads=1, **options).predict_many(PICTURES, channels="rgb"))
    assert {finding.status for result in results for finding in result.findings.values()} == {"uncertain"}
    return {name: [result.findings[name].probability for result in results] for name in results[0].findings}


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize(
    ("last", "outputs"), [(SIGMOID, None), (HIDDEN_SIGMOID, "sigmoid"), (None, "sigmoid-logits")]
)
def test_a_sigmoid_gives_a_finding_for_each_name(write, folder, last, outputs, count):
    said = PLAIN | {"classes": list("abc")[:count], "outputs": outputs}
    import_networks([Network(write(last=last, matrix=MATRIX[:, :count]), **said)], folder)
    found = findings(folder)
    assert list(found) == said["classes"]
    np.testing.assert_allclose(list(found.values()), expit(SCORES[:, :count]).T, atol=1e-5)


def test_members_findings_are_matched_by_name_and_never_mixed_with_classes(write, folder):
    first = Network(write("first.onnx", last=SIGMOID), **PLAIN)
    turned = write("second.onnx", last=SIGMOID, matrix=-MATRIX[:, [2, 0, 1]])
    with pytest.raises(SettingError, match="either every member scores findings or none does"):
        import_networks([first, Network(write(), **LOGITS)], folder)
    import_networks([first, Network(turned, **PLAIN | {"classes": list("cab")})], folder, beta=[3, 1])
    expected = 0.75 * expit(SCORES) + 0.25 * expit(-SCORES)
    np.testing.assert_allclose(list(findings(folder, full=True).values()), expected.T, atol=1e-5)


def test_a_saturated_sigmoid_gives_finite_logits(write, folder):
    matrix = np.tile([1.0, -1.0, 0.0], (192, 1)) * 10
    import_networks([Network(write(last=HIDDEN_SIGMOID, matrix=matrix), **PLAIN, outputs="sigmoid")], folder)
    np.testing.assert_allclose(np.transpose(list(findings(folder).values())), [[1, 0, 0.5]] * 5, atol=1e-6)


def test_nothing_is_ok_before_tuning_and_the_intended_use_is_kept(write, folder):
    import_networks([Network(write(matrix=MATRIX * 1000), **LOGITS)], folder, intended_use="Adults' *chests*")
    classifier = Classifier.load(folder, threads=1)
    result = classifier.predict(PICTURES[0], channels="rgb")
    assert (result.status, result.confidence) == ("uncertain", pytest.approx(1))
    assert classifier.model.manifest.intended_use == "Adults' *chests*"
    assert r"Adults' \*chests\*" in (folder / "README.md").read_text("utf-8")


def test_keras_nearest_filter_reaches_the_member(write, folder):
    import_networks([Network(write(shape=("N", 8, 8, 3)), **LOGITS | {"interpolation": "nearest"})], folder)
    large = np.random.default_rng(2).integers(0, 256, (3, 40, 40, 3), np.uint8)
    np.testing.assert_allclose(answers(folder, large), linear(large[:, 2::5, 2::5] / 255), atol=1e-5)


def test_a_branch_keeps_the_weights_and_values_that_only_it_uses(write, folder):
    result = helper.make_tensor_value_info("product", TensorProto.FLOAT, None)
    branch = helper.make_graph([node("MatMul", ["flat", "matrix"], ["product"])], "branch", [], [result])
    last = [
        node("Constant", [], ["true"], value=numpy_helper.from_array(np.array(True))),
        node("If", ["true"], ["logits"], then_branch=branch, else_branch=branch),
    ]
    import_networks([Network(write(last=last), **LOGITS)], folder)
    np.testing.assert_allclose(answers(folder), EXPECTED, atol=1e-5)


def test_a_network_that_loops_is_summarised_by_its_own_layer(write, folder):
    kernel = np.diag([1, 2, 3]).astype(np.float32).reshape(3, 3, 1, 1)
    first = [
        node("Constant", [], ["kernel"], value=numpy_helper.from_array(kernel)),
        node("Conv", ["pixels", "kernel"], ["maps"]),
        node("ReduceMean", ["maps"], ["mean"], axes=[0]),
        node("Flatten", ["mean"], ["flat"]),
    ]
    result = import_networks([Network(write(shape=(1, 3, 8, 8), first=first), **LOGITS)], folder)
    assert "one image at a time" in result.lines[0]
    summary = Session((folder / "primary.onnx").read_bytes(), "").run([PICTURES], ["summary"])["summary"]
    np.testing.assert_allclose(summary[:, 4::5], (PICTURES / 255 * [1, 2, 3]).std(axis=(1, 2)), rtol=1e-4)


def test_pictures_that_affect_each_other_are_noticed_where_the_network_is_certain(write, folder):
    path = write(
        first=[
            node("ReduceMax", ["pixels"], ["top"], axes=[0]),
            node("Add", ["pixels", "top"], ["sum"]),
            node("Flatten", ["sum"], ["flat"]),
        ],
        matrix=np.tile([1.0, 0, 0], (192, 1)),
    )
    assert "one image at a time" in import_networks([Network(path, **LOGITS)], folder).lines[0]


def test_bgr_channels_last_and_pixels_up_to_255(write, folder):
    said = LOGITS | {"channels": "bgr", "scale": 255, "mean": np.array([104, 117, 123]), "std": (50, 60, 70)}
    import_networks([Network(write(shape=("N", 8, 8, 3)), **said)], folder)
    expected = linear((PICTURES[..., ::-1] - [104, 117, 123]) / [50, 60, 70])
    np.testing.assert_allclose(answers(folder), expected, atol=1e-5)


def test_a_network_that_takes_uint8_needs_no_normalisation(write, folder):
    path = write(
        first=[node("Cast", ["pixels"], ["x"], to=1), node("Flatten", ["x"], ["flat"])], matrix=MATRIX / 255
    )
    model = onnx.load(path)
    model.graph.input[0].type.tensor_type.elem_type = TensorProto.UINT8
    onnx.save(model, path)
    import_networks([Network(path, **LOGITS | {"scale": None, "mean": None, "std": None})], folder)
    np.testing.assert_allclose(answers(folder), EXPECTED, atol=1e-5)


def test_an_operator_that_opset_18_lacks_keeps_its_opset(write, folder):
    import_networks([Network(write(opset=20, last=[node("Gelu", ["scores"], ["logits"])]), **LOGITS)], folder)
    assert onnx.load(folder / "primary.onnx").opset_import[0].version == 20


def test_the_command_matches_classes_by_name_and_takes_options_for_each_file(write, folder, tmp_path, run):
    first = write("first.onnx", last=SOFTMAX, metadata=ULTRALYTICS)
    second = write("second.onnx", matrix=-MATRIX[:, [2, 0, 1]])
    (tmp_path / "names.txt").write_text("C\na\nb\n", "utf-8")
    options = "--channels rgb --scale 1 --fit crop --outputs - --outputs logits"
    options += " --mean - --mean 0.5 --std - --std 0.25 --interpolation bilinear"
    words = [
        first,
        second,
        "-o",
        folder,
        "--classes",
        "-",
        "--classes",
        f"@{tmp_path}/names.txt",
        *options.split(),
    ]
    result = CliRunner().invoke(import_, list(map(str, words)), catch_exceptions=False)
    other = linear((PICTURES.transpose(0, 3, 1, 2) / 255 - 0.5) / 0.25, -MATRIX)
    np.testing.assert_allclose(answers(folder, full=True), 0.6 * EXPECTED + 0.4 * other, atol=1e-5)
    for text in (result.stdout, (folder / "README.md").read_text("utf-8")):
        assert all(word in text for word in ("unfamiliar", "heatmaps", "calibrated", "AGPL-3.0"))
    facts = json.loads(run("inspect", folder, "--json").stdout)
    assert (facts["classes"], facts["exact"], len(facts["self_test"])) == (["a", "b", "c"], True, 2)
    assert facts["alpha"] == pytest.approx(0.4 / 0.6, abs=1e-5)


def test_tune_fits_an_imported_model(write, folder, tmp_path):
    left = np.tile(np.arange(8) < 4, 8)
    path = write(shape=(1, 1, 8, 8), matrix=np.stack([left, ~left], axis=1) / 32)
    network = Network(path, **LOGITS | {"classes": ["left", "right"], "channels": None})
    import_networks([network, network], folder)
    rng = np.random.default_rng(0)
    for label, picture in (("left", halves(180, 20)), ("right", halves(20, 180))):
        (tmp_path / "data" / label).mkdir(parents=True)
        for index in range(10):
            noisy = picture + rng.integers(0, 70, picture.shape, np.uint8)
            cv2.imwrite(str(tmp_path / "data" / label / f"{index}.png"), noisy)
    tune(folder, tmp_path / "data", tmp_path / "tuned", threads=1)
    new = halves(180, 20) + rng.integers(0, 70, picture.shape, np.uint8)
    before, after = (Classifier.load(f) for f in (folder, tmp_path / "tuned"))
    assert before.predict(new).confidence == pytest.approx(softmax([215 / 255, 55 / 255])[0], abs=0.01)
    assert after.predict(new).label == "left"
    assert after.predict(new).confidence > 0.9
    assert before.predict(halves(180, 20).T).status == "uncertain"
    assert after.predict(halves(180, 20).T).status == "unfamiliar"


NOISE = [node("RandomNormalLike", ["scores"], ["noise"]), node("Add", ["scores", "noise"], ["logits"])]


@pytest.mark.parametrize(
    ("file", "said", "message"),
    [
        (
            {},
            {},
            "give `classes=`, `channels=`, `scale=`, `mean=`, `std=`, `fit=`, `interpolation=`, `outputs=`$",
        ),
        ({"last": HIDDEN_SOFTMAX}, PLAIN, "give `outputs=`$"),
        ({"last": HIDDEN_SOFTMAX}, LOGITS, "said to give logits"),
        ({"last": SOFTMAX}, LOGITS, "`outputs=` is logits, but the file says probabilities"),
        ({}, PLAIN | {"outputs": "probabilities"}, "said to give probabilities"),
        ({"metadata": ULTRALYTICS}, {}, "said to give probabilities"),
        ({"metadata": ULTRALYTICS}, {"classes": ["b", "a", "c"]}, "the file says a, b"),
        ({"metadata": ULTRALYTICS}, {"mean": [0.5]}, "`mean=` is 0.5"),
        ({"metadata": ULTRALYTICS | {"version": "8.0.20"}}, {}, "give `channels=`, `scale=`"),
        ({"metadata": ULTRALYTICS | {"task": "detect"}}, {}, "its task is detect"),
        ({"metadata": {"names": "{0: 'a', 2: 'b'}"}}, LOGITS, "`ignore_metadata=`"),
        ({"shape": ("N", "C", "H", "W")}, LOGITS, "give `size=`, `layout=`$"),
        ({}, LOGITS | {"size": 16}, "the file says 8"),
        ({}, LOGITS | {"classes": ["a", "b"]}, "gives 3 scores, but 2 classes"),
        ({}, LOGITS | {"classes": ["a", "A", "b"]}, "named twice"),
        ({}, LOGITS | {"mean": [123]}, "but `scale=` is 1"),
        ({}, LOGITS | {"scale": 255, "mean": [0.5]}, "but `scale=` is 255"),
        ({}, LOGITS | {"mean": [0.5, 0.5]}, "one for each channel"),
        ({}, LOGITS | {"std": [0]}, "std"),
        ({"shape": ("N", 192)}, LOGITS, "four axes"),
        ({"shape": ("N", 3, 4, 16)}, LOGITS, "only squares"),
        ({"shape": ("N", 12, 4, 4)}, LOGITS, "1 or 3 channels"),
        ({"last": [node("Relu", ["pixels"], ["logits"])]}, LOGITS, "no row of class scores"),
        ({"last": SOFTMAX, "matrix": MATRIX[:, :1]}, PLAIN | {"classes": ["a", "b"]}, "always 1"),
        ({"last": SIGMOID}, LOGITS, "`outputs=` is logits, but the file says sigmoid"),
        ({"last": HIDDEN_SIGMOID}, PLAIN | {"outputs": "probabilities"}, "may be those of a sigmoid"),
        ({}, PLAIN | {"outputs": "sigmoid"}, "are not values from 0 to 1"),
        ({"last": HIDDEN_SOFTMAX}, PLAIN | {"outputs": "sigmoid-logits"}, "that sum to 1"),
        ({}, LOGITS | {"classes": ["a"]}, "gives 3 scores, but 1 class"),
        ({"matrix": MATRIX[:, :1]}, LOGITS, "gives one score"),
        ({"matrix": MATRIX * np.nan}, LOGITS, "not finite"),
        ({"outputs": ("flat", "logits")}, LOGITS, "`output_name=`"),
        ({"last": NOISE}, LOGITS, "does not repeat its answers"),
    ],
)
def test_refusals(write, folder, file, said, message):
    with pytest.raises(CelEdgeError, match=f"net.onnx: .*{message}"):
        import_networks([Network(write(**file), **said)], folder)
    assert not folder.exists()


def test_wrong_metadata_can_be_ignored(write, folder):
    import_networks([Network(write(metadata=ULTRALYTICS), **LOGITS)], folder, ignore_metadata=True)
    np.testing.assert_allclose(answers(folder), EXPECTED, atol=1e-5)


def test_members_need_the_same_classes_and_a_weight_each(write, folder):
    networks = [Network(write(), **LOGITS), Network(write(), **LOGITS | {"classes": ["a", "b", "d"]})]
    with pytest.raises(SettingError, match="the same ones"):
        import_networks(networks, folder)
    with pytest.raises(SettingError, match="`beta=`"):
        import_networks(networks, folder, beta=[1])


@pytest.mark.parametrize("damage", ["net.onnx", "weights.data", b"", b"no protobuf"])
def test_a_missing_or_damaged_file_is_named(write, folder, tmp_path, damage):
    path = write(save_as_external_data=True, location="weights.data")
    path.write_bytes(damage) if isinstance(damage, bytes) else (tmp_path / damage).unlink()
    with pytest.raises(CelEdgeError, match=r"net\.onnx: "):
        import_networks([Network(path, **LOGITS)], folder)


def test_it_needs_onnx_and_never_torch(write, folder):
    script = (
        "import sys; sys.modules['torch'] = None\n"
        "from cel_edge.cli.import_ import import_networks\n"
        "assert 'onnx' not in sys.modules\n"
        "import_networks(sys.argv[1:2], sys.argv[2])\n"
        "sys.modules['onnx'] = None\n"
        "import_networks(sys.argv[1:2], sys.argv[2])"
    )
    path = write(last=SOFTMAX, metadata=ULTRALYTICS)
    result = subprocess.run(
        [sys.executable, "-c", script, path, folder], capture_output=True, text=True, timeout=600
    )
    assert (folder / "primary.onnx").exists()
    assert "needs the onnx extra" in result.stderr


def test_timm_predicts_the_same(folder, tmp_path):
    timm = pytest.importorskip("timm")
    import torch
    from PIL import Image

    torch.manual_seed(0)
    network = timm.create_model("test_resnet", num_classes=3).eval()
    config = timm.data.resolve_model_data_config(network)
    config |= {"input_size": (3, 56, 56), "crop_pct": 0.875, "mean": (0.4, 0.5, 0.6), "std": (0.2, 0.3, 0.25)}
    cells = np.random.default_rng(0).integers(0, 256, (6, 9, 13, 3), np.uint8)
    pictures = cells.repeat(11, axis=1).repeat(11, axis=2)
    inputs = torch.stack([timm.data.create_transform(**config)(Image.fromarray(each)) for each in pictures])
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        network.fc.weight *= 2 / network(inputs).std(dim=0).mean()  # so that the pictures' answers differ
        network.fc.bias -= network(inputs).mean(dim=0)
        expected = network(inputs).softmax(dim=1).numpy()
        torch.onnx.export(network, (inputs[:1],), tmp_path / "timm.onnx", verbose=False)
    said = (
        LOGITS
        | {name: config[name] for name in ("mean", "std", "crop_pct", "interpolation")}
        | {"fit": "crop"}
    )
    import_networks([Network(tmp_path / "timm.onnx", **said)], folder)
    assert np.ptp(expected, axis=0).min() > 0.2
    np.testing.assert_allclose(answers(folder, pictures), expected, atol=2e-3)
    summary = onnx.load(folder / "primary.onnx").graph.output[1]
    assert summary.type.tensor_type.shape.dim[1].dim_value % 5 == 0, "a layer is pooled"
    assert summary.type.tensor_type.shape.dim[1].dim_value != 195, "and not the pixels"
    assert b"site-packages" not in (folder / "primary.onnx").read_bytes()
