"""Tell the format of a picture from its first bytes or its name."""

import mmap
import re

Encoded = bytes | mmap.mmap

SIGNATURE_BYTES = 132

# DICOM comes first because its preamble may hold a TIFF header. Old exports have no preamble and begin
# with a tag of group 2 or 8, and its type or length. JPEG XL and the last two are known only so that an
# error can name them.
_SIGNATURES = re.compile(
    rb"(?P<DICOM>.{128}DICM|[\x02\x08]\0[\0-\x70]\0(?:AE|CS|DA|LO|OB|SH|SQ|TM|UI|UL|[^\0]\0\0\0)"
    rb"|\x08\0[\x01\x05\x08\x16]\0\0\0\0\0|\0\x08\0[\0-\x70](?:CS|DA|TM|UI|UL))"
    rb"|(?P<JPEG>\xff\xd8\xff)"
    rb"|(?P<PNG>\x89PNG\r\n\x1a\n)"
    rb"|(?P<TIFF>II[*+]\0|MM\0[*+])"
    rb"|(?P<BMP>BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0)"
    rb"|(?P<WebP>RIFF.{4}WEBP)"
    rb"|(?P<AVIF>.{4}ftyp(?:m[is]f1(?:.{4}){1,6})?avi[fs])"
    rb"|(?P<HEIC>.{4}ftyp(?:hei[cxms]|hev[cx]|m[is]f1))"
    rb"|(?P<GIF>GIF8[79]a)"
    rb"|(?P<JPEG_2000>\0\0\0\x0cjP  |\xff\x4f\xff\x51)"
    rb"|(?P<JPEG_XL>\0\0\0\x0cJXL |\xff\x0a)"
    rb"|(?P<Netpbm>P[1-6]\s+[\d#])"
    rb"|(?P<Photoshop>8BPS\0)"
    rb"|(?P<OpenEXR>\x76\x2f\x31\x01)",
    re.DOTALL,
)

# Unsupported pictures are here too: they must become errors, not be passed over.
PICTURE_SUFFIX = re.compile(
    r"\.(jpe?g|jpe|jfif|a?png|tiff?|bmp|dib|webp|dcm|dicom|dic|ima"
    r"|hei[cf]|hif|avif|gif|jp2|j2k|jpx|jls|jxl|p[bgpn]m|psd|exr|tga|dng|cr[23]|nef|arw|orf|raf|rw2"
    r"|nii|nii\.gz|nrrd|mha|svs|ndpi)\Z",
    re.IGNORECASE,
)


def identify(data: Encoded) -> str | None:
    """The name of the picture format that `data` begins like, if any."""
    match = _SIGNATURES.match(data)
    return match.lastgroup.replace("_", " ") if match and match.lastgroup else None
