"""Put the figures of an evaluation together with what they are figures of."""

import platform
from importlib.metadata import version

import cv2
import numpy as np

from ...datasets import fingerprint
from ...fitting.fitted import lists_its_training_images
from ...inference.classifier import Classifier
from ...inference.sessions import runtime_version
from ...model.wording import intended_use
from ...stats.intervals import Estimate, share
from ..caveats import caveats
from ..graded import Graded
from ..results import Against, Evaluation, Subgroup, Unreadable
from ..selection import Selection
from ..units import Units
from .figures import Question, measure
from .promise import check_promise


def assemble(
    classifier: Classifier,
    question: Question,
    selection: Selection,
    units: Units,
    graded: Graded,
    subgroups: tuple[Subgroup, ...],
    against: Against | None,
) -> Evaluation:
    model = classifier.model
    manifest = model.manifest
    figures = measure(graded, question)
    kept, promise = check_promise(model, figures)
    remembers = lists_its_training_images(model)
    return Evaluation(
        **vars(figures),
        scope=selection.scope,
        per=units.per,
        lead_finding=question.lead_finding,
        notes=tuple(caveats(selection, units, figures, question, subgroups, against, remembers=remembers)),
        left_out=selection.left_out,
        overlap=selection.overlap,
        unreadable=tuple(Unreadable(sample.name, cause) for sample, cause in selection.unreadable),
        intended_use=intended_use(model),
        promised_ok_accuracy=model.promised_rate,
        promise_kept=kept,
        promise=promise,
        all_ok_rate=_all_ok(graded),
        subgroups=subgroups,
        against=against,
        model=model.hash,
        fingerprint=fingerprint(
            selection.samples, [selection.pool.found.digests[row] for row in selection.rows]
        ),
        alpha=classifier.heads[0].cascade.alpha,
        exact=classifier.heads[0].cascade.exact,
        uncertain_below=manifest.uncertain_below,
        bits=selection.pool.read.bits,
        crop=selection.pool.read.crop,
        provider=classifier.provider,
        versions={
            "cel-edge": version("cel-edge"),
            "onnxruntime": runtime_version(),
            "opencv": cv2.__version__,
            "numpy": np.__version__,
            "python": platform.python_version(),
        },
    )


def _all_ok(graded: Graded) -> Estimate:
    rows, once = np.unique(graded.rows, return_index=True)
    return share(~np.isin(rows, graded.rows[~graded.ok]), graded.patients[once])
