"""What a request to /predict asks for: an image, as the body or in a form, and whether to draw a heatmap."""

import sys
from collections.abc import Iterable

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, File, FormParser, parse_options_header

from .replies import bad_request

_FORM = "multipart/form-data"
_FLAGS = {"true": True, "1": True, "": True, "false": False, "0": False}
_MALFORMED = "the form is malformed or cut off; check the boundary in its Content-Type header"
_ONE_FILE = "a form must hold one file, and no other field but heatmap; send each image in its own request"


def asks_for_heatmap(options: Iterable[tuple[str, str]]) -> bool:
    """An unknown option is refused, because its sender believes that it has an effect."""
    heatmap = False
    for name, value in options:
        if name != "heatmap" or value.lower() not in _FLAGS:
            raise bad_request("the only option is heatmap=true or heatmap=false, and the image is the body")
        heatmap = _FLAGS[value.lower()]
    return heatmap


def unpack(content_type: str, body: bytes) -> tuple[bytes, bool]:
    """The image's bytes, and whether a form's field asks for the heatmap. The file's name is not kept."""
    kind, parameters = parse_options_header(content_type)
    if kind.lower() != _FORM.encode():
        return body, False  # whatever type is declared: clients' defaults are seldom right
    images = []
    options = []
    for name, content in _parts(parameters.get(b"boundary"), body):
        if name == b"heatmap":
            options.append(("heatmap", content.decode("latin-1")))
        else:
            images.append(content)
    if len(images) != 1:
        raise bad_request(_ONE_FILE)
    return images[0], asks_for_heatmap(options)


def _parts(boundary: bytes | None, body: bytes) -> list[tuple[bytes | None, bytes]]:
    """Each part's name and content. Starlette's own reader would spool a large image to disk."""
    parts: list[tuple[bytes | None, bytes]] = []
    ended = []

    def add(name: bytes | None, content: bytes) -> None:
        parts.append((name, content))
        if len(parts) > 2:
            raise bad_request(_ONE_FILE)

    def on_field(field: Field) -> None:  # some clients give a file no name, which makes it a field
        add(field.field_name, field.value or b"")

    def on_file(file: File) -> None:
        file.file_object.seek(0)
        add(file.field_name, file.file_object.read())

    in_memory = {"MAX_MEMORY_FILE_SIZE": sys.maxsize}
    try:
        parser = FormParser(_FORM, on_field, on_file, lambda: ended.append(True), boundary, config=in_memory)
        parser.write(body)
    except FormParserError:
        raise bad_request(_MALFORMED) from None
    if not ended:
        raise bad_request(_MALFORMED)
    return parts
