"""Orthanc, with a rule that forwards every study, against the node. Prints what came of it, as JSON.

Orthanc listens on every address, so this runs only in a network namespace that has nothing but loopback.
Its arguments are dcmtk's storescu, a model, an empty folder, and the images of one study.
"""

import json
import subprocess
import sys
import time
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from dicom_peers import Process, eventually, files_in

FORWARD_EVERY_STUDY = """
function OnStableStudy(study, tags, metadata)
  local request = {Resources = {study}, Synchronous = true}
  local sent = ParseJson(RestApiPost('/modalities/node/store', DumpJson(request, true)))
  print(string.format('forwarded %d, failed %d', sent.InstancesCount, sent.FailedInstancesCount))
end
"""


def fetch(path):
    with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:8042/{path}", timeout=60) as answer:
        return answer.read()


def main(storescu, model, folder, *images):
    assert not subprocess.check_output(["ip", "-o", "address"]), "not in a network namespace of its own"
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)

    folder = Path(folder)
    (folder / "forward.lua").write_text(FORWARD_EVERY_STUDY, encoding="utf-8")
    settings = {
        "StorageDirectory": str(folder / "orthanc"),
        "LuaScripts": [str(folder / "forward.lua")],
        "StableAge": 1,
        "DicomModalities": {"node": ["CEL_EDGE", "127.0.0.1", 11112]},
    }
    (folder / "orthanc.json").write_text(json.dumps(settings), encoding="utf-8")
    words = ["dicom-node", model, "--spool", folder / "spool", "--heatmaps", "--allow", "ORTHANC"]
    with (
        Process("Orthanc", folder / "orthanc.json") as orthanc,
        Process(sys.executable, "-m", "cel_edge", *words, "--send-to", "ORTHANC@127.0.0.1:4242") as node,
    ):
        node.listening()
        eventually(lambda: orthanc.said("Orthanc has started"))
        subprocess.run([storescu, "-aec", "ORTHANC", "127.0.0.1", "4242", *images], check=True, timeout=60)
        eventually(lambda: orthanc.said(f"forwarded {3 * len(images)},"))
        eventually(lambda: not files_in(folder / "spool"))
        echoes = sum("forwarded" in note for note in orthanc.notes)
        time.sleep(3)  # a loop would go round again within StableAge

        for instance in json.loads(fetch("instances")):
            (folder / f"{instance}.dcm").write_bytes(fetch(f"instances/{instance}/file"))
        forwards = [note.split("forwarded ")[1].strip() for note in orthanc.notes if "forwarded" in note]
        result = {
            "statistics": json.loads(fetch("statistics")),
            "forwards": forwards,
            "later forwards": len(forwards) - echoes,
            "rows": [json.loads(row) for row in node.rows],
        }
    print(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
