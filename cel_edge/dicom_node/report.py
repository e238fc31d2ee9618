"""The Structured Report for one image: a Comprehensive SR that follows TID 1500.

Only an answer whose status is `ok` is written. Readers and viewers skip a caveat, and keep a diagnosis.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from highdicom import sr
from pydicom import Dataset
from pydicom.sr.coding import Code
from pydicom.uid import SecondaryCaptureImageStorage

from ..inference.prediction import Finding, Prediction, Status
from ..text import printable
from . import codes
from .objects import Author, derived_uid, encode, software_version
from .origin import MAKER, Origin

_SERIES_NUMBER = 9001
_DESCRIPTION = "Machine-made report, unverified (cel-edge)"
_EMPTY_IN_EVIDENCE = (
    "PatientID",
    "PatientName",
    "PatientBirthDate",
    "PatientSex",
    "AccessionNumber",
    "StudyID",
    "StudyDate",
    "StudyTime",
)

_UNVERIFIED = "Made by a machine, and not verified by a person."
_NO_ANSWER = {
    "uncertain": "No answer is given, because the model is not sure enough. A person must read the image.",
    "unfamiliar": "No answer is given, because the image is unlike those that the model knows. "
    "A person must read the image.",
    "error": "No answer is given, because the image could not be analysed. A person must read the image.",
}
_SOME_ANSWERS = "No answer is given for a finding marked uncertain. A person must read the image."


@dataclass(frozen=True)
class ReportWriter:
    author: Author
    class_codes: Mapping[str, Code]
    intended_use: str | None

    def write(self, prediction: Prediction, origin: Origin, key: str) -> bytes:
        """The report's file. Its UID is `report_uid(key)`."""
        device = sr.DeviceObserverIdentifyingAttributes(
            self.author.device_uid, manufacturer_name=MAKER, model_name=self.author.name
        )
        observer = sr.ObserverContext(sr.CodedConcept.from_code(codes.DEVICE), device)
        content = sr.MeasurementReport(
            sr.ObservationContext(observer_device_context=observer),
            procedure_reported=codes.IMAGING_PROCEDURE,
            imaging_measurements=self._groups(prediction, origin, key),
        )
        report = sr.ComprehensiveSR(
            evidence=[_evidence(origin)],
            content=content[0],
            series_instance_uid=self.author.series_uid(origin, "report"),
            series_number=_SERIES_NUMBER,
            sop_instance_uid=report_uid(key),
            instance_number=origin.number,
            manufacturer=MAKER,
            is_complete=True,
            series_description=_DESCRIPTION,
        )
        return encode(report, origin, self.author)

    def warm_up(self) -> None:
        """highdicom loads the standard's tables at its first use, which must not fall to an image."""
        nowhere = Origin(
            "2.25.1", "2.25.2", "2.25.3", SecondaryCaptureImageStorage, 1, "", False, None, Dataset()
        )
        self.write(Prediction(path=None, status="error", model=self.author.model), nowhere, nowhere.key)

    def _groups(
        self, prediction: Prediction, origin: Origin, key: str
    ) -> list[sr.MeasurementsAndQualitativeEvaluations]:
        """A group for the image as a whole, and after it one for each finding, if any has an answer."""
        findings = prediction.findings or {}
        if prediction.status in ("unfamiliar", "error") or all(f.status != "ok" for f in findings.values()):
            findings = {}

        if prediction.status == "ok" and prediction.label is not None:
            label = self.class_codes[prediction.label]
            whole = self._group(key, "Image", "ok", found=label, certainty=prediction.confidence)
        else:
            whole = self._group(key, "Image", prediction.status)
        _add_text(whole, codes.COMMENT, _comment(prediction, bool(findings)))
        # The sentence may name a disease, so it stays out of a report that must hold no diagnosis.
        if self.intended_use and (prediction.status == "ok" or findings):
            _add_text(whole, codes.INTENDED_USE, self.intended_use)
        _add_source(whole, origin, prediction.frame)

        groups = [whole]
        for name, finding in findings.items():
            groups.append(self._finding_group(key, name, finding))
            _add_source(groups[-1], origin, finding.frame)
        return groups

    def _finding_group(
        self, key: str, name: str, finding: Finding
    ) -> sr.MeasurementsAndQualitativeEvaluations:
        title = f"Finding: {printable(name)}"
        if finding.status != "ok" or finding.probability is None:
            return self._group(key, title, finding.status)
        code = self.class_codes[name]
        if finding.present:
            presence = sr.QualitativeEvaluation(code, codes.PRESENT)
            return self._group(key, title, "ok", [presence], found=code, certainty=finding.probability)
        # No Finding item here: a program that reads only those would take it for a finding that is present.
        return self._group(key, title, "ok", [sr.QualitativeEvaluation(code, codes.ABSENT)])

    def _group(
        self,
        key: str,
        title: str,
        status: Status,
        evaluations: Sequence[sr.QualitativeEvaluation] = (),
        *,
        found: Code | None = None,
        certainty: float | None = None,
    ) -> sr.MeasurementsAndQualitativeEvaluations:
        measurements = []
        if certainty is not None:
            measurements.append(sr.Measurement(codes.CERTAINTY, round(100 * certainty, 1), codes.PERCENT))
        return sr.MeasurementsAndQualitativeEvaluations(
            sr.TrackingIdentifier(derived_uid("tracking", key, title), title),
            algorithm_id=sr.AlgorithmIdentification(self.author.name, software_version()),
            finding_type=found,
            measurements=measurements,
            qualitative_evaluations=[
                sr.QualitativeEvaluation(codes.STATUS, codes.STATUSES[status]),
                *evaluations,
            ],
        )


def report_uid(key: str) -> str:
    return derived_uid("report", key)


def _comment(prediction: Prediction, has_findings: bool) -> str:
    sentences = [_UNVERIFIED]
    if prediction.status != "ok":
        sentences.append(_SOME_ANSWERS if has_findings else _NO_ANSWER[prediction.status])
    if prediction.error:
        sentences.append(f"The cause: {prediction.error}.")
    return " ".join(sentences)


def _add_text(group: sr.MeasurementsAndQualitativeEvaluations, name: Code, text: str) -> None:
    group[0].ContentSequence.append(sr.TextContentItem(name, printable(text), "CONTAINS"))


def _add_source(group: sr.MeasurementsAndQualitativeEvaluations, origin: Origin, frame: int | None) -> None:
    frames = None if frame is None else [frame + 1]  # DICOM counts from 1
    group[0].ContentSequence.append(
        sr.SourceImageForMeasurementGroup(origin.sop_class, origin.instance, frames)
    )


def _evidence(origin: Origin) -> Dataset:
    """The image as highdicom needs it, with no patient. `encode` adds the patient."""
    image = Dataset()
    image.StudyInstanceUID = origin.study
    image.SeriesInstanceUID = origin.series
    image.SOPInstanceUID = origin.instance
    image.SOPClassUID = origin.sop_class
    for keyword in _EMPTY_IN_EVIDENCE:
        setattr(image, keyword, None)
    return image
