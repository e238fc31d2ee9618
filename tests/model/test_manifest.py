import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cel_edge.errors import ModelError
from cel_edge.model.manifest import parse_manifest


def valid():
    member = {"file": "primary.onnx", "sha256": "0" * 64, "weight": 0.6, "temperature": 1.5}
    return {
        "format": 1,
        "classes": ["a", "b"],
        "members": [
            member | {"input": {"size": 8, "channels": 1, "fit": "stretch"}},
            member | {"file": "complement-1.onnx", "weight": 0.4, "input": "features"},
        ],
        "alpha": 0.7,
        "offset": [0, 0],
    }


def changed(path, value):
    document = place = valid()
    for key in path[:-1]:
        place = place[key]
    place[path[-1]] = value
    return json.dumps(document).encode()


def places(value, path=()):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield (*path, key)
        if isinstance(item, dict | list):
            yield from places(item, (*path, key))


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        (("format",), 3, "newer"),
        (("members", 0, "file"), "../primary.onnx", "file"),
        (("members", 0, "file"), "/etc/primary.onnx", "file"),
        (("members", 0, "file"), "C:\\primary.onnx", "file"),
        (("members", 0, "file"), "..", "file"),
        (("members", 0, "weight"), 0.5, "sum to 1"),
        (("members", 0, "temperature"), 0, "temperature"),
        (("members", 0, "input"), "features", "primary must take pixels"),
        (("members", 0, "input", "size"), 100_000, "size"),
        (("classes",), ["a", "a"], "twice"),
        (("offset",), [0], "offset"),
        (("alpha",), 1.5, "alpha"),
        (("heatmaps",), [], "each member"),
        (("surprise",), 1, "surprise"),
    ],
)
def test_a_bad_manifest_is_refused_with_its_cause(path, value, cause):
    with pytest.raises(ModelError, match=f"^m/manifest.json: .*{cause}"):
        parse_manifest(changed(path, value), "m/manifest.json")


leaves = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5)
values = st.recursive(
    leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner)
)


@settings(max_examples=300)
@given(st.builds(changed, st.sampled_from(list(places(valid()))), values) | st.binary())
def test_any_manifest_is_refused_or_sound_and_survives_a_round_trip(text):
    try:
        manifest = parse_manifest(text, "m")
    except ModelError:
        return
    assert parse_manifest(manifest.encode(), "m") == manifest
    assert sum(member.weight for member in manifest.members) == pytest.approx(1, abs=1e-5)
    assert not any(set(entry.file) & set("/\\:") for entry in manifest.files())
