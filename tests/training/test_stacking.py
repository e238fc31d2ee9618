import numpy as np
import pytest

from cel_edge.model.cascade import softmax
from cel_edge.training.publish.stacking import fit_stack


def members(labels, strengths, classes, seed):
    noise = np.random.default_rng(seed).normal(size=(len(strengths), len(labels), classes))
    return softmax(noise + np.multiply.outer(strengths, np.eye(classes)[labels]))


def test_the_layer_learns_to_turn_a_contrary_member_round():
    labels = np.arange(600) % 3
    stack = fit_stack(members(labels, [1.0, -4.0, 4.0], 3, 0), labels, np.arange(600)).stack
    fresh = members(labels, [1.0, -4.0, 4.0], 3, 1)
    assert (fresh.mean(axis=0).argmax(axis=1) == labels).mean() < 0.95
    assert (stack.logits(fresh).argmax(axis=1) == labels).mean() > 0.99


def test_with_few_images_and_many_classes_it_stays_as_good_as_the_average():
    few, many = np.arange(40) % 20, np.arange(4000) % 20
    stack = fit_stack(members(few, [2.0] * 3, 20, 0), few, np.arange(40)).stack
    fresh = members(many, [2.0] * 3, 20, 1)
    right = [(scores.argmax(axis=1) == many).mean() for scores in (stack.logits(fresh), fresh.mean(axis=0))]
    assert right[0] == pytest.approx(right[1], abs=0.02)


def test_a_patients_images_do_not_vouch_for_each_other():
    labels = np.arange(20) % 2
    noise = members(labels, [0.0] * 30, 2, 0)
    copies = np.repeat(np.arange(20), 10)
    stack, out_of_fold = fit_stack(noise[:, copies], labels[copies], copies)
    assert (out_of_fold.argmax(axis=1) == labels[copies]).mean() < 0.8
    assert softmax(stack.logits(members(labels, [0.0] * 30, 2, 1))).max(axis=1).mean() < 0.8


@pytest.mark.parametrize("seed", range(8))
def test_a_dozen_images_never_turn_weak_members_round(seed):
    few, many = np.arange(12) % 2, np.arange(2000) % 2
    stack = fit_stack(members(few, [0.4] * 2, 2, seed), few, np.arange(12)).stack
    fresh = members(many, [0.4] * 2, 2, 100)
    right = [(scores.argmax(axis=1) == many).mean() for scores in (stack.logits(fresh), fresh.mean(axis=0))]
    assert right[0] > right[1] - 0.03
