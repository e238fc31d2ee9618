"""The classifier: images in, predictions out."""

import os
from collections.abc import Callable, Generator, Iterable, Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from ..errors import ImageError, ModelError, SettingError
from ..images import Channels, Crop, Picture, ReadOptions, Source, decode
from ..model import Model, read_model
from ..model.familiarity import read_familiarity
from ..progress import LOGGED
from ..system.batches import batches
from ..system.files import StrPath
from ..system.gpu import Device
from ..system.parallel import ordered_map, thread_count
from .answering import Answerer, check_kind
from .members import Members
from .prediction import Prediction
from .self_test import run_self_test
from .sessions import PROVIDERS, choose_device

Result = TypeVar("Result")
_Input = Source | Picture | ImageError  # an image, or what decoding it gave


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
            raise SettingError("give alpha or full, not both")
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
            self.heads = tuple(head.with_cascade(alpha=alpha) for head in model.heads)
        self.cascade = self.heads[0].cascade  # its weights and α are those of every head
        if not self.cascade.exact:
            LOGGED.note(f"alpha {self.cascade.alpha:.3g} is not exact: labels may differ from the full sum's")
        self.familiarity = read_familiarity(model)
        self._hash = model.hash
        self._answerer = Answerer(model.manifest, self._hash, self.heads, self.familiarity, keep_unfamiliar)
        on_gpu = Members(model, "cuda", 1)
        self.device = choose_device(device, on_gpu.warm_up)
        self.provider = PROVIDERS[self.device]
        # Many images go fastest with a core for each; one image, with all cores on it.
        self.members = on_gpu if self.device == "cuda" else Members(model, "cpu", 1)
        alone = self.device == "cuda" or self.threads == 1
        self._for_one = self.members if alone else Members(model, "cpu", self.threads)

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

        A colour array must give its `channels`, "bgr" or "rgb". `bits` is the depth of the data in 16-bit
        images, and `crop` is (x, y, width, height) or "square". Each replaces the one that the model
        remembers. `heatmap` and `uid` fill those fields.
        """
        read = self.model.read_options(bits, crop)
        (result,) = self._predict(self._for_one, channels, read, heatmap, uid, [image])
        if result.error is not None:
            raise ImageError(f"{result.path}: {result.error}" if result.path else result.error, result.cause)
        return result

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
        """`predict` on every core: in order, lazily and in bounded memory. A bad image is an error result."""
        # Each row of one colour array would pass for a narrow grey image.
        one_array = isinstance(images, np.ndarray) and images.shape[2:] in ((), (1,), (3,), (4,))
        if one_array or isinstance(images, str | bytes | os.PathLike):
            raise SettingError("predict_many takes several images; for a folder pass find_images([folder])")
        read = self.model.read_options(bits, crop)
        work = partial(self._predict, self.members, channels, read, heatmap, uid)
        return self._spread(work, images, channels, read)

    def self_test(self) -> dict[str, float]:
        """Run the model's known answers through every member on this device, or raise DeviceError.

        Returns each member's largest error, as a share of its largest logit.
        """
        return run_self_test(self.model, self._for_one, self.provider)

    def _spread(
        self,
        work: Callable[[Sequence[_Input]], list[Result]],
        images: Iterable[Source],
        channels: Channels | None,
        read: ReadOptions,
    ) -> Generator[Result, None, None]:
        def detach(image: Source) -> _Input:
            """A camera may refill its buffer before a worker reads it. Reducing costs less than copying."""
            if isinstance(image, np.ndarray):
                return self._decode(image, channels, read)
            return bytes(image) if isinstance(image, bytearray | memoryview) else image

        grouped = batches(map(detach, images), self.members.batch, self.threads)
        for results in ordered_map(work, grouped, self.threads):
            yield from results

    def _decode(self, image: _Input, channels: Channels | None, read: ReadOptions) -> Picture | ImageError:
        if isinstance(image, Picture | ImageError):
            return image
        try:
            picture = decode(
                image, size=self.members.size, grey=self.members.grey, channels=channels, options=read
            )
            check_kind(picture, self.model.manifest.reading)
            return picture
        except ImageError as error:
            return ImageError(str(error), error.cause)  # without the traceback, which holds the file's bytes

    def _predict(
        self,
        members: Members,
        channels: Channels | None,
        read: ReadOptions,
        heatmap: bool,
        uid: bool,
        sources: Sequence[_Input],
    ) -> list[Prediction]:
        if heatmap and not self.model.manifest.heatmaps:
            raise ModelError(f"{self.model.folder}: this model has no heatmaps")
        paths = [os.fspath(source) if isinstance(source, str | os.PathLike) else None for source in sources]
        decoded = [self._decode(source, channels, read) for source in sources]
        readable = [
            (path, item) for path, item in zip(paths, decoded, strict=True) if isinstance(item, Picture)
        ]
        answers = iter(self._answerer.answer(members, readable, heatmap, uid) if readable else ())
        return [
            next(answers) if isinstance(item, Picture) else Prediction.failed(path, item, self._hash)
            for path, item in zip(paths, decoded, strict=True)
        ]
