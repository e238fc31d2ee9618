"""Get the stored values of each frame out of a DICOM file. No message may quote a tag value."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from pydicom import Dataset, uid
from pydicom.encaps import generate_frames, parse_basic_offsets
from pydicom.pixels.decoders.base import get_decoder

from ..errors import ImageError
from .dicom_codecs import jpeg2000_frame, jpeg_frame, run_length
from .dicom_layout import StoredFrame, read_layout, stored_bits, to_rgb
from .dicom_tags import UNDEFINED_LENGTH, PixelElement, number
from .limits import check_frames
from .picture import Samples

READABLE_SYNTAXES = frozenset(
    {
        *uid.UncompressedTransferSyntaxes,
        uid.RLELossless,
        *uid.JPEGTransferSyntaxes,
        *uid.JPEGLSTransferSyntaxes,
        *uid.JPEG2000TransferSyntaxes,
        uid.UID("1.2.840.10008.1.2.4.53"),  # Two retired kinds of progressive JPEG, which dcmtk still writes.
        uid.UID("1.2.840.10008.1.2.4.55"),
    }
) - {uid.JPEG2000MC, uid.JPEG2000MCLossless}  # These mix their frames, which OpenJPEG does not undo.


class StoredFrames:
    """The frames of a file, which can be walked more than once."""

    def __init__(self, dataset: Dataset, element: PixelElement) -> None:
        self._dataset = dataset
        self._element = element
        self._syntax = _transfer_syntax(dataset)
        self.layout = read_layout(dataset, element)
        self._encapsulated = (
            element.length == UNDEFINED_LENGTH or self._syntax not in uid.UncompressedTransferSyntaxes
        )
        self.count = max(int(number(dataset, "NumberOfFrames") or 1), 1)
        check_frames(self.count)
        # There may be more frames than the tag admits to.
        if self._encapsulated:
            element.file.seek(element.start)
            self.count = max(self.count, len(parse_basic_offsets(element.file)))
        else:
            self.count = self._count_uncompressed()
        check_frames(self.count)

    def walk(self, start: int = 0) -> Iterator[StoredFrame]:
        layout = self.layout
        if not self._encapsulated:
            for index in range(start, self.count):
                yield StoredFrame(
                    layout.width, layout.height, layout.stored, partial(self._uncompressed, index)
                )
            return
        self._element.file.seek(self._element.start)
        streams = generate_frames(self._element.file, number_of_frames=self.count)
        for index in range(self.count):
            stream = next(streams, b"")
            if index < start:
                continue
            if self._syntax == uid.RLELossless:
                yield StoredFrame(
                    layout.width, layout.height, layout.stored, partial(run_length, stream, layout)
                )
            elif stream.startswith(b"\xff\xd8"):  # Writers often name another of the JPEG syntaxes.
                yield jpeg_frame(stream, layout, self._syntax)
            else:
                yield jpeg2000_frame(stream, layout)

    def _count_uncompressed(self) -> int:
        layout = self.layout
        frame_bits = layout.width * layout.height * layout.channels * layout.allocated
        if layout.photometric == "YBR_FULL_422":
            if self._element.length * 8 // frame_bits == self.count:  # It was expanded, and kept its tag.
                self.layout = layout._replace(photometric="YBR_FULL")
            else:
                frame_bits = frame_bits * 2 // 3
        if self._element.length * 8 < self.count * frame_bits:
            raise ValueError("the pixels are cut off")
        if frame_bits < 16:  # The element's padding could pass for more frames.
            return self.count
        return self._element.length * 8 // frame_bits

    def _uncompressed(self, index: int) -> Samples:
        element = self._element
        layout = self.layout
        source: Any = element.file
        if element.data is None:
            element.file.seek(element.start)
        else:
            source = memoryview(element.data)[element.start :]
        options: dict[str, Any] = {
            "rows": layout.height,
            "columns": layout.width,
            "samples_per_pixel": layout.channels,
            "photometric_interpretation": layout.photometric,
            "planar_configuration": layout.channels > 1 and number(self._dataset, "PlanarConfiguration") == 1,
            "bits_allocated": layout.allocated,
            "bits_stored": layout.stored,
            "pixel_representation": int(layout.signed),
            "number_of_frames": self.count,
            "pixel_keyword": element.keyword,
            "pixel_vr": element.vr,
            "view_only": True,
            "correct_unused_bits": False,  # That copies the frame twice, though nearly none needs it.
        }
        decoder = get_decoder(self._syntax)
        values, _ = decoder.as_array(source, index=index, validate=False, raw=True, **options)
        values = values.astype(values.dtype.newbyteorder("="), copy=False)
        return to_rgb(stored_bits(values, layout.stored, layout.high_bit), layout)


def _transfer_syntax(dataset: Dataset) -> uid.UID:
    syntax: uid.UID | None = dataset.file_meta.get("TransferSyntaxUID")
    if not syntax:  # Old exports have no meta header, and are never compressed.
        return uid.ExplicitVRLittleEndian if dataset.original_encoding[1] else uid.ExplicitVRBigEndian
    if syntax not in READABLE_SYNTAXES:
        raise ImageError(
            "this kind of DICOM compression is not supported; export the image without it", "unsupported"
        )
    return syntax
