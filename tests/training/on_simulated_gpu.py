"""Train in several ways on the simulated GPU, and print what came of each as JSON. See test_gpu.py."""

import json
import logging
import sys
from contextlib import suppress
from pathlib import Path
from unittest import mock

import simulated_gpu
import timm
import torch

from cel_edge.errors import DeviceError
from cel_edge.training import plan, run, train
from cel_edge.training.experts import features
from cel_edge.training.loop import batches, optimizer
from cel_edge.training.loop.workspace import Workspace

DATA, FOLDER = map(Path, sys.argv[1:])
notes = []


class Notes(logging.Handler):
    def emit(self, record):
        notes.append(record.getMessage())


def on(device, name, **settings):
    with mock.patch.object(run, "choose_device", lambda *_: device):
        return train(DATA, FOLDER / name, **{"epochs": 4, "threads": 1} | settings)


def accuracy_without_export(name, device=simulated_gpu.DEVICE, **settings):
    """The last network's, on the validation images."""

    def score(job, trained, *_):
        labels = trained.trainer.targets.values[trained.trainer.validation]
        return float((trained.networks[-1].probabilities.argmax(axis=2) == labels).mean())

    with mock.patch.object(run, "publish", score):
        return on(device, name, **settings)


def whole_run():
    create = timm.create_model
    devices = set()
    extract = features.extract

    def watched(encoder, pixels, device):
        devices.add(next(encoder.parameters()).device.type)
        return extract(encoder, pixels, device)

    with (
        mock.patch.object(timm, "create_model", lambda name, pretrained, **more: create(name, **more)),
        mock.patch.object(plan, "_LARGEST_EXPERT", 32),
        mock.patch.object(features, "extract", watched),
    ):
        summary = on(simulated_gpu.DEVICE, "whole", expert="test_resnet", epochs=6)
    in_half = simulated_gpu.convolutions[torch.float16]
    return {"accuracy": summary.accuracy, "experts_on": sorted(devices), "half_convolutions": in_half}


def recipes():
    timm_network = {"backbone": "test_efficientnet", "weights": "random", "size": 32}
    each = {
        "standard": timm_network | {"augment": "standard", "complement_size": 48},
        "rotate-flip": {"augment": "rotate-flip", "recipe": "paper"},
        "cached trunk": timm_network | {"freeze": "trunk", "augment": "none"},
        "independent": {"method": "average"},
    }
    return {name: accuracy_without_export(name, epochs=1, **settings) for name, settings in each.items()}


def moved_between_devices():
    def resumed(name, first, second):
        save = Workspace.save

        def save_and_stop(self, member, state):
            save(self, member, state)
            raise KeyboardInterrupt

        with suppress(KeyboardInterrupt), mock.patch.object(Workspace, "save", save_and_stop):
            accuracy_without_export(name, first, complements=0)
        return accuracy_without_export(name, second, complements=0, resume=True)

    cpu = torch.device("cpu")
    return [resumed("down", simulated_gpu.DEVICE, cpu), resumed("up", cpu, simulated_gpu.DEVICE)]


def small_memory():
    with mock.patch.object(simulated_gpu.Memory, "most_images", 5):
        accuracy = accuracy_without_export("parts", complements=0, batch=16, epochs=6)
    with mock.patch.object(simulated_gpu.Memory, "most_images", 1):
        try:
            accuracy_without_export("none", complements=0)
        except DeviceError as error:
            return {
                "accuracy": accuracy,
                "notes": [note for note in notes if "memory" in note],
                "error": str(error),
            }
    return None


def overflowing_scale():
    """Adam counts the steps that it really took."""
    with mock.patch.object(optimizer, "_FIRST_LOSS_SCALE", 2.0**26), mock.patch.object(Workspace, "remove"):
        accuracy_without_export("scale", complements=0, epochs=1, batch=8)
    state = torch.load(FOLDER / "scale.checkpoints" / "member-0.pt", map_location="cpu")["descent"]
    return {"steps": int(state["optimizer"]["state"][0]["step"]), "scale": state["scaler"]["scale"]}


def planted_fault():
    """The labels are left on the CPU."""
    on_device = batches.Feed.on_device

    def faulty(self, array):
        return torch.from_numpy(array) if array.ndim == 1 else on_device(self, array)

    with mock.patch.object(batches.Feed, "on_device", faulty):
        try:
            accuracy_without_export("fault")
        except RuntimeError as error:
            return str(error)
    return None


logging.getLogger("cel_edge").addHandler(Notes())
trials = (whole_run, recipes, moved_between_devices, small_memory, overflowing_scale, planted_fault)
print(json.dumps({trial.__name__: trial() for trial in trials}))
