"""Images, a sender and an archive for the tests of the DICOM node. Everything stays on loopback."""

import socket
import subprocess
import threading
import time

import numpy as np
from handmade import halves
from pydicom import Dataset, FileMetaDataset, uid
from pynetdicom import AE, evt

HOST = "127.0.0.1"
PATIENCE = 120  # seconds; only a failing test waits that long
NAME, PATIENT_ID = "Müller^Jürgen", "PID-4711"
RESULT_CLASSES = (uid.ComprehensiveSRStorage, uid.SecondaryCaptureImageStorage)


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return value


def free_port():
    with socket.create_server((HOST, 0)) as probe:
        return probe.getsockname()[1]


def image(number=1, pixels=None, **tags):
    """A Secondary Capture that the handmade model calls `left`. A tag given as None is left out."""
    made = Dataset()
    made.file_meta = FileMetaDataset()
    made.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    made.set_pixel_data(halves(255, 0) if pixels is None else np.asarray(pixels), "MONOCHROME2", 8)
    usual = {
        "SpecificCharacterSet": "ISO_IR 100",
        "SOPClassUID": uid.SecondaryCaptureImageStorage,
        "SOPInstanceUID": f"2.25.{1000 + number}",
        "StudyInstanceUID": "2.25.1",
        "SeriesInstanceUID": "2.25.2",
        "InstanceNumber": number,
        "Modality": "OT",
        "PatientName": NAME,
        "PatientID": PATIENT_ID,
        "IssuerOfPatientID": "CLINIC",
        "PatientBirthDate": "19700101",
        "PatientSex": "M",
        "StudyDate": "20240102",
        "StudyTime": "101500",
        "StudyID": "7",
        "AccessionNumber": "ACC-1",
        "ReferringPhysicianName": "Doe^Jane",
    }
    for keyword, value in (usual | tags).items():
        if value is not None:
            setattr(made, keyword, value)
        elif keyword in made:
            delattr(made, keyword)
    return made


def store(port, *objects, caller="SCANNER", called="CEL_EDGE"):
    """The status of each store, with None where none came. None in place of the list is a refused call."""
    entity = AE(caller)
    for sop_class, syntax in {(each.SOPClassUID, each.file_meta.TransferSyntaxUID) for each in objects}:
        entity.add_requested_context(sop_class, syntax)
    association = entity.associate(HOST, port, ae_title=called)
    if not association.is_established:
        return None
    try:
        return [association.send_c_store(each).get("Status") for each in objects]
    finally:
        association.release()


class Archive:
    """Keeps every object for which `answer` gives a status of success or of warning."""

    def __init__(self):
        self.port = free_port()
        self.address = f"ARCHIVE@{HOST}:{self.port}"
        self.objects = []
        self.answer = lambda result: 0
        self._entity = AE("ARCHIVE")

    def start(self, classes=RESULT_CLASSES):
        self._entity.supported_contexts = []
        for sop_class in classes:
            self._entity.add_supported_context(sop_class)
        handlers = [(evt.EVT_C_STORE, self._on_store)]
        self._entity.start_server((HOST, self.port), block=False, evt_handlers=handlers)

    def stop(self):
        self._entity.shutdown()

    def wait_for(self, count):
        eventually(lambda: len(self.objects) >= count)
        return self.objects

    def _on_store(self, event):
        result = event.dataset
        result.file_meta = event.file_meta
        status = self.answer(result)
        if status in (0, 0xB000):
            self.objects.append(result)
        return status


class Process:
    """A program that runs until the `with` block ends. `rows` and `notes` gather its two outputs."""

    def __init__(self, *command):
        self.process = subprocess.Popen(
            [str(word) for word in command], stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8"
        )
        self.rows, self.notes = [], []
        self._readers = [
            threading.Thread(target=lines.extend, args=[pipe], daemon=True)
            for lines, pipe in ((self.rows, self.process.stdout), (self.notes, self.process.stderr))
        ]
        for reader in self._readers:
            reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.wait()
        self.process.stdout.close()
        self.process.stderr.close()

    def wait(self):
        status = self.process.wait(PATIENCE)
        for reader in self._readers:
            reader.join(PATIENCE)
        return status

    def said(self, text):
        return any(text in note for note in self.notes)

    def listening(self):
        eventually(lambda: self.said("Listening") or self.process.poll() is not None)
        assert self.said("Listening"), self.notes
        return self


def groups(report):
    """Each Measurement Group of a report, as a dictionary from an item's name to its value."""

    def value(item):
        if item.ValueType == "CODE":
            return item.ConceptCodeSequence[0].CodeMeaning
        if item.ValueType == "NUM":
            return float(item.MeasuredValueSequence[0].NumericValue)
        if item.ValueType == "IMAGE":
            return item.ReferencedSOPSequence[0]
        return item.get("TextValue") or item.UID

    return [
        {item.ConceptNameCodeSequence[0].CodeMeaning: value(item) for item in group.ContentSequence}
        for group in report.ContentSequence[-1].ContentSequence
    ]


def files_in(spool):
    """The images and results in a spool."""
    try:
        return sorted(spool.glob("**/*.dcm"))
    except FileNotFoundError:  # the node removed a folder while it was being listed
        return files_in(spool)
