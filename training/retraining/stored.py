"""Read the members of a model that cel-edge trained back into PyTorch. Its ONNX files hold exact weights."""

import copy
import re
from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from cel_edge.errors import ModelError, SettingError
from cel_edge.inference.self_test import synthetic_pictures
from cel_edge.inference.sessions import Session
from cel_edge.model import CARD, Model
from cel_edge.model.manifest import FEATURES, LOGITS, PixelInput

from ..export.expert_graphs import ExpertGraph
from ..export.graphs import ComplementGraph, PrimaryGraph, TailGraph, plain_images
from ..export.onnx_writer import HALF, trace
from ..networks.backbones import Network, build_network
from ..networks.expert import Expert, Head, build_encoder
from ..networks.trunk import find_trunk
from ..settings import DEFAULT_BACKBONE, RANDOM_WEIGHTS, SMALL_CNN

_PREFIX = "network."  # of the tensors that kept their names in the export
_UNNAMED_GRAPH = "main_graph"  # the exporter's own name, which the files of version 0.1.0 have
_TOLERANCE = 5e-3  # of the largest logit
# The bits of a float32 of about 10¹⁰, which no real weight or constant comes near. Marks count up from here.
_FIRST_MARK = 0x5000_0000


class StoredMember:
    """One member's file."""

    def __init__(self, model: Model, index: int) -> None:
        self._model = model
        self._index = index
        self._entry = model.manifest.members[index]
        self.path = model.folder / self._entry.file
        graph = onnx.load_from_string(model.files[self._entry.file]).graph
        if any(node.op_type == "DequantizeLinear" for node in graph.node):
            raise ModelError(
                f"{model.folder}: is an INT8 model, whose weights are rounded; "
                "start from the model that it was quantised from"
            )
        self.backbone: str | None = None if graph.name == _UNNAMED_GRAPH else graph.name
        self._tensors = _float_tensors(graph)

    @property
    def is_expert(self) -> bool:
        return self._entry.is_expert

    @property
    def is_tail(self) -> bool:
        return isinstance(self._entry.input, str)

    @property
    def input(self) -> PixelInput:
        spec = self._model.manifest.members[0 if self.is_tail else self._index].input
        assert isinstance(spec, PixelInput)
        return spec

    def find_backbone(self, given: str | None) -> str:
        """The backbone of a file that does not name it is the first candidate that has its tensors."""
        if self.backbone:
            return self.backbone
        card = self._model.folder / CARD
        text = card.read_text("utf-8", errors="replace") if card.is_file() else ""
        candidates = (
            [given] if given else [*re.findall(r" of `([\w.-]+)`\.", text), DEFAULT_BACKBONE, SMALL_CNN]
        )
        for name in candidates:
            try:
                state = self._new_network(name).state_dict()
            except SettingError:
                continue
            if all(key in state and state[key].shape == each.shape for key, each in self._named().items()):
                return name
        raise SettingError(
            f"{self.path}: is not a {' or a '.join(candidates)}; give its timm name with `backbone=`"
        )

    def network(self, backbone: str, primary: Network | None) -> Network:
        """A tail's file holds only the tail, and the rest comes from `primary`."""
        graph: nn.Module
        if primary is not None and self.is_tail:
            network = copy.deepcopy(primary)
            graph = TailGraph(network, find_trunk(network, self.input), self.input)
        elif primary is None:
            network = self._new_network(backbone)
            graph = PrimaryGraph(network, find_trunk(network, self.input), self._pixels())
        else:
            network = self._new_network(backbone)
            graph = ComplementGraph(network)
        self._load(network, graph)
        return network

    def expert(self) -> Expert:
        assert self.backbone
        encoder = build_encoder(self.backbone, self.input, pretrained=False)
        outputs = self._model.manifest.outputs
        shapes = ((encoder.width,), (encoder.width,), (outputs, encoder.width), (outputs,))
        expert = Expert(encoder, Head(*(torch.ones(shape) for shape in shapes)))
        self._load(expert, ExpertGraph(expert))
        return expert

    def _new_network(self, backbone: str) -> Network:
        return build_network(backbone, RANDOM_WEIGHTS, self._model.manifest.outputs, self.input).eval()

    def _named(self) -> dict[str, Tensor]:
        named = ((key, each) for key, each in self._tensors.items() if key.startswith(_PREFIX))
        return {key.removeprefix(_PREFIX): each for key, each in named}

    def _pixels(self) -> Tensor:
        pictures = synthetic_pictures(self.input.size, self.input.channels == 1)
        return torch.from_numpy(pictures.reshape(*pictures.shape[:3], -1)[:2])

    def _load(self, network: nn.Module, graph: nn.Module) -> None:
        """Give `network`, which `graph` wraps, the file's weights, and prove them by its logits."""
        pixels = self._pixels()
        source = self._run(0, pixels, FEATURES) if self.is_tail else pixels
        expected = self._run(self._index, source, LOGITS)

        def agrees() -> bool:
            with torch.no_grad():
                gap = (network(plain_images(pixels)) - expected).abs().max()
            return bool(gap <= _TOLERANCE * expected.abs().max() + 1e-5)

        state = network.state_dict()
        named = {key: each for key, each in self._named().items() if key in state}
        if all(state[key].shape == each.shape for key, each in named.items()):
            network.load_state_dict(named, strict=False)
            missing = [key for key in state if key not in named and state[key].is_floating_point()]
            if missing:
                network.load_state_dict(self._find_renamed(graph, source, missing), strict=False)
            if agrees():
                return
        raise ModelError(
            f"{self.path}: its weights cannot be read back by this version of timm and PyTorch; "
            "train without `start_from=`"
        )

    def _find_renamed(self, graph: nn.Module, source: Tensor, missing: list[str]) -> dict[str, Tensor]:
        """Find the tensors that the export transposed or reshaped, and so renamed.

        A twin of the network is exported with a mark of its own in place of each missing value.
        Where a mark lands in the twin's file, the real value lies in this one.
        """
        twin = copy.deepcopy(graph)
        state = twin.get_submodule("network").state_dict()
        values = torch.cat([state[key].flatten() for key in missing])
        sizes = [state[key].numel() for key in missing]
        marks = (_FIRST_MARK + torch.arange(len(values), dtype=torch.int32)).view(torch.float32)
        for key, part in zip(missing, torch.split(marks, sizes), strict=True):
            state[key].copy_(part.view(state[key].shape))
        outputs = PrimaryGraph.outputs if isinstance(graph, PrimaryGraph) else ExpertGraph.outputs
        marked = _float_tensors(trace(twin, str(self.path), {"input": source}, outputs).graph)

        real = _renamed_by_shape(self._tensors)
        for shape, tensors in _renamed_by_shape(marked).items():
            for marked_tensor, real_tensor in zip(tensors, real[shape], strict=False):
                places = marked_tensor.flatten().view(torch.int32).long() - _FIRST_MARK
                if bool(((places >= 0) & (places < len(values))).all()):
                    values[places] = real_tensor.flatten()
        parts = zip(missing, torch.split(values, sizes), strict=True)
        return {key: part.view(state[key].shape) for key, part in parts}

    def _run(self, index: int, source: Tensor, output: str) -> Tensor:
        file = self._model.manifest.members[index].file
        session = Session(self._model.files[file], str(self._model.folder / file))
        return torch.from_numpy(session.run([source.numpy()], [output])[output])


def _float_tensors(graph: onnx.GraphProto) -> dict[str, Tensor]:
    arrays = ((tensor.name, numpy_helper.to_array(tensor)) for tensor in graph.initializer)
    floats = ((name, array) for name, array in arrays if array.dtype in (np.float16, np.float32))
    return {name.removesuffix(HALF): torch.from_numpy(array.astype(np.float32)) for name, array in floats}


def _renamed_by_shape(tensors: Mapping[str, Tensor]) -> defaultdict[tuple[int, ...], list[Tensor]]:
    groups = defaultdict(list)
    for name, tensor in tensors.items():
        if not name.startswith(_PREFIX):
            groups[tuple(tensor.shape)].append(tensor)
    return groups
