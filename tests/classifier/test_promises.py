"""Invariant 10: reported scores and the promise hold on rows that a model never saw."""

import shutil

import numpy as np
import pytest
from builders import invented
from conftest import TINY, load, write_rows
from scipy import stats

from das_jax import DASClassifier, main
from das_jax import config as configs
from das_jax.classifier import abstention, evaluation, intervals
from das_jax.classifier.abstention import Abstention
from das_jax.cli import train
from das_jax.data.examples import Example
from das_jax.inference import folder

FRESH = [Example(*pair) for pair in invented(2000, seed=1, noise=0.4)]


def rows_of(pairs):
    return [{"text": text, "label": label} for text, label in pairs]


def run(tmp_path, data, **fields):
    said, config = [], configs.load(TINY | {"data.folds": None, "data.path": data}, fields)
    path = train.train(config, tmp_path / "run", say=said.append)
    return folder.load(path), load(path, "metrics.json")["test"], "\n".join(said)


@pytest.mark.parametrize(
    ("rows", "copies", "overconfidence"), [(300, 1, 0), (2000, 1, 0), (2000, 1, 0.02), (900, 3, 0)]
)
def test_the_threshold_keeps_its_promise_as_often_as_it_says(rows, copies, overconfidence):
    """Accuracy is uniform from 0.8 to 1, so the answers above a threshold have a known accuracy."""
    rng, accuracies = np.random.default_rng(0), []
    for _ in range(200):
        chances = rng.uniform(0.8, 1, rows // copies)
        right = rng.random(len(chances)) < chances
        shown = np.minimum(chances + overconfidence, 1), right, np.arange(len(right))
        threshold = abstention.choose_threshold(*(x.repeat(copies) for x in shown), 0.95)[0]
        accuracies += [] if threshold is None else [(threshold - overconfidence + 1) / 2]
    assert len(accuracies) > rows / copies / 15  # It does promise, the more so with more rows.
    assert sum(accuracy < 0.95 for accuracy in accuracies) <= 200 * (1 - abstention.CONFIDENCE)


def test_a_weak_model_can_promise_a_low_accuracy():
    rng = np.random.default_rng(0)
    chances = rng.uniform(0.5, 0.75, (50, 1000))
    rights = rng.random(chances.shape) < chances
    pairs = zip(chances, rights, strict=True)
    assert all(abstention.choose_threshold(*x, np.arange(1000), 0.55)[0] for x in pairs)


def test_too_few_independent_rows_promise_nothing():
    def choose(groups):
        sure = np.linspace(0.99, 1, 450)
        return abstention.choose_threshold(sure, sure > 0, np.arange(450) % groups, 0.95)

    assert choose(45)[0] < 0.99  # 0.95 ** 45 is just under 0.1.
    assert choose(44)[0] is None and "at least 45 independent held-out rows" in choose(44)[1]


def test_the_interval_of_independent_rows_is_clopper_and_pearsons():
    expected = stats.binomtest(27, 30).proportion_ci(0.95)
    assert intervals.of_share(np.arange(30) < 27, np.arange(30)) == pytest.approx(expected)


def test_intervals_cover_though_errors_come_in_groups():
    rng, groups, covered = np.random.default_rng(0), np.arange(600) // 15, 0
    for _ in range(400):
        low, high = intervals.of_share(rng.random(600) < rng.beta(2, 0.5, 40)[groups], groups)
        covered += low <= 0.8 <= high
        assert high - low < 0.3
    assert covered >= 0.93 * 400


@pytest.mark.parametrize("fault", ["exact copies", "near copies", "groups"])
@pytest.mark.experiment
def test_related_rows_do_not_flatter_the_score(tmp_path, fault):
    """The words that tell the label are wrong in 30% of texts, which a model can only memorise."""
    rows, others = [], iter(invented(900, seed=2))
    for number, (text, label) in enumerate(invented(300, noise=0.4)):
        for greeting in "Hello", "Dear team", "Good day":
            if fault == "groups":
                more = {"text": f"{text} {next(others)[0][::-1] * 2}", "case_id": number}
            else:
                more = {"text": f"{greeting} {text} #{len(rows)}"} if "near" in fault else {}
            rows.append({"text": text, "label": label} | more)
    model, reported, said = run(tmp_path, write_rows(tmp_path / "rows.csv", rows))
    low, high = reported["intervals"]["accuracy"]
    assert reported["accuracy"] < 0.75 and high - low > 0.08  # As for 300 rows, not 900.
    assert reported["rows"] == (900 if fault == "groups" else 300)
    assert fault == "groups" or low < evaluation.evaluate(model, FRESH)["accuracy"] < high
    assert reported["coverage"] == 0 and "Every row abstains" in said
    assert sum(model.labels.counts) == 900


@pytest.mark.experiment
def test_a_given_test_file_that_repeats_the_training_rows_is_scored_without_them(tmp_path):
    pairs = invented(400, noise=0.4)
    write_rows(tmp_path / "data/train.csv", rows_of(pairs))
    repeated = [(f"Hello, {text}", label) for text, label in pairs]
    write_rows(tmp_path / "data/test.csv", rows_of(repeated + [x[:2] for x in FRESH[:100]]))
    _, reported, said = run(tmp_path, tmp_path / "data")
    assert (reported["rows"], reported["seen_rows"]) == (100, 400)
    assert reported["accuracy"] < 0.75 < 0.85 < reported["all_rows"]["accuracy"]
    assert "400 of these 500 rows are not new" in said


def test_evaluate_leaves_out_the_rows_that_the_run_trained_on(tmp_path, capsys):
    def evaluate(model, rows):
        data = write_rows(tmp_path / "given.csv", rows)
        main.main(
            ["evaluate", f"--model={model}", f"--data={data}", f"--out={tmp_path / 'o.json'}"]
        )
        return load(tmp_path, "o.json"), capsys.readouterr().out

    def of_cases(pairs, first):
        return [row | {"case_id": first + n // 2} for n, row in enumerate(rows_of(pairs))]

    old, new = of_cases(invented(300, noise=0.4), 0), [x[:2] for x in FRESH[:80]]
    write_rows(tmp_path / "data/train.csv", old)
    write_rows(tmp_path / "data/valid.csv", of_cases(invented(40, seed=5), 200))
    model = run(tmp_path, tmp_path / "data", **{"data.folds": 0})[0]
    greeted = [{**row, "text": f"Hi, {row['text']}", "case_id": ""} for row in old[100:200]]
    rows = old[:100] + greeted + of_cases(new[:20], 0) + of_cases(new[20:], 1000)
    scores, said = evaluate(tmp_path / "run/model", rows)
    assert (scores["rows"], scores["seen_rows"], scores["all_rows"]["rows"]) == (60, 220, 280)
    assert scores["accuracy"] == evaluation.evaluate(model, FRESH[20:80])["accuracy"]
    assert "220 of these 280 rows are not new" in said
    assert "trained on every one of these rows" in evaluate(tmp_path / "run", old)[1]
    scores, said = evaluate(shutil.copytree(tmp_path / "run/model", tmp_path / "copy"), rows)
    assert scores["rows"] == 280 and "no record of this model's training rows" in said


@pytest.mark.experiment
def test_a_fold_does_not_know_the_name_of_a_label_that_only_its_rows_have(tmp_path):
    names = [text.split()[0] * 2 for text, _ in invented(40, seed=7, labels=1)]
    names = [f"{name}{letter}" for name, letter in zip(names, "abcdefghijklmnopqrst", strict=False)]
    lone = [(f"{name} {name}", name) for name in names]
    reported = run(tmp_path, write_rows(tmp_path / "rows.csv", rows_of(invented(60) + lone)))[1]
    assert sum(reported["per_label"][name]["recall"] for name in names) <= 2


@pytest.mark.experiment
def test_a_cross_fitted_interval_allows_for_labels_that_have_one_group(tmp_path):
    lone = [(text, f"lone {n // 4}") for n, (text, _) in enumerate(invented(16, seed=7))]
    pairs = lone + sorted(invented(240), key=lambda pair: pair[1])
    rows = [row | {"case_id": n // 4} for n, row in enumerate(rows_of(pairs))]
    reported = run(tmp_path, write_rows(tmp_path / "rows.csv", rows))[1]
    assert reported["macro_f1"] <= 0.5 and reported["intervals"]["macro_f1"][1] > 0.7


@pytest.mark.experiment
def test_macro_intervals_allow_for_the_labels_that_a_drawn_split_lacks(tmp_path):
    lone = [(text, f"lone {n}") for n, (text, _) in enumerate(invented(4, seed=7))]
    data = write_rows(tmp_path / "rows.csv", rows_of(invented(1000) + lone))
    reported = run(tmp_path, data, **{"data.folds": 0})[1]
    assert reported["macro_f1"] > 0.9 and 0.4 < reported["intervals"]["macro_f1"][0] <= 0.5


def test_the_accuracys_interval_allows_for_rare_labels_that_were_moved_to_the_split(tmp_path):
    unlearnable = invented(250, seed=7, labels=50, noise=1)
    rare = [(text, f"rare {n // 5}") for n, (text, _) in enumerate(unlearnable)]
    data = write_rows(tmp_path / "rows.csv", rows_of(invented(1500) + rare))
    reported = run(tmp_path, data, **{"data.folds": 0, "fast": True})[1]
    (low, high), on_such_files = reported["intervals"]["accuracy"], 1500 / 1750
    assert low < reported["accuracy"] < 0.78 and on_such_files < high < 0.96


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    root = tmp_path_factory.mktemp("few")
    return run(root, write_rows(root / "rows.csv", rows_of(invented(400))))


def test_few_rows_are_all_scored_and_the_promise_holds(few):
    model, reported, said = few
    fresh = evaluation.evaluate(model, [Example(*pair) for pair in invented(1000, seed=3)])
    assert (reported["rows"], reported["folds"]) == (400, 10)
    assert fresh["coverage"] > 0.8 and fresh["answered_accuracy"] >= 0.95 and not fresh["drift"]
    assert "With 90% confidence, at least 95% of the model's answers are right" in said
    scores = {name for name, value in reported.items() if isinstance(value, float)}
    assert scores == set(reported["intervals"])


def test_each_abstention_has_its_reason(few):
    text = invented(1, seed=4)[0][0]
    foreign = "the weather will be sunny with light winds throughout this weekend in York"
    telling = text.split()[few[0].explain([text]).evidence.argmax()]
    texts = [text, " ", "患者头痛三天", foreign, f"{foreign} {telling}", "?!"]
    found = DASClassifier()._use(few[0]).reasons(texts)
    assert list(found) == ["", "empty", *["unfamiliar"] * 4]


def test_a_batch_that_is_unlike_the_training_data_is_named():
    limits = Abstention(0.7, 0.95, counts=(850, 120, 30, 0))
    assert "20% are unfamiliar, against 3%" in limits.drift(np.array([700, 100, 200, 0]))
    assert "45% abstain, against 15%" in limits.drift(np.array([550, 420, 30, 0]))
    assert not limits.drift(np.array([4, 0, 2, 0])) and not limits.drift(np.array([85, 12, 3, 900]))
    usual = np.random.default_rng(0).multinomial(200, [0.85, 0.12, 0.03, 0], 300)
    assert sum(bool(limits.drift(counts)) for counts in usual) <= 3


def test_a_promise_that_the_test_split_refutes_is_withdrawn(tmp_path, capsys):
    # The same kind of text under another labelling, which no sign of familiarity can show.
    splits = {"train": invented(600), "valid": invented(400, seed=5)}
    for name, pairs in (splits | {"test": invented(400, seed=6, noise=0.4)}).items():
        write_rows(tmp_path / f"{name}.csv", rows_of(pairs))
    model, reported, said = run(tmp_path, tmp_path)
    assert reported["coverage"] > 0.5 and reported["answered_accuracy"] < 0.85
    assert "does not hold for these texts" in reported["drift"]
    page = (tmp_path / "run/report.html").read_text(encoding="utf-8")
    flags = f"--model={tmp_path / 'run'}", f"--data={tmp_path / 'valid.csv'}"
    main.main(["predict", *flags, f"--out={tmp_path / 'run.jsonl'}"])
    for shown in said, model.abstention.note, page, capsys.readouterr().out:
        assert "makes no promise" in shown and "90% confidence" not in shown


def test_only_a_whole_interval_below_the_target_refutes_the_promise():
    limits = Abstention(0.7, 0.95, "A promise.")
    assert limits.after_test(0.93, 0.96) == limits.after_test(None, 1) == limits
    withdrawn = limits.after_test(0.90, 0.94)
    assert (withdrawn.threshold, withdrawn.promises) == (0.7, False)


def test_predict_and_evaluate_say_when_the_promise_lapses(trained, tmp_path, capsys):
    data = write_rows(tmp_path / "new.csv", rows_of((x, "theft 盗窃") for x, _ in invented(50)))
    for command, out in ("predict", "out.csv"), ("evaluate", "out.json"):
        main.main([command, f"--model={trained}", f"--data={data}", f"--out={tmp_path / out}"])
        assert "The promise of 95% does not hold" in "".join(capsys.readouterr())
