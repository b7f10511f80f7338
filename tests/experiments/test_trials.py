"""The search, the planted biases and the other forms of de-biasing."""

import collections
import itertools
import types

import jax
import numpy as np
import pytest
from builders import build, invented
from conftest import ROOT, read_table, write_rows
from numpy.testing import assert_allclose

from das_jax import config as configs
from das_jax.data.checks import gini
from das_jax.data.corpus import make_corpus
from das_jax.data.examples import Example
from experiments import crossed, forms, runs
from experiments.das import mechanism, settings, tuning
from experiments.das.study import Study


@pytest.fixture(scope="module")
def corpus():
    rows = list(itertools.starmap(Example, invented(1600, labels=12)))
    return make_corpus("invented", {"train": rows[:1400], "test": rows[1400:]}, 0)


@pytest.mark.parametrize("method", settings.SEARCHED)
def test_every_method_gets_eight_trials_that_hold_each_pair_of_values_twice(method):
    trials = tuning.trials(method)
    for first, second in itertools.combinations(trials[0], 2):
        pairs = collections.Counter((trial[first], trial[second]) for trial in trials)
        assert list(pairs.values()) == [2] * 4


def test_a_method_has_a_winner_on_each_data_set():
    scores = [("a", "ATT", 1), ("a", "ATT", 2), ("a", "AS", 5), ("b", "AS", 4), ("b", "AS", 3)]
    tried = [tuning.Tried(data, method, "", score, 1, 0) for data, method, score in scores]
    assert [each.score for each in tuning.winners(tried)] == [2, 5, 4]


def test_each_method_gets_its_own_winner_and_a_reading_keeps_its_fields(tmp_path):
    att, das = tuning.trials(settings.ATT), tuning.trials(settings.DAS)
    winners = {("bilstm", "att"): att[5], ("bilstm", "das"): das[7], ("b", "bilstm", "att"): att[2]}
    preset = tmp_path / "tuned.py"
    preset.write_text(f"{(ROOT / 'configs/small.py').read_text()}\nTUNED = {winners}\n")
    flags = settings.parser("", []).parse_args([f"--preset={preset}"])
    asked = ("a", settings.ATT), ("b", settings.DAS), ("b", settings.ATT)
    for (data, method), winner in zip(asked, winners.values(), strict=True):
        fields = configs.flatten(settings.config(data, method, flags, {}, {}))
        assert winner.items() <= fields.items()
    for method, temperature in (settings.PRINTED, 1), (settings.RELEASED, 0.05):
        config = configs.resolve(settings.config("a", method, flags, {}, {}), 100)
        assert (config.model.temperature, config.loss.supervision_weight) == (temperature, 0.15)
        assert config.optim.learning_rate == 0.008


@pytest.mark.parametrize("data", ["legal", "cmedtc"])
@pytest.mark.parametrize("method", settings.MAIN)
def test_the_presets_winner_is_a_trial_and_the_search_starts_without_it(data, method):
    flags = settings.parser("", []).parse_args([])
    fields = configs.flatten(Study(data, flags).config(method, {}))
    assert {name: fields[name] for name in tuning.choices(method)} in tuning.trials(method)
    searched = Study(data, flags, with_winners=False).config(method, {})
    assert searched.optim == configs.load("small").optim


@pytest.mark.parametrize(
    ("scores", "gain"), [([0.2, 0.5, 0.4, 0.6], 10), ([0.2, 0.5, 0.4, 0.45], 0), ([0.3], 30)]
)
def test_a_late_gain_is_what_the_last_quarter_adds_to_the_best_score(scores, gain):
    history = [{"valid_macro_f1": score} for score in scores]
    assert runs.late_gain({"history": history}) == pytest.approx(gain)


@pytest.mark.parametrize("wanted", mechanism.GINIS)
def test_the_word_goes_with_the_commonest_labels_in_training_only(corpus, wanted):
    biased = mechanism.biased(corpus, wanted, seed=0)
    assert gini(list(biased.train.counts().values())) == pytest.approx(wanted, abs=0.02)
    planted = [e.label for e in biased.train if mechanism.WORD in e.text.split()]
    shares = [planted.count(label) / rows for label, rows in biased.train.counts().most_common()]
    assert np.mean(shares[:3]) > 0.8 and np.mean(shares[3:]) < 0.15
    assert biased.test[:200] == corpus.test and biased.test[200:].labels == corpus.test.labels
    assert all(mechanism.WORD in text.split() for text in biased.test[200:].texts)


def test_each_row_is_scored_in_one_fold_which_never_trains_on_it(corpus):
    folds, pool = crossed.chosen_folds(corpus, 5, None), corpus.train + corpus.valid
    assert sorted(text for fold in folds for text in fold.test.texts) == sorted(pool.texts)
    assert all(fold.is_unseen("test").all() for fold in folds)


@pytest.mark.parametrize(("accuracy", "share"), [(1, 10), (0.9, 50), (0.5, 90)])
def test_the_answerable_share_is_the_longest_run_of_surest_answers_that_is_accurate_enough(
    corpus, accuracy, share
):
    gold = [example.label for example in corpus.test]  # 200 rows, the surest last.
    is_right = ([True] * 20 + [False] * 10 + [True] * 70 + [False] * 100)[::-1]
    answers = [label if right else "" for label, right in zip(gold, is_right, strict=True)]
    run = {"predictions": answers, "confidence": np.linspace(0, 1, 200).tolist()}
    scored = crossed.Scored("invented", [corpus], {"default": [[run]]})
    assert scored.answerable("default", accuracy).mean == share


def test_the_forms_are_das_with_their_switches_off_and_each_switch_does_what_it_says():
    module, params, _, batch = build(0.3)
    das = module.apply({"params": params}, batch["pieces"], batch["mask"]).attention
    params["pooling"]["log_temperature"], prior = np.log(np.float32(2)), np.float32([0.7, 0.2, 0.1])

    def scores(**switches):
        form = forms.reformed({}, **switches).form
        config = types.SimpleNamespace(**module.config, **form.switches, log_prior=np.log(prior))
        found = form.network(config, 10, 3).apply(
            {"params": params}, batch["pieces"], batch["mask"]
        )
        return found.attention.scores[batch["mask"]]

    weights = jax.nn.softmax(das.supervised, 1, where=batch["mask"][..., None])[batch["mask"]]
    mean = weights.mean(1, keepdims=True)
    shared = das.scores[batch["mask"]] - (weights - mean) / 0.5
    for switches, tilt in (
        ({}, (weights - mean) / 0.5),
        ({"learned": 1}, weights - mean),
        ({"by_prior": 1}, (weights - weights @ prior[:, None]) / 0.5),
        ({"in_log": 1}, np.log(weights / mean) / 0.5),
    ):
        assert_allclose(scores(**switches), shared + tilt, atol=1e-4)


@pytest.mark.experiment
def test_the_mechanism_gives_a_figure_and_verdicts(tmp_path, monkeypatch):
    monkeypatch.setattr(mechanism, "GINIS", (0.1,))
    rows = [{"text": text, "label": label} for text, label in invented(900)]
    write_rows(tmp_path / "demo/train.jsonl", rows[:800])
    write_rows(tmp_path / "demo/test.jsonl", rows[800:])
    flags = [f"--data={tmp_path}", f"--out={tmp_path}", "--sets", "demo", "--seeds=2", "--stack=4"]
    tiny = ["model.encoder=embedding", "model.dropout=0", "optim.epochs=6", "optim.batch_size=32"]
    mechanism.main([*flags, "--set", *tiny])
    assert (tmp_path / "mechanism-demo.png").read_bytes().startswith(b"\x89PNG")
    scores, gaps = (read_table(tmp_path / f"mechanism-demo{x}.csv") for x in ("-1", ""))
    assert float(scores[0][settings.ATT]) > 80
    expected = float(scores[0][settings.DAS]) - float(scores[0][settings.ATT])
    assert float(gaps[0][f"DAS less {settings.ATT}"]) == pytest.approx(expected)
