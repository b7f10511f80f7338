"""Which rows `review` picks, on generated texts whose true labels are known."""

import numpy as np
import pytest
from builders import invented
from conftest import TINY
from scipy.optimize import approx_fprime
from sklearn.base import clone

from das_jax import DASClassifier
from das_jax import config as configs
from das_jax.review import noise
from das_jax.support.errors import UserError

TEXTS, LABELS = map(list, zip(*invented(500), strict=True))
FRESH, FRESH_LABELS = map(list, zip(*invented(400, seed=1), strict=True))
SWAPPED = range(0, 500, 50)


def swapped(labels, rows):
    return [f"c{(int(x[1]) + 1) % 4}" if n in rows else x for n, x in enumerate(labels)]


@pytest.fixture(scope="module")
def clf():
    return DASClassifier(TINY | {"optim.epochs": 6}, fast=True).fit(TEXTS, swapped(LABELS, SWAPPED))


def rows_of(picks):
    return [pick["row"] for pick in picks]


def test_wrong_labels_are_found_though_the_model_has_memorised_them(clf):
    given = swapped(LABELS, SWAPPED)
    memorised = clf.predict([TEXTS[n] for n in SWAPPED]) == [given[n] for n in SWAPPED]
    picks = clf.review(TEXTS, given, rows=10)
    assert memorised.sum() >= 5 and sorted(rows_of(picks)) == list(SWAPPED)
    assert picks[0]["why"].startswith("Probably mislabelled")
    for pick in picks:
        assert pick["prediction"] == LABELS[pick["row"]]
        assert f": “{pick['prediction']}” may fit better" in pick["why"]
        first = pick["why"].partition("Deciding words: ")[2].split(",")[0].strip(".")
        holders = {x for text, x in zip(TEXTS, LABELS, strict=True) if first in text.split()}
        assert holders == {pick["prediction"]}


def test_the_only_rows_of_a_label_are_not_called_mislabelled(clf):
    labels = [*swapped(LABELS, SWAPPED), "rare", "rarer", "rare"]
    picks = clf.review(TEXTS + FRESH[:3], labels)
    assert all(pick["row"] in SWAPPED for pick in picks[:8])
    assert {pick["why"][:13] for pick in picks if pick["row"] >= 500} == {"Worth a check"}


def test_a_few_fresh_rows_are_judged_by_the_model_itself(clf):
    assert rows_of(clf.review(FRESH[:4], swapped(FRESH_LABELS[:4], [2]))) == [2]
    assert clf.review(FRESH[:4], FRESH_LABELS[:4]) == []
    with pytest.raises(UserError, match="too few to train another"):
        clf.review(TEXTS[:3], LABELS[:3])


def test_without_a_record_of_the_training_rows_both_kinds_are_still_found(clf, tmp_path):
    clf.save(tmp_path / "model")
    alone = DASClassifier.load(tmp_path / "model")
    assert sorted(rows_of(alone.review(TEXTS, swapped(LABELS, SWAPPED), 10))) == list(SWAPPED)
    assert rows_of(alone.review(FRESH[:4], swapped(FRESH_LABELS[:4], [2]))) == [2]
    assert clone(alone).get_params()["config__optim__epochs"] == 6


def test_a_refit_cannot_go_without_a_forbidden_list_whose_name_stays_private(tmp_path):
    (words := tmp_path / "smith.txt").write_text("he\n")
    recipe = configs.recipe(configs.load({"deception": {"words": words, "remove": True}}))
    assert "smith" not in str(recipe)
    with pytest.raises(UserError, match=r"set deception\.words again"):
        DASClassifier(recipe).fit(TEXTS, LABELS)


def test_picks_are_doubtful_new_and_no_near_copies(clf):
    torn = [f"{a} {b}" for a, b in zip(FRESH[:60:2], FRESH[1:60:2], strict=True)]
    torn = [x for n, x in enumerate(torn) if FRESH_LABELS[2 * n] != FRESH_LABELS[2 * n + 1]]
    texts = [*torn, *(f"{x} today" for x in torn), *FRESH[60:], *TEXTS, "", " "]
    first = rows_of(clf.review(texts, rows=10))
    assert sum(row < 2 * len(torn) for row in first) >= 8
    every = rows_of(clf.review(texts, rows=10_000))
    assert sorted(row % len(torn) for row in every if row < 2 * len(torn)) == [*range(len(torn))]
    assert sorted(every)[len(torn) :] == list(range(2 * len(torn), 2 * len(torn) + 340))


def test_a_cluster_of_unfamiliar_texts_is_shown_as_perhaps_a_new_label(clf):
    rng, words = np.random.default_rng(0), [f"qx{a}{b}wy" for a in "chjy" for b in "chjw"]
    cluster = [" ".join(rng.permutation(words)[:8]) for _ in range(12)]
    picks = [pick for pick in clf.review(FRESH + cluster, rows=10) if pick["row"] >= len(FRESH)]
    assert picks and all("perhaps a new label" in pick["why"] for pick in picks)


def test_wrong_labels_lead_a_mixed_file(clf):
    labels = swapped(FRESH_LABELS[:200], [5, 7]) + [None] * 200
    rows = rows_of(clf.review(FRESH, labels, rows=8))
    assert sorted(rows[:2]) == [5, 7] and min(rows[2:]) >= 200 and len(rows) == 8


def test_a_missing_and_a_needless_label_of_a_set_are_found():
    pairs = zip(TEXTS[::2], TEXTS[1::2], LABELS[::2], LABELS[1::2], strict=True)
    texts, sets = map(
        list, zip(*((f"{a} {b}", sorted({x, y})) for a, b, x, y in pairs), strict=True)
    )
    short, long = (next(n for n, own in enumerate(sets) if len(own) == size) for size in (2, 1))
    lost, needless = sets[short].pop(), "c0" if sets[long] != ["c0"] else "c1"
    sets[long].append(needless)
    clf = DASClassifier(TINY, fast=True).fit(texts + FRESH, sets + [[x] for x in FRESH_LABELS])
    picks = clf.review(texts + FRESH, sets + [[x] for x in FRESH_LABELS], rows=3)
    whys = {pick["row"]: pick["why"] for pick in picks}
    assert f"“{lost}” may be missing" in whys[short] and f"speaks for “{needless}”" in whys[long]
    unlabelled = clf.review([text for text, _ in invented(50, seed=2)], rows=5)
    assert len(unlabelled) == 5 and all(isinstance(x["prediction"], list) for x in unlabelled)


@pytest.mark.parametrize("several", [False, True])
def test_the_noise_model_is_fitted_to_the_top_of_its_likelihood(several):
    rng = np.random.default_rng(0)
    signs = np.dstack([rng.normal(size=(20_000, 5, 3)), np.ones((20_000, 5))])
    logits = signs @ [1.5, 1, 0.5, -2]
    given = logits + rng.logistic(size=logits.shape) > 0
    if not several:
        given = np.eye(5, dtype=bool)[(logits + rng.gumbel(size=logits.shape)).argmax(1)]
    fitted = noise.fit(signs, given, several)

    def likelihood(weights):
        return (
            noise.Noise(weights, fitted.confusion).posterior(signs, given).log_likelihood / 20_000
        )

    assert np.abs(approx_fprime(fitted.weights, likelihood, 1e-6)).max() < 0.005
    assert fitted.weights[:3] / fitted.weights[1] == pytest.approx([1.5, 1, 0.5], abs=0.06)
