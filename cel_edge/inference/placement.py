"""Choose where a model runs. An accelerator is chosen only after the model has passed its self-test there."""

import functools
import logging
from dataclasses import dataclass
from typing import get_args

from ..errors import DeviceError, SettingError
from ..model import Model
from ..system.gpu import Device, Gpu
from .members import Members
from .providers import PROVIDERS, Accelerator
from .self_test import run_self_test, with_self_test
from .sessions import runtime

# An operator's name stands in a graph as plain text.
_INT8_OPERATORS = (b"QuantizeLinear", b"DequantizeLinear")


@dataclass(frozen=True)
class Placement:
    device: str  # a key of PROVIDERS
    for_many: Members  # for worker threads, which have a core each
    for_one: Members  # for one image, with all cores on it

    @property
    def provider(self) -> str:
        return self.for_one.provider.name


def place(model: Model, device: Device, threads: int) -> Placement:
    """The model's members on `device`. A named accelerator that cannot run them is a DeviceError.

    "auto" takes the first accelerator that can, and otherwise the CPU, with a warning if it passed one over.
    """
    if device not in get_args(Device):
        raise SettingError(f"`device=` must be one of {', '.join(get_args(Device))}, not {device!r}")
    for candidate, provider in PROVIDERS.items():
        accelerator = provider.accelerator
        if accelerator is None or device not in ("auto", candidate):
            continue
        gpu = accelerator.find()
        if device == "auto" and not gpu.present:
            continue
        if device == "auto" and not accelerator.suits_int8 and _is_int8(model):
            continue
        try:
            members = _tested_members(model, candidate, accelerator, gpu)
        except DeviceError as error:
            if device != "auto":
                message = f"cannot run on {accelerator.title}: {error}. Mend that, or set `device=` to cpu"
                raise DeviceError(message, error.cause) from error
            _warn_once(f"running on the CPU although there is {accelerator.hardware}: {error}")
        else:
            return Placement(candidate, members, members)
    for_many = Members(model, "cpu", 1)
    return Placement("cpu", for_many, for_many if threads == 1 else Members(model, "cpu", threads))


def _tested_members(model: Model, device: str, accelerator: Accelerator, gpu: Gpu) -> Members:
    if gpu.problem:
        raise DeviceError(gpu.problem)
    members = Members(model, device, 1)
    with accelerator.first_run(runtime(), gpu):
        # A model that brings no known answers is held to those of this machine's CPU.
        known = model if model.manifest.self_test else with_self_test(model)
        run_self_test(known, members)
    return members


def _is_int8(model: Model) -> bool:
    graphs = [model.files[member.file] for member in model.manifest.members]
    return any(operator in graph for graph in graphs for operator in _INT8_OPERATORS)


@functools.cache
def _warn_once(message: str) -> None:
    logging.getLogger("cel_edge").warning("%s", message)
