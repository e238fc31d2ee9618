import platform
import struct
import subprocess
import sys
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from dicom_files import make, saved

from cel_edge.errors import ImageError
from cel_edge.images import decode, memory


def test_the_limit_on_decoded_bytes_is_judged_from_the_header():
    data = bytearray(cv2.imencode(".png", np.zeros((4, 4, 4), np.uint16))[1])
    data[16:24] = struct.pack(">II", 12_200, 12_200)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    with pytest.raises(ImageError, match="512 MiB once decoded") as caught:
        decode(data)
    assert caught.value.cause == "too_large"


def test_threads_share_one_budget():
    second_is_in = threading.Event()

    def second():
        with memory.room_for(memory.BUDGET_BYTES // 2):
            second_is_in.set()

    with ThreadPoolExecutor(1) as pool:
        with memory.room_for(memory.BUDGET_BYTES // 2):
            pool.submit(second).result(60)
        second_is_in.clear()
        with memory.room_for(2 * memory.BUDGET_BYTES):
            pool.submit(second)
            assert not second_is_in.wait(0.1)
        assert second_is_in.wait(60)


CAPPED = """
import resource, sys
import cv2
from cel_edge.errors import ImageError
from cel_edge.images import decode
cv2.setNumThreads(0)
for path in sys.argv[1:]:
    decode(path + ".small")
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + (6 << 20), resource.RLIM_INFINITY))
for path in sys.argv[1:]:
    try:
        decode(path)
    except ImageError as error:
        print(error.cause)
"""


@pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="needs Linux, and no emulator"
)
def test_a_lack_of_memory_is_not_called_damage(encode, tmp_path):
    kinds = ["JPEG", "PNG", "TIFF", "WEBP", "DICOM"]
    for kind in kinds:
        for name, side in ((kind, 4000), (f"{kind}.small", 8)):
            pixels = np.zeros((side, side), np.uint8)
            (tmp_path / name).write_bytes(saved(make(pixels)) if kind == "DICOM" else encode(pixels, kind))
    command = [sys.executable, "-c", CAPPED, *kinds]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True, timeout=120)
    assert output.stdout.split() == ["no_memory"] * len(kinds)
