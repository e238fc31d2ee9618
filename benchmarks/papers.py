"""Regenerate the tables and figures of both papers. Every step resumes.

DATA holds the sets as folders: mnist and fashion-mnist (the IDX files), eardrum, caltech10 and chest_xray.
The tables go to standard output, and the figures into --work.
"""

from pathlib import Path

import click
import papers_backbones
import papers_ensembles
import papers_small_images
import torch

from cel_edge.system.memory import keep_freed_memory

PARTS = ("ensembles", "mnist", "fashion-mnist", "backbones")


@click.command(help=__doc__)
@click.argument("data", type=Path)
@click.option("--work", default="build/papers", type=Path, show_default=True)
@click.option("--part", "parts", multiple=True, type=click.Choice(PARTS), default=PARTS)
@click.option(
    "--whole-table", is_flag=True, help="Every cell of Table 1, with all layers trained: for a GPU."
)
@click.option("--threads", type=int)
def main(data: Path, work: Path, parts: list[str], whole_table: bool, threads: int | None) -> None:
    keep_freed_memory()
    torch.set_num_threads(threads or torch.get_num_threads())
    work.mkdir(parents=True, exist_ok=True)
    for part in parts:
        if part == "ensembles":
            papers_ensembles.run(data / "mnist", work)
        elif part == "backbones":
            papers_backbones.run(data, work, whole_table, threads)
        else:
            papers_small_images.run(data / part, work, threads)


if __name__ == "__main__":
    main()
