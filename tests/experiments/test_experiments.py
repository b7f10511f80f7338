"""The sweep runner and the experiment scripts, at a tiny size on the generated corpus."""

import csv
import shutil
import subprocess
import sys

import numpy as np
import pytest
from conftest import ROOT, demo_rows, read_table, write_rows

from das_jax.classifier import metrics
from das_jax.data.corpus import Corpus
from das_jax.data.examples import Example, Examples
from das_jax.support.errors import UserError
from experiments import ablation, accelerator, benchmark, cells, grid, scaling, scoring, sweep
from experiments.stress import __main__ as stress
from experiments.tables import Interval, Spread, Table


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    write_rows(tmp_path / "data/demo/train.jsonl", demo_rows()[::3])
    write_rows(tmp_path / "data/demo/test.jsonl", demo_rows()[1::6])
    return [f"--data={tmp_path / 'data'}", f"--out={tmp_path / 'out'}", "--sets", "demo"]


@pytest.mark.experiment
def test_the_benchmark_scores_both_methods_and_reuses_its_runs(data, tmp_path, monkeypatch):
    monkeypatch.setattr("experiments.peers.svm.SETTINGS", [{"cost": 1e-9}, {"cost": 1}])
    flags = [*data, "--methods", "--seeds", "1", "--texts=300"]
    benchmark.main(flags)
    ours, fast, svm = rows = read_table(tmp_path / "out/benchmark-scores.csv")
    assert all(float(row["Accuracy"]) > 95 for row in rows)
    assert (ours["Method"], fast["Setting"], svm["Setting"]) == ("das_jax", "fast True", "cost 1")
    first, *others = read_table(tmp_path / "out/benchmark-speed.csv")
    seconds = [float(first[who].partition(" s,")[0]) for who in ("das_jax", "The peer")]
    assert float(first["Ratio"][:-1]) == pytest.approx(seconds[1] / seconds[0], abs=0.07)
    assert [row["Work"] for row in others[-2:]] == ["`explain`, a tenth as many", "`train --fast`"]
    monkeypatch.setattr("experiments.jobs.timed", None)
    benchmark.main(flags)
    assert read_table(tmp_path / "out/benchmark-scores.csv") == rows


@pytest.mark.experiment
def test_the_ablation_gives_each_part_an_interval(data, tmp_path):
    ablation.main([*data, "--folds=1", "--seeds=1", "--variants", "with DAS"])
    default, *rows = read_table(tmp_path / "out/ablation-demo.csv")
    assert float(default["Macro-F1"]) > 90
    assert [row["Variant"] for row in rows] == ["no n-gram term", "no network", "with DAS"]
    for row in rows:
        assert float(row["Macro-F1 low"]) <= float(row["Macro-F1"]) <= float(row["Macro-F1 high"])


def test_generated_texts_have_the_asked_shape():
    train = Examples.of([Example("abcd", "x"), Example("efgh", "y")])
    corpus = Corpus("c", train, train[:0], train[:0])
    examples = scaling.generated(corpus, rows=200, length=2, labels=3)
    assert len(examples) == 200 and len({example.label for example in examples}) == 6
    assert {(e.text, e.label[0]) for e in examples} == {("abcd abcd", "x"), ("efgh efgh", "y")}


def test_a_sweep_runs_each_cell_once_for_its_config_data_and_code(
    data, tmp_path, monkeypatch, capsys
):
    ran = []

    def train(corpus, config, folder):
        ran.append((config.model.width, config.seed))
        if ran == [(8, 0), (8, 1)]:
            raise KeyboardInterrupt
        return {
            "valid_macro_f1": (config.model.width + config.seed) / 100,
            "epoch": 1,
            "seconds": 1,
        }

    def states(*more):
        capsys.readouterr()
        with pytest.raises(SystemExit):
            grid.main([*flags, "--dry_run", *more])
        return [line.split("\t")[1] for line in capsys.readouterr().out.splitlines()]

    monkeypatch.setattr(cells, "train", train)
    flags = [*data, "--seeds=2", "--grid", "model.width=8,16"]
    assert states() == ["to run"] * 4 and ran == []
    with pytest.raises(KeyboardInterrupt):
        grid.main(flags)
    with pytest.raises(SystemExit):
        grid.main([*flags, "--index=3"])
    assert states() == ["done", "to run", "to run", "done"]
    with pytest.raises(UserError, match="from 0 to 3"):
        grid.main([*flags, "--index=4"])
    grid.main(flags)
    assert ran == [(8, 0), (8, 1), (16, 1), (8, 1), (16, 0)]
    first = read_table(tmp_path / "out/grid.csv")[0]
    found = float(first["Valid macro-F1"]), float(first["Valid macro-F1 sd"])
    assert found == pytest.approx((8.5, 0.5**0.5))

    assert states("--grid", "model.width=16", "keywords.size=20") == ["done"] * 2  # The default.
    shutil.copytree(tmp_path / "data", tmp_path / "moved")
    assert states(f"--data={tmp_path / 'moved'}") == ["done"] * 4
    write_rows(tmp_path / "moved/demo/test.jsonl", demo_rows()[2::6])
    assert states(f"--data={tmp_path / 'moved'}") == ["to run"] * 4
    before = sweep.code_version()
    monkeypatch.setattr(sweep, "code_version", lambda: "later")
    assert states() == ["to run"] * 4
    assert states(f"--code_version={before}") == ["done"] * 4


def test_the_code_version_follows_the_code_and_not_its_comments(tmp_path, monkeypatch):
    def version(source):
        (tmp_path / "das_jax/models/losses.py").write_text(source)
        return sweep.code_version.__wrapped__()

    (tmp_path / "das_jax/models").mkdir(parents=True)
    monkeypatch.setattr(sweep, "_ROOT", tmp_path)
    assert version("x = 1") == version("x  =  1  # One.") != version("x = 2")


def test_a_table_in_its_three_forms(tmp_path):
    rows = [["=a_b|c & 5%", Spread.of([1, 3]), Interval(1, -2, 3)], ["d", Spread.of([4]), None]]
    Table("T", ["Name", "F1", "Gap"], rows).write(tmp_path / "t")
    assert r"| =a_b\|c & 5% | 2.0 ± 1.4 | +1.0 (-2.0 to +3.0) |" in (tmp_path / "t.md").read_text(
        "utf-8"
    )
    assert r"=a\_b|c \& 5\% & 2.0 $\pm$ 1.4 &" in (tmp_path / "t.tex").read_text()
    header, first, second = csv.reader((tmp_path / "t.csv").read_text("utf-8-sig").splitlines())
    assert header == ["Name", "F1", "F1 sd", "Gap", "Gap low", "Gap high"]
    assert first == ["'=a_b|c & 5%", "2.0", str(2**0.5), "1", "-2", "3"]
    assert second == ["d", "4.0", "", "", "", ""]


def test_bootstrap_intervals_are_paired_and_count_the_seeds_spread():
    gold, half = list("ab" * 50), list("ab" * 25 + "ba" * 25)
    examples = [Example("", label) for label in gold]
    judge = scoring.Judge(examples, examples)
    assert judge.difference([half], [half]) == (0, 0, 0)
    found = judge.difference([gold], [half], "accuracy")
    assert found == pytest.approx((50, 50 - 1.96 * 5, 50 + 1.96 * 5), abs=1.5)
    lucky = judge.difference([gold, half], [half], "accuracy")
    assert lucky.mean == 25 and np.isclose(lucky.low, 0)


def test_the_bootstraps_scores_are_the_products_on_the_drawn_rows():
    rng = np.random.default_rng(1)
    gold, run = (rng.choice(list(labels), 40).tolist() for labels in ("aaaabbcde", "aabcdef"))
    examples = [Example("", label) for label in gold]
    judge = scoring.Judge(examples, examples, draws=1)
    rows = np.random.default_rng(0).integers(40, size=40)
    expected = metrics.classification_scores(*(np.take(x, rows) for x in (gold, run)), judge.counts)
    for name in scoring.MAIN:
        assert judge.gaps([gold], [run], name)[1] == pytest.approx(100 - 100 * expected[name])


def test_workers_take_a_process_each_and_a_failed_job_is_tried_again(tmp_path):
    script = """if True:
        import os
        from experiments import sweep
        parent, flags = os.getpid(), sweep.parser("", []).parse_args()
        def work(folder):
            assert os.getpid() == parent or not folder.name.startswith("fails")
            return os.getpid()
        done = sweep.run([sweep.Job(x, x, work) for x in ("a", "fails", "b", "c")], flags)
        assert len({x.result for x in done}) == 4 and done[1].result == parent
    """
    command = [sys.executable, "-c", script, "--workers=2", f"--out={tmp_path}"]
    assert subprocess.run(command, cwd=ROOT, check=False).returncode == 0


@pytest.mark.experiment
def test_the_stress_tables(tmp_path):
    data = write_rows(tmp_path / "real.jsonl", demo_rows())
    sizes = ["--train_rows", "400", "--predict_rows", "10", "100"]
    stress.main(["train", "predict", f"--data={data}", f"--out={tmp_path}", *sizes])
    (trained,) = read_table(tmp_path / "train.csv")
    assert int(trained["Labels"]) > 30 and int(trained["Peak memory, MB"]) > 100
    assert [row["Rows"] for row in read_table(tmp_path / "predict.csv")] == ["10", "100"]


@pytest.mark.experiment
def test_the_accelerator_checks_pass_on_the_device_at_hand(tmp_path):
    data = write_rows(tmp_path / "rows.jsonl", demo_rows(3))
    tiny = ["--set", "model.width=16", "optim.batch_size=4"]
    accelerator.main([f"--data={data}", f"--out={tmp_path}", "--no_benchmark", *tiny])
    rows = read_table(tmp_path / "checks.csv")
    assert [row["Passed"] for row in rows] == ["True"] * 5 and float(rows[1]["Gap"]) > 0
