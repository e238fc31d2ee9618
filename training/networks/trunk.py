"""Where a network's trunk ends and its tail begins."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor

from cel_edge.errors import SettingError
from cel_edge.model.manifest import PixelInput

from .backbones import Network

# Features at this stride tell foreign images apart. Later ones know little but the classes.
_STRIDE = 16
_STEM_STRIDE = 4
_LARGEST_STEM = 0.2  # of the parameters


@dataclass(frozen=True)
class Trunk:
    end: str  # the backbone's module whose output is the trunk's
    parameters: frozenset[str]
    shape: tuple[int, ...]  # of its output for one image


@contextmanager
def intercept(network: Network, end: str, change: Callable[[Tensor], Tensor]) -> Iterator[None]:
    """Pass the output of the backbone's module `end` through `change`."""
    module = network.backbone.get_submodule(end)
    with module.register_forward_hook(lambda _module, _inputs, output: change(output)):
        yield


def find_stem(network: Network, spec: PixelInput) -> frozenset[str]:
    """The first layers' parameters. Edges need no fine-tuning, and their large maps are slow to train."""
    names = find_trunk(network, spec, _STEM_STRIDE).parameters
    sizes = {name: parameter.numel() for name, parameter in network.named_parameters()}
    # In a backbone that cannot be cut early, the first cut holds nearly everything.
    return names if sum(sizes[name] for name in names) <= _LARGEST_STEM * sum(sizes.values()) else frozenset()


def find_trunk(network: Network, spec: PixelInput, stride: int = _STRIDE) -> Trunk:
    """The last stage up to `stride` that every path from the pixels to the logits goes through."""
    network = copy.deepcopy(network).cpu().eval().requires_grad_()
    names, parameters = zip(*network.named_parameters(), strict=True)
    outputs: list[Tensor] = []

    def cut(output: Tensor) -> Tensor:
        outputs.append(output.detach().clone())
        return outputs[-1]

    for end in _candidates(network, stride):
        images = torch.zeros(1, spec.channels, spec.size, spec.size, requires_grad=True)
        try:
            with intercept(network, end, cut):
                logits = network(images)
        except AttributeError:  # no such module, or its output is not one tensor
            continue
        bypass, *gradients = torch.autograd.grad(logits.sum(), [images, *parameters], allow_unused=True)
        if bypass is None:
            own = frozenset(name for name, g in zip(names, gradients, strict=True) if g is None)
            return Trunk(end, own, tuple(outputs[-1].shape[1:]))
    raise SettingError("this backbone has no stage that all its features pass through; choose another")


def _candidates(network: Network, stride: int) -> Iterator[str]:
    stages = list(getattr(network.backbone, "feature_info", ()))
    if len({stage["reduction"] for stage in stages}) == 1:  # a plain transformer has one stride throughout
        stages = stages[: max(1, len(stages) * 3 // 4)]
    for stage in reversed(stages):
        if stage["reduction"] <= stride:
            # A stage's marked point may lie inside a block, beside a skip connection; then try the block.
            parts = stage["module"].split(".")
            yield from (".".join(parts[:depth]) for depth in range(len(parts), 0, -1))
    yield from (name for name, _ in network.backbone.named_children())


def start_training(network: Network, frozen: frozenset[str], shared: bool) -> None:
    """Put the network in training mode. If members share the frozen part, its statistics must not move."""
    network.train()
    for name, parameter in network.named_parameters():
        parameter.requires_grad_(name not in frozen)
    for module in network.modules() if shared else ():
        own = list(module.parameters())
        if own and not any(parameter.requires_grad for parameter in own):
            module.eval()


def copy_trunk(primary: Network, member: Network, trunk: frozenset[str]) -> None:
    """Give `member` the primary's trunk, with its batch statistics, since that is the one that will run."""
    layers = {name.rpartition(".")[0] for name in trunk}
    shared: dict[str, Tensor] = {name: primary.get_parameter(name) for name in trunk}
    for name, values in primary.named_buffers():
        if name.rpartition(".")[0] in layers:
            shared[name] = values
    member.load_state_dict(shared, strict=False)
