"""The ways to classify a list of files that speed.py times. Peers run without cel-edge installed.

`python contenders.py JOB.json NAME` sets one up. For each line on standard input it then classifies all the
files, and prints its rate and its peak memory.
"""

import contextlib
import json
import math
import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

os.environ.update(
    ORT_DISABLE_TELEMETRY="1", YOLO_OFFLINE="true", YOLO_AUTOINSTALL="False", YOLO_VERBOSE="false"
)

import cv2
import numpy as np
from contest import Job, Run, network_input, timed_each

_ROUND_SECONDS = 1  # A contender that is done sooner gets the files several times over.
_BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"  # the shipped primary's
_UNTIL_THE_END = contextlib.ExitStack()


def ours(job: Job) -> Run:
    from cel_edge import Classifier
    from cel_edge.model import read_model
    from cel_edge.predict_files import predict_files

    cv2.setNumThreads(0)  # as the command does
    classifier = Classifier(read_model(job.model), device="cpu", threads=job.threads)

    def run() -> None:
        predict_files(classifier, job.files, job.work / "rows.jsonl", overwrite=True)

    return run


def ours_one_by_one(job: Job) -> Run:
    from cel_edge import Classifier

    return partial(
        timed_each, Classifier.load(job.model, device="cpu", threads=job.threads).predict, job.files
    )


def floor(job: Job) -> Run:
    """Scaled decoding and the members that ran, on every core, with every choice known beforehand."""
    from cel_edge.inference.members import Members
    from cel_edge.model import read_model

    cv2.setNumThreads(0)
    members = Members(read_model(job.model), "cpu", 1)
    pool = ThreadPoolExecutor(job.threads)

    def classify(start: int) -> None:
        images = [job.scaled(index) for index in range(start, min(start + 8, len(job.files)))]
        outputs = members.primary(images)
        hard = np.flatnonzero(job.hard[start : start + 8])
        if len(hard):
            members.complements([images[row] for row in hard], {k: v[hard] for k, v in outputs.items()})

    def run() -> None:
        list(pool.map(classify, range(0, len(job.files), 8)))

    return run


def plain(job: Job, members: int | None = 1) -> Run:
    sessions = job.sessions(members)

    def classify(file: str) -> None:
        image = cv2.imread(file)
        for session, member in zip(sessions, job.members, strict=False):
            pixels = network_input(image, member["input"]["size"], channels=member["input"]["channels"])
            session.run(["logits"], {"pixels": pixels})

    return partial(timed_each, classify, job.files)


def _openvino(job: Job, inputs: Callable[[], Iterable[Any]], fp32: bool = True) -> Run:
    import openvino as ov

    core = ov.Core()
    model = core.read_model(job.primary)
    model.reshape([1, job.size, job.size, 1])
    config = {"PERFORMANCE_HINT": "THROUGHPUT", "INFERENCE_NUM_THREADS": job.threads}
    if fp32:  # Left alone it uses bfloat16 where the CPU has that.
        config["INFERENCE_PRECISION_HINT"] = "f32"
    compiled = core.compile_model(model, "CPU", config)
    if not fp32:
        print("OpenVINO's default precision here:", compiled.get_property("INFERENCE_PRECISION_HINT"))
    queue = ov.AsyncInferQueue(compiled)
    labels: dict[int, int] = {}
    queue.set_callback(
        lambda request, index: labels.update({index: request.get_output_tensor(0).data.argmax()})
    )

    def run() -> None:
        for index, pixels in enumerate(inputs()):
            queue.start_async(pixels, index)
        queue.wait_all()

    return run


def openvino(job: Job, flag: int = cv2.IMREAD_COLOR, fp32: bool = True) -> Run:
    return _openvino(
        job, lambda: (network_input(cv2.imread(file, flag), job.size) for file in job.files), fp32
    )


def openvino_with_our_decoding(job: Job) -> Run:
    pool = ThreadPoolExecutor(job.threads)

    def read(index: int) -> Any:
        return network_input(job.scaled(index), job.size, cv2.INTER_AREA)

    return _openvino(job, lambda: pool.map(read, range(len(job.files))))


def _dicom_input(size: int, plugin: str, file: str) -> Any:
    """pydicom's decoding and windowing. The cheap steps come after the resize, which favours it."""
    import pydicom

    dataset = pydicom.dcmread(file)
    values = pydicom.pixels.pixel_array(dataset, decoding_plugin=plugin)
    shown = pydicom.pixels.apply_voi_lut(pydicom.pixels.apply_modality_lut(values, dataset), dataset)
    small = network_input(shown, size) * (255 / (2**dataset.BitsStored - 1))
    return (255 - small if dataset.PhotometricInterpretation == "MONOCHROME1" else small).astype(np.uint8)


def _fastest_plugin(job: Job) -> str:
    import pydicom

    syntax = pydicom.dcmread(job.files[0], stop_before_pixels=True).file_meta.TransferSyntaxUID
    times = {}
    for plugin in pydicom.pixels.get_decoder(syntax).available_plugins:
        with contextlib.suppress(RuntimeError):  # A plug-in may refuse this depth.
            _dicom_input(job.size, plugin, job.files[0])
            start = time.process_time()
            _dicom_input(job.size, plugin, job.files[0])
            times[plugin] = time.process_time() - start
    return min(times, key=times.__getitem__, default="")


def openvino_with_pydicom(job: Job, processes: bool) -> Run:
    """Some plug-ins hold Python's lock, and so need processes in order to use every core."""
    cv2.setNumThreads(0)
    plugin = _fastest_plugin(job)
    pool: Executor = ThreadPoolExecutor(job.threads)
    if processes:
        pool = _UNTIL_THE_END.enter_context(
            ProcessPoolExecutor(job.threads, multiprocessing.get_context("spawn"))
        )
        print(f"pydicom's fastest plug-in here: {plugin or 'none is needed'}")
    return _openvino(job, lambda: pool.map(partial(_dicom_input, job.size, plugin), job.files))


def ultralytics(job: Job) -> Run:
    """It feeds a network RGB floats, so the primary gets three nodes in front that undo that."""
    import onnx
    import onnx.parser
    from ultralytics import YOLO

    size = job.size
    model = onnx.load(job.primary)
    front = onnx.parser.parse_model(
        f"""<ir_version: {model.ir_version}, opset_import: ["": 18]>
        front (float[1, 3, {size}, {size}] images) => (uint8[1, {size}, {size}, 1] bytes)
        <float[3, 1] to_grey = {{85, 85, 85}}> {{
            last = Transpose <perm = [0, 2, 3, 1]> (images)
            grey = MatMul (last, to_grey)
            bytes = Cast <to = 2> (grey)
        }}"""
    )
    merged = onnx.compose.merge_models(front, model, [("bytes", "pixels")], outputs=["logits"])
    onnx.helper.set_model_props(merged, {"task": "classify", "stride": "1", "imgsz": str([size, size])})
    onnx.save(merged, job.work / "ultralytics.onnx")
    network = YOLO(job.work / "ultralytics.onnx", task="classify")

    def run() -> None:
        (job.work / "files.txt").write_text("\n".join(job.files))
        for _ in network.predict(job.work / "files.txt", imgsz=size, stream=True, save=False, verbose=False):
            pass

    return run


def timm(job: Job) -> Run:
    """The primary's architecture and size, with timm's transform. Weights do not change its speed."""
    import timm
    import torch

    torch.set_num_threads(job.threads)
    network = timm.create_model(_BACKBONE, num_classes=2).eval().to(memory_format=torch.channels_last)
    transform = timm.data.create_transform(job.size)
    from torchvision.datasets.folder import default_loader

    loader = torch.utils.data.DataLoader(
        dict(zip(job.files, job.files, strict=True)),
        sampler=job.files,  # The workers would not see this list grow.
        batch_size=16,
        num_workers=job.threads,
        persistent_workers=True,
        multiprocessing_context="fork",
        collate_fn=lambda files: torch.stack([transform(default_loader(file)) for file in files]),
    )

    def run() -> None:
        with torch.inference_mode():
            for images in loader:
                network(images).argmax(dim=1)

    return run


CONTENDERS: dict[str, Callable[[Job], Run]] = {
    "cel-edge predict": ours,
    "cel-edge, one image at a time": ours_one_by_one,
    "The floor": floor,
    "OpenVINO": openvino,
    "OpenVINO, default precision": partial(openvino, fp32=False),
    "OpenVINO, decoding in grey": partial(openvino, flag=cv2.IMREAD_GRAYSCALE),
    "OpenVINO, with our decoding": openvino_with_our_decoding,
    "OpenVINO, pydicom in threads": partial(openvino_with_pydicom, processes=False),
    "OpenVINO, pydicom in processes": partial(openvino_with_pydicom, processes=True),
    "Plain ONNX Runtime script": plain,
    "Plain script, all members": partial(plain, members=None),
    "Ultralytics": ultralytics,
    "timm in PyTorch": timm,
}


def main() -> None:
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # some peers print
    job = Job(Path(sys.argv[1]))
    run = CONTENDERS[sys.argv[2]](job)
    for number, _ in enumerate(sys.stdin):
        if number == 0:
            run()  # This pass opens sessions and starts workers, so it says nothing of a round's length.
        start = time.perf_counter()
        each = run()
        seconds = time.perf_counter() - start
        memory = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
        reply = {"rate": len(job.files) / seconds, "memory": memory, "one": np.median(each) if each else None}
        print(json.dumps(reply), file=replies)
        if number == 0:
            job.repeat(math.ceil(_ROUND_SECONDS / seconds))


if __name__ == "__main__":
    with _UNTIL_THE_END:
        main()
