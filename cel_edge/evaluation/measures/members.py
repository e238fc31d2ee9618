"""Each member, the full sum and the cascade side by side, which shows whether the complements help."""

from collections import Counter
from dataclasses import replace

import numpy as np

from ...model import Model
from ...stats.intervals import share
from ...stats.metrics import balanced_accuracy
from ...stats.sign_test import compare
from ..graded import Graded, Workings
from ..results import Contender, Evaluation


def with_members(result: Evaluation, graded: Graded, workings: Workings, model: Model) -> Evaluation:
    names = _member_names(model)
    said = dict(zip(names, workings.members_said, strict=True))
    said["full sum"] = workings.full_sum_said
    said["cascade"] = graded.said
    primary_right = workings.members_said[0] == graded.labels
    contenders = []
    for name, labels in said.items():
        right = labels == graded.labels
        against = compare(primary_right, right, graded.patients)
        contenders.append(
            Contender(
                name=name,
                accuracy=share(right, graded.patients),
                balanced_accuracy=balanced_accuracy(right, graded.strata, graded.patients),
                mended=against.mended,
                made=against.made,
                p_value=against.p_value,
            )
        )
    verdict = "This model has no complements: the primary answers alone."
    if len(names) > 1:
        verdict = compare(primary_right, graded.right, graded.patients).verdict
    _, once = np.unique(graded.rows, return_index=True)  # an image exits early as a whole
    return replace(
        result,
        primary_accuracy=contenders[0].accuracy,
        comparison=tuple(contenders),
        verdict=verdict,
        early_exit_rate=share(workings.early_exit[once], graded.patients[once]),
        differ_from_full_sum=int((graded.said != workings.full_sum_said).sum()),
    )


def _member_names(model: Model) -> list[str]:
    """Such as primary, complement 1 and expert 1."""
    names = ["primary"]
    counts: Counter[str] = Counter()
    for member in model.manifest.members[1:]:
        kind = "expert" if member.is_expert else "complement"
        counts[kind] += 1
        names.append(f"{kind} {counts[kind]}")
    return names
