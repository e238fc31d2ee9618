"""Copy the adults' radiographs that chest-xray is fitted against into OUTPUT.

DATA is a folder of NIH ChestX-ray14 images with the publisher's sheet, labels.csv. Patients with an even
number are the foreign examples, and those with an odd one are left for measuring.
"""

import csv
import shutil
from pathlib import Path

import click

ADULT = 18


def foreign_chests(data: Path) -> tuple[list[Path], list[Path]]:
    """The images to fit against, and those of other patients."""
    with (data / "labels.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    even = [row for row in rows if int(row["Patient ID"]) % 2 == 0 and int(row["Patient Age"]) >= ADULT]
    odd = [row for row in rows if int(row["Patient ID"]) % 2 == 1]
    fitted, others = ([data / "images" / row["Image Index"] for row in part] for part in (even, odd))
    return fitted, others


@click.command(help=__doc__)
@click.argument("data", type=Path)
@click.argument("output", type=Path)
def main(data: Path, output: Path) -> None:
    output.mkdir(parents=True)
    for path in foreign_chests(data)[0]:
        shutil.copyfile(path, output / path.name)


if __name__ == "__main__":
    main()
