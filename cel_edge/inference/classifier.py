"""The classifier: images in, predictions out."""

import copy
import os
from collections.abc import Generator, Iterable
from contextlib import closing

import numpy as np

from ..errors import ImageError, ModelError, SettingError
from ..images import Channels, Crop, Source
from ..model import Model, read_model
from ..model.familiarity import read_familiarity
from ..progress import LOGGED
from ..system.files import StrPath
from ..system.gpu import Device
from ..system.parallel import thread_count
from .answering import Answerer
from .exam import answer_for_file
from .placement import place
from .prediction import Prediction
from .request import Request
from .self_test import run_self_test


class Classifier:
    """A loaded model, safe to share between threads. Make one with `Classifier.load`."""

    def __init__(
        self,
        model: Model,
        *,
        device: Device = "auto",
        threads: int | None = None,
        alpha: float | None = None,
        full: bool = False,
        keep_unfamiliar: bool = False,
    ) -> None:
        if alpha is not None and full:
            raise SettingError("give `alpha=` or `full=`, not both")
        if alpha is not None and not 0 <= alpha <= 1:
            raise SettingError(f"alpha must be from 0 to 1, not {alpha}")
        if model.cascade.stack and alpha is not None:
            raise SettingError("a stacked model always runs every member, so it takes no alpha")
        self.model = model
        self.classes = model.manifest.classes
        self.threads = thread_count(threads)
        self.keep_unfamiliar = keep_unfamiliar
        self.heads = model.heads
        if full or alpha is not None:
            self.heads = tuple(head.with_alpha(alpha) for head in model.heads)
        self.cascade = self.heads[0].cascade  # its weights and α are those of every head
        if not self.cascade.exact:
            LOGGED.note(f"alpha {self.cascade.alpha:.3g} is not exact: labels may differ from the full sum's")
        self.familiarity = read_familiarity(model)
        self._answerer = Answerer(model.manifest, model.hash, self.heads, self.familiarity, keep_unfamiliar)
        placement = place(model, device, self.threads)
        self.device = placement.device
        self.provider = placement.provider
        self.members = placement.for_many
        self._for_one = placement.for_one

    @classmethod
    def load(
        cls,
        model: StrPath,
        *,
        device: Device = "auto",
        threads: int | None = None,
        alpha: float | None = None,
        full: bool = False,
        keep_unfamiliar: bool = False,
    ) -> "Classifier":
        """Verify a model folder, or a shipped model by name, and warm it up for `predict`.

        `threads` defaults to every core. `alpha` replaces the model's margin for an early exit, and `full`
        runs every member on every image. `keep_unfamiliar` keeps the answer for unfamiliar images.
        """
        classifier = cls(
            read_model(model),
            device=device,
            threads=threads,
            alpha=alpha,
            full=full,
            keep_unfamiliar=keep_unfamiliar,
        )
        classifier._for_one.warm_up()
        return classifier

    def predict(
        self,
        image: Source,
        *,
        channels: Channels | None = None,
        bits: int | None = None,
        crop: Crop | None = None,
        heatmap: bool = False,
        uid: bool = False,
    ) -> Prediction:
        """Classify a path, encoded bytes or an array, or raise ImageError.

        A file of several frames gets one answer for them all, with the index of its best `frame`.
        A colour array must give its `channels`, "bgr" or "rgb". `bits` is the depth of the data in 16-bit
        images, and `crop` is (x, y, width, height), "square" or "none". Each replaces the one that the
        model remembers. `heatmap` and `uid` fill those fields.
        """
        result = self.answer(image, channels=channels, bits=bits, crop=crop, heatmap=heatmap, uid=uid)
        if result.error is not None:
            raise ImageError(f"{result.path}: {result.error}" if result.path else result.error, result.cause)
        return result

    def answer(
        self,
        image: Source,
        *,
        channels: Channels | None = None,
        bits: int | None = None,
        crop: Crop | None = None,
        heatmap: bool = False,
        uid: bool = False,
    ) -> Prediction:
        """`predict`, but a bad image is an error result."""
        request = self._request(channels, bits, crop, heatmap, uid)
        return answer_for_file(request.one(image, self._for_one), self.heads)

    def predict_many(
        self,
        images: Iterable[Source],
        *,
        channels: Channels | None = None,
        bits: int | None = None,
        crop: Crop | None = None,
        heatmap: bool = False,
        uid: bool = False,
    ) -> Generator[Prediction, None, None]:
        """A prediction for each frame, on every core: in order, lazily and in bounded memory.

        The keywords are those of `predict`. A bad image is an error result.
        """
        files = self.predict_each(images, channels=channels, bits=bits, crop=crop, heatmap=heatmap, uid=uid)
        return _flattened(files)

    def predict_each(
        self,
        images: Iterable[Source],
        *,
        channels: Channels | None = None,
        bits: int | None = None,
        crop: Crop | None = None,
        heatmap: bool = False,
        uid: bool = False,
    ) -> Generator[Iterable[Prediction], None, None]:
        """`predict_many`, with each image's frames together. Take them before asking for the next image."""
        # Each row of one colour array would pass for a narrow grey image.
        one_array = isinstance(images, np.ndarray) and images.shape[2:] in ((), (1,), (3,), (4,))
        if one_array or isinstance(images, str | bytes | os.PathLike):
            raise SettingError("predict_many takes several images; for a folder pass find_images([folder])")
        return self._request(channels, bits, crop, heatmap, uid).each(images)

    def self_test(self) -> dict[str, float]:
        """Run the model's known answers through every member on this device, or raise DeviceError.

        Returns each member's largest error, as a share of its largest logit.
        """
        return run_self_test(self.model, self._for_one)

    def on_one_core(self) -> "Classifier":
        """The same classifier, on the same sessions, for callers that run side by side. It warms both up."""
        self._for_one.warm_up()
        self.members.warm_up()
        view = copy.copy(self)
        view.threads = 1
        view._for_one = self.members
        return view

    def _request(
        self, channels: Channels | None, bits: int | None, crop: Crop | None, heatmap: bool, uid: bool
    ) -> Request:
        if heatmap and not self.model.manifest.heatmaps:
            raise ModelError(f"{self.model.folder}: this model has no heatmaps")
        read = self.model.read_options(bits, crop)
        return Request(self._answerer, self.members, self.threads, channels, read, heatmap, uid)


def _flattened(files: Generator[Iterable[Prediction], None, None]) -> Generator[Prediction, None, None]:
    with closing(files):
        for predictions in files:
            yield from predictions
