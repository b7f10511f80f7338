"""The paired test behind `compare`, on generated answers."""

import numpy as np
import pytest
from sklearn.metrics import f1_score

from das_jax.classifier import comparison, label_sets


def gaps(gold, old, new, groups=None):
    sets = (label_sets.of([x] for x in answers.tolist()) for answers in (gold, old, new))
    groups = np.arange(len(gold)) if groups is None else groups
    return comparison.paired_gaps(*sets, groups, gold.max() + 1)


def answers(rng, gold, errors):
    return np.where(
        rng.random(len(gold)) < errors, (gold + rng.integers(1, 6, len(gold))) % 7, gold
    )


def test_the_gaps_are_those_of_scikit_learn():
    rng = np.random.default_rng(0)
    gold = rng.integers(6, size=300)
    old, new = answers(rng, gold, 0.3), answers(rng, gold, 0.1)
    found, by_label = gaps(gold, old, new)
    f1 = [f1_score(gold, x, labels=range(6), average=None) for x in (old, new)]
    assert [x["gap"] for x in by_label] == pytest.approx(f1[1] - f1[0])
    assert found["macro_f1"]["gap"] == pytest.approx(f1[1].mean() - f1[0].mean())
    assert found["accuracy"]["gap"] == pytest.approx((new == gold).mean() - (old == gold).mean())
    assert comparison.verdict(found) == "better"
    assert comparison.verdict(gaps(gold, new, old)[0]) == "worse"


def test_equal_models_are_seldom_told_apart_even_when_rows_come_in_groups():
    rng, called = np.random.default_rng(0), np.zeros(2, int)
    for _ in range(60):
        gold = rng.permutation(60) % 6
        rows = [np.repeat(x, 5) for x in (gold, answers(rng, gold, 0.3), answers(rng, gold, 0.3))]
        found = gaps(*rows, np.repeat(np.arange(60), 5)), gaps(*rows)
        called += [comparison.verdict(x) != comparison.ALIKE for x, _ in found]
    assert called[0] <= 3 and called[1] > 10  # The second takes each row for new evidence.


def test_a_loss_of_two_points_shows_on_3000_rows():
    rng = np.random.default_rng(0)
    gold = rng.integers(6, size=3000)
    old, new = gold.copy(), gold.copy()
    old[:300], new[120:480] = (gold[:300] + 1) % 6, (gold[120:480] + 1) % 6  # A tenth differ.
    found = gaps(gold, old, new)[0]
    assert comparison.verdict(found) == "worse"
    reach = 2.24 * 300**0.5 / 3000  # McNemar's test at 97.5%.
    assert [found["accuracy"][x] for x in ("low", "high")] == pytest.approx(
        [-0.02 - reach, -0.02 + reach], abs=0.001
    )


def test_a_model_that_gives_up_its_rare_labels_is_worse_though_more_accurate():
    gold = np.append(np.zeros(2000, int), np.arange(100) % 5 + 1)
    old = np.where((np.arange(2100) < 200), 1, gold)
    found = gaps(gold, old, 0 * gold)[0]
    assert found["accuracy"]["low"] > 0 and comparison.verdict(found) == "worse"


def test_few_rows_with_the_same_answers_do_not_show_that_models_are_equal():
    gold = np.arange(10) % 2
    assert gaps(gold, gold, gold)[0]["accuracy"]["low"] < -0.3
