import numpy as np
import pytest
from scipy.special import softmax

from cel_edge.fitting.answers import replay_heads
from cel_edge.fitting.chance import better_than_chance
from cel_edge.fitting.promise import Evidence, with_promise
from cel_edge.model.cascade import Cascade, margin
from cel_edge.model.heads import Head


def draw(count, skill, seed, shares=(0.5, 0.5)):
    """Logits that are calibrated for equally common classes, and their labels."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(len(shares), count, p=shares)
    return skill * (rng.normal(size=(count, len(shares))) + skill * np.eye(len(shares))[labels]), labels


def answers(logits, labels, head=None, patients=None, name=None):
    count = logits.shape[1]
    cascade = Cascade((1.0,), (1.0,), (0.0,) * count, None)
    head = head or Head(name, tuple(map(str, range(count))), slice(0, count), cascade)
    patients = np.arange(len(labels)) if patients is None else patients
    return replay_heads([head], logits[None], labels[:, None], patients)[0]


def on_new_images(count, skill, seed, rate=0.95, **options):
    head = with_promise(answers(*draw(count, skill, seed), **options), rate)
    return answers(*draw(4000, skill, 999), head)


@pytest.mark.parametrize(("count", "skill"), [(60, 1.5), (60, 2.2), (600, 1.2), (600, 1.6)])
def test_the_promise_holds_on_new_images_however_many_must_be_referred(count, skill):
    runs = [on_new_images(count, skill, seed) for seed in range(12)]
    ok = sum(run.ok.sum() for run in runs)
    assert ok > 0.1 * 12 * 4000
    assert sum(run.right[run.ok].sum() for run in runs) / ok >= 0.95


def test_more_evidence_allows_more_answers():
    shares = [np.mean([on_new_images(n, 1.6, seed).ok.mean() for seed in range(8)]) for n in (30, 150, 1500)]
    assert shares[0] + 0.05 < shares[1] < shares[2] - 0.03


def test_many_images_of_few_patients_are_little_evidence():
    alone = on_new_images(600, 1.6, 0)
    together = on_new_images(600, 1.6, 0, patients=np.arange(600) // 60)
    assert together.ok.mean() < alone.ok.mean() - 0.15


def test_another_rate_is_kept_too():
    lax, strict = (on_new_images(3000, 1.6, 0, rate) for rate in (0.9, 0.99))
    assert 0.9 <= lax.right[lax.ok].mean() < 0.95
    assert strict.right[strict.ok].mean() >= 0.985


def test_99_percent_is_kept_where_it_costs_few_referrals():
    run = on_new_images(5000, 2.8, 0)
    assert run.right.mean() < 0.985
    assert run.right[run.ok].mean() == pytest.approx(0.99, abs=0.005)
    assert run.ok.mean() > 0.85


def test_a_model_that_guesses_says_ok_to_nothing_however_sure_it_is():
    logits, labels = draw(340, 5.0, 0, shares=[1 / 17] * 17)
    head = with_promise(answers(logits, np.random.default_rng(1).permutation(labels)), 0.95)
    assert head.promise.withheld == "chance"
    assert not answers(logits, labels, head).ok.any()


def test_one_class_is_not_given_up_for_the_rate():
    logits, labels = draw(6000, 6.0, 0, shares=[1 / 30] * 30)
    missed = (labels == 0) & (np.arange(6000) % 2 == 0)
    logits[missed] = 0
    logits[missed, 1] = 40  # half of class 0 is surely called 1, which is under 2% of all images
    run = answers(logits, labels, with_promise(answers(logits, labels), 0.95))
    assert (run.ok & ~run.right)[labels == 0].mean() <= 0.1
    assert run.ok[labels > 1].mean() > 0.8


@pytest.mark.parametrize(("skill", "present_ok"), [(0.9, False), (3.0, True)])
def test_a_rare_finding_keeps_the_promise_for_present_and_absent_alike(skill, present_ok):
    shares = (0.97, 0.03)
    head = with_promise(answers(*draw(6000, skill, 0, shares), name="Mass"), 0.95)
    run = answers(*draw(60_000, skill, 1, shares), head)
    # Calling everyone clear would be 97% right.
    assert (run.ok & ~run.right)[run.labels == 1].mean() <= 0.06
    said_present = run.ok & (run.said == 1)
    assert (said_present.sum() > 100) == present_ok
    assert (said_present & ~run.right).sum() <= 0.05 * said_present.sum() + 1


def test_cross_validated_answers_count_as_evidence_and_are_not_reported_as_the_models():
    few = answers(*draw(40, 1.6, 0))
    logits, labels = draw(800, 1.6, 1)
    more = Evidence(labels, 100 + np.arange(800), logits.argmax(axis=1), margin(softmax(logits, axis=1)))
    alone, helped = (answers(*draw(4000, 1.6, 2), with_promise(few, 0.95, each)) for each in (None, more))
    assert helped.ok.mean() > alone.ok.mean() + 0.1
    assert helped.right[helped.ok].mean() > 0.945
    assert helped.head.promise.cross_validated == 800
    assert sum(each.images for each in helped.head.promise.classes) == 40


@pytest.mark.parametrize(
    ("right_of_ten", "per_patient", "expected"), [(5, 1, False), (7, 1, False), (9, 1, True), (9, 5, False)]
)
def test_clearly_better_than_chance(right_of_ten, per_patient, expected):
    labels = np.arange(20) // 10
    said = np.where(np.arange(20) % 10 < right_of_ten, labels, 1 - labels)
    assert better_than_chance(said, labels, np.arange(20) // per_patient) == expected


def test_one_answer_for_everything_is_chance():
    labels = (np.arange(1000) < 900).astype(int)
    assert not better_than_chance(np.ones(1000, int), labels, np.arange(1000))


def test_good_cross_validated_answers_do_not_outvote_the_models_own_errors():
    logits, labels = draw(60, 2.5, 0)
    labels[::3] = 1 - labels[::3]
    their_logits, their_labels = draw(800, 2.5, 1)
    more = Evidence(
        their_labels, 100 + np.arange(800), their_logits.argmax(1), margin(softmax(their_logits, 1))
    )
    assert with_promise(answers(logits, labels), 0.95, more).promise.withheld == "evidence"


@pytest.mark.parametrize(("sick", "withheld"), [(3, "evidence"), (30, None)])
def test_a_few_patients_of_a_class_cannot_show_that_it_is_not_missed(sick, withheld):
    labels = (np.arange(100 + sick) >= 100).astype(int)
    logits = 8 * np.eye(2)[labels] + np.random.default_rng(0).normal(size=(len(labels), 2))
    assert with_promise(answers(logits, labels), 0.95).promise.withheld == withheld
