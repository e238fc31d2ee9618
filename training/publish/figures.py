"""How a model did on images that it did not train on, as figures and as a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cel_edge.arrays import Indices, Mask
from cel_edge.fitting.answers import Answers
from cel_edge.stats import roc
from cel_edge.stats.balance import class_weights

Table = list[list[str]]  # the header first


@dataclass(frozen=True)
class Figures:
    """For a model of findings, each is the mean over the findings, or is taken over all their answers."""

    images: int
    primary_accuracy: float
    primary_balanced_accuracy: float
    accuracy: float
    balanced_accuracy: float
    auc: float | None  # only for findings
    ok_rate: float
    ok_accuracy: float | None  # None if nothing is ok


@dataclass(frozen=True)
class Results:
    """The figures for one split."""

    whole: Figures
    findings: dict[str, Figures]
    sites: dict[str, Figures | None]  # empty unless there are several sets; None for one with no image here

    def table(self, split: str, numbered_sites: bool) -> Table:
        """A site's name is part of a path. `numbered_sites` keeps it out of the table."""
        whole = self.whole
        header = [f"{whole.images:,} {split} images", "Accuracy", "Balanced", "ok", "Right when ok"]
        rows = [
            ["Primary", _percent(whole.primary_accuracy), _percent(whole.primary_balanced_accuracy), "", ""]
        ]
        parts = {"Ensemble": whole}
        for number, (name, figures) in enumerate(self.sites.items(), start=1):
            title = f"Set {number}" if numbered_sites else name
            if figures:
                parts[f"{title} ({figures.images:,})"] = figures
        named = [*parts.items(), *self.findings.items()]
        for name, each in named:
            rates = (each.accuracy, each.balanced_accuracy, each.ok_rate, each.ok_accuracy)
            rows.append([name, *map(_percent, rates)])
        if self.findings:
            header.append("AUC")
            areas = [None, *(each.auc for _, each in named)]
            rows = [
                [*row, "" if area is None else f"{area:.3f}"] for row, area in zip(rows, areas, strict=True)
            ]
        return [header, *rows]


def measure(answers: Sequence[Answers], sites: Indices, site_names: Mapping[int, str]) -> Results:
    """`sites` has an id for each scored image."""
    everything = np.ones(len(sites), bool)
    by_finding = {each.head.name: [each] for each in answers if each.head.name and len(each.rows)}
    return Results(
        whole=_figures(answers, everything),
        findings={name: _figures(own, everything) for name, own in by_finding.items()},
        sites={
            name: _figures(answers, sites == site) if site in sites else None
            for site, name in site_names.items()
        },
    )


def _figures(answers: Sequence[Answers], chosen: Mask) -> Figures:
    heads = [(each, chosen[each.rows]) for each in answers if chosen[each.rows].any()]
    right = np.concatenate([each.right[kept] for each, kept in heads])
    primary_right = np.concatenate([each.primary_right[kept] for each, kept in heads])
    ok = np.concatenate([each.ok[kept] for each, kept in heads])
    weights = np.concatenate([class_weights(each.labels[kept]) for each, kept in heads]) / len(heads)
    areas = [area for each, kept in heads if (area := _auc(each, kept)) is not None]
    return Figures(
        images=int(chosen.sum()),
        primary_accuracy=float(primary_right.mean()),
        primary_balanced_accuracy=float(weights @ primary_right),
        accuracy=float(right.mean()),
        balanced_accuracy=float(weights @ right),
        auc=float(np.mean(areas)) if areas else None,
        ok_rate=float(ok.mean()),
        ok_accuracy=float(right[ok].mean()) if ok.any() else None,
    )


def _auc(answers: Answers, kept: Mask) -> float | None:
    if answers.head.name is None:
        return None
    found = roc.area(answers.probabilities[kept, 1], answers.labels[kept] == 1, answers.patients[kept])
    return None if found is None else found.value


def _percent(rate: float | None) -> str:
    return "" if rate is None else f"{rate:.1%}"
