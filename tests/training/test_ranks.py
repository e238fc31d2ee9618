import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from cel_edge import Classifier, find_images

# Runs the command, and reports what each rank wrote and where its weights ended up.
SCRIPT = """
import os, sys
from cel_edge.cli import main
from cel_edge.training.loop import fit

rank, real = os.environ["RANK"], fit.Trainer.fit

def watch(event, arguments):
    if event == "open" and sys.argv[4] in str(arguments[0]) and arguments[2] & (os.O_WRONLY | os.O_RDWR):
        os.write(1, f"wrote {rank}\\n".encode())

def report(self, earlier, samples):
    member = real(self, earlier, samples)
    total = sum(float(values.double().sum()) for values in member.network.state_dict().values())
    os.write(1, f"member {len(earlier)} {total}\\n".encode())
    return member

sys.addaudithook(watch)
fit.Trainer.fit = report
main()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_ranks_train_one_model_and_only_the_first_writes(training_set, other_set, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launch = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    train = ["train", training_set, "-o", tmp_path / "m", "--epochs=8", "--device=cpu", "--threads=1"]
    lines = subprocess.check_output(
        [sys.executable, *launch, "--local-addr=127.0.0.1", tmp_path / "script.py", *train],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        text=True,
        timeout=240,
    ).splitlines()
    assert {line for line in lines if line.startswith("wrote")} == {"wrote 0"}
    members = [line for line in lines if line.startswith("member")]
    assert (len(members), len(set(members))) == (4, 2)
    assert sum(line.startswith("Wrote model") for line in lines) == 1
    results = Classifier.load(tmp_path / "m", keep_unfamiliar=True).predict_many(find_images([other_set]))
    assert np.mean([result.label == Path(result.path).parent.name for result in results]) > 0.9
