"""The servers that serve.py compares with. Each runs only a model's primary, without cel-edge installed.

`python serve_peers.py NAME MODEL PORT` listens on 127.0.0.1, keeps no access log, and answers at /predict.

plain     FastAPI as its tutorial uses it: a form upload, Pillow, and ONNX Runtime's default threads
tuned     FastAPI with the file as the body, OpenCV decoding straight to grey, and a core for each request
litserve  LitServe with a worker for each core and the tuned decoding. It takes bytes only in a form
"""

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import cv2
import numpy as np
import onnxruntime
import uvicorn
from fastapi import FastAPI, Request, UploadFile
from fastapi.concurrency import run_in_threadpool
from litserve import LitAPI, LitServer
from PIL import Image

HOST = "127.0.0.1"


class Primary:
    def __init__(self, model: str, threads: int) -> None:
        manifest = json.loads(Path(model, "manifest.json").read_text("utf-8"))
        member = manifest["members"][0]
        self.classes = manifest["classes"]
        self.shape = (member["input"]["size"], member["input"]["size"])
        self.grey = member["input"]["channels"] == 1
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self.session = onnxruntime.InferenceSession(
            Path(model, member["file"]), options, ["CPUExecutionProvider"]
        )
        cv2.setNumThreads(0)

    def with_opencv(self, body: bytes) -> dict[str, Any]:
        flags = cv2.IMREAD_GRAYSCALE if self.grey else cv2.IMREAD_COLOR_RGB
        image = cv2.imdecode(np.frombuffer(body, np.uint8), flags)
        return self.classify(cv2.resize(image, self.shape, interpolation=cv2.INTER_AREA))

    def with_pillow(self, file: BinaryIO) -> dict[str, Any]:
        image = Image.open(file).convert("L" if self.grey else "RGB")
        return self.classify(np.asarray(image.resize(self.shape)))

    def classify(self, pixels: np.ndarray) -> dict[str, Any]:
        (logits,) = self.session.run(["logits"], {"pixels": pixels.reshape(1, *self.shape, -1)})[0]
        odds = np.exp(logits - logits.max())
        return {"label": self.classes[odds.argmax()], "confidence": float(odds.max() / odds.sum())}


def run_fastapi(predict: Callable[..., Any], port: int) -> None:
    app = FastAPI()
    app.get("/health")(lambda: "ok")
    app.post("/predict")(predict)
    uvicorn.run(app, host=HOST, port=port, log_level="error")


def run_plain(model: str, port: int) -> None:
    primary = Primary(model, threads=0)

    def predict(file: UploadFile) -> dict[str, Any]:
        return primary.with_pillow(file.file)

    run_fastapi(predict, port)


def run_tuned(model: str, port: int) -> None:
    primary = Primary(model, threads=1)

    async def predict(request: Request) -> dict[str, Any]:
        return await run_in_threadpool(primary.with_opencv, await request.body())

    run_fastapi(predict, port)


class LitPrimary(LitAPI):
    def __init__(self, model: str) -> None:
        super().__init__()
        self.folder = model

    def setup(self, device: str) -> None:
        self.primary = Primary(self.folder, threads=1)

    def decode_request(self, request: Request) -> bytes:
        return request["file"].file.read()

    def predict(self, body: bytes) -> dict[str, Any]:
        return self.primary.with_opencv(body)


def run_litserve(model: str, port: int) -> None:
    server = LitServer(LitPrimary(model), accelerator="cpu", workers_per_device=os.cpu_count())
    server.run(host=HOST, port=port, log_level="error", generate_client_file=False)


if __name__ == "__main__":
    name, folder, port_text = sys.argv[1:]
    {"plain": run_plain, "tuned": run_tuned, "litserve": run_litserve}[name](folder, int(port_text))
