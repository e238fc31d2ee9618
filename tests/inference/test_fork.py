import subprocess
import sys

import pytest

WORKER = """
import os, signal, sys
import numpy as np
from cel_edge import Classifier

image = np.tile(np.arange(1200) // 5, (900, 1)).astype(np.uint8)  # large enough for OpenCV's threads
classifier = Classifier.load(sys.argv[1], device="cpu", threads=2, full=True)
expected = classifier.predict(image)
if os.fork() == 0:
    signal.alarm(60)
    assert classifier.predict(image) == expected
    assert [result.label for result in classifier.predict_many([image] * 3)] == [expected.label] * 3
    del classifier
    sys.exit(7)
print(os.waitstatus_to_exitcode(os.wait()[1]), classifier.predict(image) == expected)
"""


@pytest.mark.posix
def test_a_worker_forked_after_loading_predicts_and_exits(handmade):
    command = [sys.executable, "-c", WORKER, handmade]
    assert subprocess.check_output(command, text=True, timeout=180) == "7 True\n"
