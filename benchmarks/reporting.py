"""What the training benchmarks share: evaluations that are made once, and Markdown tables."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from cel_edge.evaluation import Evaluation, evaluate
from cel_edge.model import read_model


def evaluated(model: Path, labelled: Path, stored: Path, **settings: object) -> Evaluation:
    if not stored.exists() or msgspec.json.decode(stored.read_bytes())["model"] != read_model(model).hash:
        partial = stored.with_suffix(".partial")
        partial.write_bytes(msgspec.json.encode(evaluate(model, labelled, **settings)))
        partial.replace(stored)
    return msgspec.json.decode(stored.read_bytes(), type=Evaluation)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], texts: int = 1) -> None:
    """The first `texts` columns are aligned to the left."""
    print("|", " | ".join(header), "|")
    print("|" + "---|" * texts + "--:|" * (len(header) - texts))
    for row in rows:
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)
