"""The learning curve's draws, and its command on the generated corpus."""

import re

import pytest
from conftest import ROOT, demo_rows, write_rows

from experiments.few_rows import __main__ as few_rows


@pytest.fixture
def demo(tmp_path, monkeypatch):
    monkeypatch.setattr(few_rows, "_TUNING_ROWS", 40)
    rows = list({row["text"]: row for row in demo_rows()}.values())
    write_rows(tmp_path / "demo/train.jsonl", rows[::3])
    write_rows(tmp_path / "demo/test.jsonl", rows[1::3])
    return tmp_path / "demo"


@pytest.mark.parametrize("unused", [False, True])
def test_a_draw_scores_only_rows_that_no_system_learns_from(demo, unused):
    small, large = (few_rows.draw(demo, rows, 1, 30, 10, unused) for rows in (20, 50))
    assert small.train == large.train[:20] != few_rows.draw(demo, 20, 2, 30, 10, unused).train
    parts = [*large.texts, large.unlabelled]
    assert list(map(len, parts)) == [50, 40, 30, 10]
    assert len(set().union(*parts)) == 130
    assert all(("train.jsonl" in row.place) == unused for row in large.test)


@pytest.mark.experiment
def test_the_curve_has_a_line_for_a_checkout_of_another_release(demo, tmp_path, capsys):
    flags = f"--data={tmp_path} --out={tmp_path / 'out'} --sets demo --rows 60 --draws 1"
    few_rows.main([*flags.split(), "--systems", "svm", "ours", f"--earlier={ROOT}"])
    found = dict(re.findall(r"  (.+): accuracy ([\d.]+)", capsys.readouterr().out))
    assert list(found) == ["SVM", "default", "without the term", ROOT.name]
    assert found[ROOT.name] == found["default"] and float(found["default"]) > 70
