"""From a first model to a second: stored weights, new classes, several sites, and fresh evidence."""

from pathlib import Path

import numpy as np
import pytest
import torch
from msgspec.structs import replace
from samples import GROUP, write_set

from cel_edge import Classifier, find_images
from cel_edge.errors import ModelError, SettingError
from cel_edge.fitting.fitted import lists_its_training_images, roles
from cel_edge.inference.members import Members
from cel_edge.model import read_model, write_model
from cel_edge.model.manifest import Reading, Target
from cel_edge.progress import LOGGED
from cel_edge.training import Settings, train
from cel_edge.training.algorithm import site_repeats
from cel_edge.training.loop.ranks import Ranks
from cel_edge.training.preparation import prepare_job
from cel_edge.training.retraining.evidence import with_fresh_evidence

STORED = Path(__file__).parents[1] / "stored"
QUICK = {"device": "cpu", "threads": 1, "group": GROUP}


def job_for(*sets, **settings):
    return prepare_job(sets, Settings(**settings), torch.device("cpu"), Ranks(), LOGGED)


def labelled_as(model, folder):
    """A set of noise, with the model's classes."""
    write_set(folder, 4, classes=[f"class{index}" for index in range(len(model.manifest.classes))], size=16)
    for index, name in enumerate(model.manifest.classes):
        (folder / f"class{index}").rename(folder / name)
    return folder


@pytest.mark.parametrize(
    "name", ["chest-xray", "fashion-mnist", STORED / "format-1", STORED / "format-1-stacked"]
)
def test_every_member_starts_as_the_stored_one_answers(name, tmp_path):
    model = read_model(name)
    job = job_for(labelled_as(model, tmp_path / "set"), start_from=name)
    assert job.plan.method == model.manifest.training.method
    assert len(job.plan.members) == len(model.manifest.members)
    for index, (plan, member) in enumerate(zip(job.plan.networks, model.manifest.members, strict=True)):
        assert plan.shares_trunk == isinstance(member.input, str)
        pixels = np.random.default_rng(0).integers(0, 256, (2, plan.input.size, plan.input.size), np.uint8)
        expected = Members(model, "cpu", 1).all_logits(list(pixels))[index]
        logits = (
            job.start.network(index, plan, job.data).eval()(torch.from_numpy(pixels)[:, None] / 255).detach()
        )
        np.testing.assert_allclose(logits, expected, atol=1e-3 * np.abs(expected).max())


def test_known_classes_keep_their_weights_and_a_new_one_starts_from_zeros(trained, tmp_path):
    data = write_set(tmp_path / "set", 4, seed=2)
    same = job_for(data, start_from=trained)
    (data / "down").rename(data / "zigzag")
    (data / "ring").rename(data / "Ring")
    changed = job_for(data, start_from=trained)
    assert changed.data.classes == ("Ring", "across", "zigzag")
    old, new = (
        job.start.network(0, job.plan.primary, job.data).backbone.head[-1].weight for job in (same, changed)
    )
    assert torch.equal(new, torch.stack([old[2], old[0], torch.zeros_like(old[0])]))


def test_a_second_site_is_measured_only_on_patients_that_neither_model_learned(
    trained, training_set, tmp_path
):
    site = write_set(tmp_path / "harbour-clinic", 16, seed=5, noise=35)
    settings = QUICK | {"start_from": trained, "test_share": 0.25, "seed": 3, "epochs": 1, "complements": 0}
    job = job_for(training_set, site, **settings)
    learned = roles(read_model(trained), job.data.survey).trained
    assert learned.sum() > 300
    assert not learned[job.data.validation].any()
    assert not learned[job.data.set_aside].any()

    summary = train([training_set, site], tmp_path / "m", **settings)
    assert summary.fresh_evidence
    assert summary.accuracy > 0.85
    assert summary.test.sites["harbour-clinic"].images == 12
    assert summary.validation.sites["harbour-clinic"].images >= 4
    card = (tmp_path / "m" / "README.md").read_text("utf-8")
    assert "Set 2 (12)" in card
    assert read_model(trained).hash in card
    assert not any(b"harbour" in path.read_bytes() for path in (tmp_path / "m").iterdir())

    # A third run leaves the second one's test patients where they are.
    third = job_for(training_set, site, start_from=tmp_path / "m", group=GROUP)
    assert third.data.set_aside.tolist() == job.data.set_aside.tolist()


def test_a_run_on_the_models_own_images_is_written_but_promises_nothing(
    trained, training_set, other_set, tmp_path
):
    job = job_for(training_set, group=GROUP)
    for row in np.flatnonzero(roles(read_model(trained), job.data.survey).trained)[::4]:
        sample = job.data.survey.samples[row]
        (tmp_path / "own" / sample.label).mkdir(parents=True, exist_ok=True)
        (tmp_path / "own" / sample.name).write_bytes(Path(sample.source).read_bytes())
    summary = train(tmp_path / "own", tmp_path / "m", start_from=trained, epochs=1, complements=0, **QUICK)
    assert not summary.fresh_evidence
    assert "no fresh evidence" in " ".join(summary.sentences())
    assert "no fresh evidence" in (tmp_path / "m" / "README.md").read_text("utf-8")
    results = list(
        Classifier.load(tmp_path / "m", keep_unfamiliar=True).predict_many(find_images([other_set]))
    )
    assert np.mean([result.label == Path(result.path).parent.name for result in results]) > 0.9
    assert "ok" not in {result.status for result in results}


def test_a_model_of_format_1_knows_its_whole_set_beside_another(trained, training_set, other_set):
    model = read_model(trained)
    old = model.changed(replace(model.manifest, fitted=None), {})
    data = job_for(training_set, other_set, group=GROUP, seed=3).data
    _, seen = with_fresh_evidence(data, old, LOGGED)
    assert seen.sum() == sum(model.manifest.training.subsets[0])


def test_a_model_of_format_1_that_trains_on_its_own_set_again_lists_its_images(
    trained, training_set, tmp_path
):
    model = read_model(trained)
    write_model(model.changed(replace(model.manifest, fitted=None), {}), "", tmp_path / "start", False)
    train(training_set, tmp_path / "m", start_from=tmp_path / "start", epochs=1, complements=0, **QUICK)
    assert lists_its_training_images(read_model(tmp_path / "m"))


def test_the_crop_is_kept_and_the_intended_use_only_with_the_classes(trained, tmp_path, caplog):
    model = read_model(trained)
    manifest = replace(model.manifest, intended_use="Bars and rings", reading=Reading(crop="square"))
    write_model(model.changed(manifest, {}), "", tmp_path / "start", overwrite=False)
    data = write_set(tmp_path / "set", 4, seed=2)
    settings = job_for(data, start_from=tmp_path / "start").settings
    assert (settings.crop, settings.intended_use) == ("square", "Bars and rings")
    assert "cropped as the start model's" in caplog.text
    (data / "down").rename(data / "zigzag")
    assert job_for(data, start_from=tmp_path / "start").settings.intended_use is None


def test_what_the_start_model_cannot_vouch_for_is_said_first_and_kept_in_the_card(
    small_set, tmp_path, caplog
):
    model = read_model(STORED / "format-1")
    target = Target(label=model.manifest.classes[0], rate=0.9, sensitivity=0.9, specificity=0.5)
    write_model(model.changed(replace(model.manifest, targets=(target,)), {}), "", tmp_path / "start", False)
    train(small_set, tmp_path / "m", start_from=tmp_path / "start", epochs=1, complements=0, **QUICK)
    for text in (caplog.text, (tmp_path / "m" / "README.md").read_text("utf-8")):
        assert "tune with `sensitivity=` again" in text
        assert "does not record which images" in text


def test_a_site_counts_as_the_square_root_of_its_size():
    sites = np.repeat([0, 1, 2], [900, 100, 800])
    assert np.bincount(sites, site_repeats(sites)).tolist() == [900, 300, 800]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"backbone": "resnet18"}, "not a resnet18"),
        ({"weights": "random"}, "not both"),
        ({"size": 20}, "only at 28"),
    ],
)
def test_settings_that_the_stored_weights_do_not_fit(small_set, tmp_path, settings, cause):
    with pytest.raises(SettingError, match=cause):
        train(small_set, tmp_path / "m", start_from="fashion-mnist", **settings)


def test_a_model_that_was_not_trained_here_is_refused(handmade, small_set, tmp_path):
    with pytest.raises(ModelError, match="was imported"):
        train(small_set, tmp_path / "m", start_from=handmade)


def test_a_few_old_validation_images_among_the_old_training_images_are_no_fresh_evidence(
    trained, training_set, tmp_path
):
    for path in sorted(training_set.glob("*/*"))[::3]:
        (tmp_path / path.parent.name).mkdir(exist_ok=True)
        (tmp_path / path.parent.name / path.name).write_bytes(path.read_bytes())
    job = job_for(tmp_path, start_from=trained, group=GROUP)
    assert roles(read_model(trained), job.data.survey).calibrated.any()
    assert not job.has_fresh_evidence
