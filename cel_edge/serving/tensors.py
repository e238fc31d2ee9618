"""The messages of the Open Inference Protocol, in JSON and with Triton's binary extension.

With the extension, the header Inference-Header-Content-Length gives the length of the JSON, and tensors
follow it as bytes. Each element of a BYTES tensor comes after its length, in 4 little-endian bytes.
"""

import base64
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from starlette.responses import Response

from .replies import Refusal, bad_request, json_reply

JSON_LENGTH = "Inference-Header-Content-Length"
MOST_IMAGES = 64

_NUMPY_TYPES = {"FP32": "<f4", "BOOL": "?"}


class _InputParameters(msgspec.Struct, frozen=True):
    binary_data_size: int | None = None


class _Input(msgspec.Struct):
    name: str
    shape: list[int]
    datatype: str
    parameters: _InputParameters | None = None
    data: msgspec.Raw = msgspec.Raw(b"[]")  # decoded only once the type and the shape are known to be right


class _OutputParameters(msgspec.Struct, frozen=True):
    binary_data: bool | None = None


class _Output(msgspec.Struct):
    name: str
    parameters: _OutputParameters | None = None


class _Parameters(msgspec.Struct, frozen=True):
    heatmap: bool = False
    binary_data_output: bool = False


class _Request(msgspec.Struct):
    inputs: list[_Input]
    id: str | None = None
    outputs: list[_Output] | None = None
    parameters: _Parameters | None = None


@dataclass(frozen=True)
class Question:
    """`outputs` has the name of each output that is wanted, and whether it is wanted as bytes."""

    id: str | None
    images: list[bytes]
    heatmap: bool
    outputs: Mapping[str, bool]


@dataclass(frozen=True)
class Tensor:
    name: str
    datatype: str
    shape: Sequence[int]
    values: Sequence[Any]  # flat, in row-major order


def read_question(body: bytes, json_length: str | None, known_outputs: Sequence[str]) -> Question:
    split = len(body) if json_length is None else _json_length(json_length, len(body))
    request = _decode(memoryview(body)[:split], _Request)
    parameters = request.parameters or _Parameters()
    outputs = {}
    for output in request.outputs or [_Output(name) for name in known_outputs]:
        if output.name not in known_outputs:
            raise bad_request(f"the model's outputs are {', '.join(known_outputs)}")
        binary = (output.parameters or _OutputParameters()).binary_data
        outputs[output.name] = parameters.binary_data_output if binary is None else binary
    if len(request.inputs) != 1:
        raise bad_request("the model takes one input, image")
    images = _images(request.inputs[0], memoryview(body)[split:])
    return Question(request.id, images, parameters.heatmap, outputs)


def tensors_reply(question: Question, name: str, version: str, tensors: Sequence[Tensor]) -> Response:
    outputs = []
    binary = []
    for tensor in tensors:
        output: dict[str, Any] = {"name": tensor.name, "datatype": tensor.datatype, "shape": tensor.shape}
        if question.outputs[tensor.name]:
            binary.append(_as_bytes(tensor))
            output["parameters"] = {"binary_data_size": len(binary[-1])}
        else:
            output["data"] = tensor.values
        outputs.append(output)
    message = {"model_name": name, "model_version": version, "outputs": outputs}
    if question.id is not None:
        message["id"] = question.id
    if not binary:
        return json_reply(message)
    text = json.dumps(message).encode()
    headers = {JSON_LENGTH: str(len(text))}
    return Response(b"".join([text, *binary]), headers=headers, media_type="application/octet-stream")


def _json_length(header: str, body_length: int) -> int:
    if not header.isdecimal() or len(header) > 10 or int(header) > body_length:
        raise bad_request(f"{JSON_LENGTH} must be the number of bytes of JSON at the start of the body")
    return int(header)


def _decode(text: memoryview | msgspec.Raw, kind: Any) -> Any:
    try:
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise bad_request(f"not a request of the Open Inference Protocol ({error})") from None


def _images(tensor: _Input, binary: memoryview) -> list[bytes]:
    if tensor.datatype != "BYTES" or not tensor.shape or tensor.shape[1:] not in ([], [1]):
        raise bad_request("the input must be BYTES of shape [N], with a whole image file in each element")
    count = math.prod(tensor.shape)
    if count < 1:
        raise bad_request("the input holds no image")
    if count > MOST_IMAGES:
        raise Refusal(413, "too_large", f"a request may hold at most {MOST_IMAGES} images")
    size = (tensor.parameters or _InputParameters()).binary_data_size
    if (size or 0) != len(binary):
        raise bad_request("the input's binary_data_size is not the number of bytes that follow the JSON")
    if size is None:
        return _from_base64(_decode(tensor.data, list[str | tuple[str]]), count)
    return _from_binary(binary, count)


def _from_base64(data: Sequence[str | tuple[str]], count: int) -> list[bytes]:
    if len(data) != count:
        raise bad_request("the input's data does not have as many elements as its shape")
    texts = [item if isinstance(item, str) else item[0] for item in data]
    try:
        return [base64.b64decode("".join(text.splitlines()), validate=True) for text in texts]
    except ValueError:
        raise bad_request(
            "in JSON, each element must be a file's bytes in base64, not a path or URL"
        ) from None


def _from_binary(binary: memoryview, count: int) -> list[bytes]:
    images = []
    end = 0
    for _ in range(count):
        start = end + 4
        end = start + int.from_bytes(binary[end:start], "little")
        images.append(bytes(binary[start:end]))
    if end != len(binary):
        raise bad_request("the binary input must be N files, each after its length in 4 little-endian bytes")
    return images


def _as_bytes(tensor: Tensor) -> bytes:
    if tensor.datatype != "BYTES":
        return np.array(tensor.values, _NUMPY_TYPES[tensor.datatype]).tobytes()
    encoded = [text.encode() for text in tensor.values]
    return b"".join(len(item).to_bytes(4, "little") + item for item in encoded)
