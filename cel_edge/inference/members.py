"""Run a model's members on decoded pictures."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..errors import ModelError
from ..images import Pixels
from ..model import Model
from ..model.manifest import HEATMAP, LAST_MAP, LOGITS, SUMMARY, PixelInput
from .heatmaps import Heatmap
from .preprocess import decoding_for, preprocess
from .providers import PROVIDERS
from .sessions import Array, Session

Outputs = Mapping[str, Array]

# A CPU batch spreads the cost of a call and of reading the weights, until it outgrows the cache.
_CPU_BATCH_PIXELS = 8 * 112 * 112
_CPU_BATCH_MOST = 32


class Members:
    """The sessions of one model on one device, a key of `PROVIDERS`. Each opens when it is first needed."""

    def __init__(self, model: Model, device: str, threads: int) -> None:
        def session(file: str, where: str) -> Session:
            return Session(model.files[file], str(model.folder / file), where, threads)

        self._manifest = model.manifest
        self.provider = PROVIDERS[device]
        self._sessions = [session(member.file, device) for member in self._manifest.members]
        # These graphs are small and take one image at a time, so an accelerator would only slow them.
        self._heatmaps = [session(entry.file, "cpu") for entry in self._manifest.heatmaps or ()]
        inputs = [member.input for member in self._manifest.members]
        self._pixel_inputs = [spec for spec in inputs if isinstance(spec, PixelInput)]
        self._shared_outputs = {name for name in inputs if isinstance(name, str)}
        # What pictures must be decoded to, so that one decoding serves every member.
        self.size, self.grey = decoding_for(self._pixel_inputs)
        # For made-up pictures. `size` is far larger for a member that wants its pictures unreduced.
        self.synthetic_size = min(self.size, 2 * max(spec.resized for spec in self._pixel_inputs))
        self.primary_input = self._pixel_inputs[0]
        self.planned_batches = self.provider.batch_sizes or (1,)
        self.batch = self._batch(self.primary_input)

    def primary(self, pictures: Sequence[Pixels], summaries: bool = False, maps: bool = False) -> Outputs:
        extra = list(self._shared_outputs)
        if summaries:
            extra.append(SUMMARY)
        return self._run(0, pictures, {}, extra, maps)

    def complements(self, pictures: Sequence[Pixels], primary: Outputs, maps: bool = False) -> list[Outputs]:
        """Every complement's outputs. `primary` holds the primary's outputs for the same pictures."""
        return [
            self._run(index, pictures, primary, [], maps) for index in range(1, len(self._manifest.members))
        ]

    def all_logits(self, pictures: Sequence[Pixels], primary: Outputs | None = None) -> Array:
        """Members × pictures × outputs. `primary` is its outputs for these pictures, if it has run."""
        primary = self.primary(pictures) if primary is None else primary
        return np.stack([outputs[LOGITS] for outputs in (primary, *self.complements(pictures, primary))])

    def heatmap(self, index: int, last_map: Array, target: Array) -> Heatmap:
        """One member's class activation map for one image, on the grid of its last feature map.

        `target` has a weight for each logit.
        """
        outputs = self._heatmaps[index].run([last_map[None], target[None]], [HEATMAP])
        heatmap: Heatmap = outputs[HEATMAP][0]
        return heatmap

    def warm_up(self) -> None:
        """Run every member once for each shape that needs planning, so that no real image waits for that."""
        for count in self.planned_batches:
            blanks = [np.zeros((self.synthetic_size, self.synthetic_size), np.uint8)] * count
            self.complements(blanks, self.primary(blanks))

    def _batch(self, spec: PixelInput) -> int:
        if self.provider.batch_sizes:
            return self.provider.batch_sizes[-1]
        return max(1, min(_CPU_BATCH_MOST, _CPU_BATCH_PIXELS // spec.size**2))

    def _run(
        self, index: int, pictures: Sequence[Pixels], primary: Outputs, extra: list[str], maps: bool
    ) -> Outputs:
        member = self._manifest.members[index]
        if isinstance(member.input, str):
            batch = primary[member.input]
            step = len(pictures)
        else:
            batch = np.stack([preprocess(pixels, member.input) for pixels in pictures])
            step = self._batch(member.input)
        names = [LOGITS, *extra]
        if maps:
            names.append(LAST_MAP)
        session = self._sessions[index]
        parts = [session.run([batch[start : start + step]], names) for start in range(0, len(batch), step)]
        outputs = {name: np.concatenate([part[name] for part in parts]) for name in names}
        expected = (len(batch), self._manifest.outputs)
        if outputs[LOGITS].shape != expected:
            raise ModelError(f"{session.name}: gives logits of shape {outputs[LOGITS].shape}, not {expected}")
        if not all(np.isfinite(output).all() for output in outputs.values()):
            raise ModelError(f"{session.name}: gives values that are not finite, so it cannot be used")
        return outputs
