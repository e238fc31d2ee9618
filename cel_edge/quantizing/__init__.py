"""Turn a model into INT8, and judge it beside the original."""

from .judging import Figures, Judgement
from .run import Quantization, quantize

__all__ = ["Figures", "Judgement", "Quantization", "quantize"]
