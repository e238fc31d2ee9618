"""Write the CSV that the otoscope model trains on, since the set does not say which frames show one ear.

Within each class, frames are grouped by the similarity of their DINOv2 features. A quarter of the frames, in
whole groups, become the test split. The groups are model-labelled: an ear may still span two of them.
"""

import csv
import os
from pathlib import Path

import click
import numpy as np
import timm
import torch
from sklearn.cluster import AgglomerativeClustering

from cel_edge.datasets import read_labelled, split_off, survey
from cel_edge.datasets.groups import first_alike, join
from cel_edge.images import decode
from cel_edge.inference.preprocess import preprocess
from cel_edge.model.manifest import PixelInput
from cel_edge.training.networks.backbones import to_images

GROUPS_PER_CLASS = 20
SIZE = 168


@click.command(help=__doc__)
@click.argument("data", type=Path)
@click.argument("output", type=Path)
def main(data: Path, output: Path) -> None:
    found = survey(read_labelled(data))
    labels = np.array([sample.label for sample in found.samples])
    network = timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained=True, img_size=SIZE).eval()
    mean, std = (torch.tensor(network.pretrained_cfg[name]).view(3, 1, 1) for name in ("mean", "std"))
    pixels = np.stack(
        [preprocess(decode(s.source).pixels, PixelInput(size=SIZE, channels=3)) for s in found.samples]
    )
    with torch.no_grad():
        features = torch.cat(
            [network((to_images(part) - mean) / std) for part in torch.tensor(pixels).split(16)]
        )
    groups = np.zeros(len(labels), np.int64)
    for number, label in enumerate(np.unique(labels)):
        own = features[labels == label]
        clustering = AgglomerativeClustering(GROUPS_PER_CLASS, metric="cosine", linkage="average")
        groups[labels == label] = number * GROUPS_PER_CLASS + clustering.fit_predict(own - own.mean(dim=0))
    groups = join(first_alike(groups.tolist()), first_alike(found.copies.tolist()))
    test = split_off(labels, groups, 0.25, seed=0)
    with output.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["path", "label", "group", "split"])
        for sample, group, held in zip(found.samples, groups, test, strict=True):
            path = os.path.relpath(str(sample.source), output.parent)
            writer.writerow([path, sample.label, group, "test" if held else "train"])


if __name__ == "__main__":
    main()
