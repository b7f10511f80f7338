"""The audit's page for each verdict, on models whose truth is known."""

import datetime

import pytest
from browsing import cells, check, said, visit
from hand_built import gendered, sentences

from das_jax.audit import whole
from das_jax.data.examples import Example
from das_jax.reports.audit_report import audit_report, trust
from das_jax.reports.origin import Origin

ORIGIN = Origin("first", "new.csv", datetime.date(2030, 1, 2))


def audit(page, tmp_path, model, rows, forbid):
    examples = [Example(text, place=f"row {n}") for n, text in enumerate(sentences(rows))]
    record = whole.audit(model, examples, forbid, 20)
    (tmp_path / "a.html").write_text(audit_report(model, record, examples, ORIGIN), "utf-8")
    visit(page, tmp_path / "a.html")


@pytest.mark.parametrize(
    ("value", "score", "rows", "use", "why", "belief", "step"),
    [
        (5, 4, 60, "Yes", "Both highlights show this", "Yes", "do not use this model"),
        (2000, -4, 60, "Yes, and it is hidden", "Attention hides", "Only evidence", "rely only on"),
        (0, 0, 60, "No", "first names, were not tested", "Only evidence", "each label leans on"),
        (0, 0, 9, "Not ruled out", "fewer than the 59", "Cannot tell", "Do not treat the words"),
    ],
)
def test_each_verdict_leads_in_plain_words(
    page, tmp_path, value, score, rows, use, why, belief, step
):
    audit(page, tmp_path, gendered(value, score), rows, [("he", "she")])
    assert (said(page, "#use .big"), said(page, "#belief .big")) == (use, belief)
    assert why in said(page, "#use") and step in said(page, "#steps")
    assert said(page, "#origin") == "Model first Data new.csv Date 2030-01-02"
    together = cells(page, "#forbidden")[-1]
    assert together[2:4] == [str(rows), f"{rows * bool(value)} / {rows}"]
    check(page)


def test_without_a_list_no_word_is_cleared(page, tmp_path):
    audit(page, tmp_path, gendered(2000, -4), 20, [])
    assert not page.is_visible("#use") and "No list of words was tested" in said(page, "#steps")
    assert "little more than random ones" in said(page, "#attention")


def test_a_faithful_mean_excuses_neither_a_hidden_word_nor_foreign_texts():
    record = {"forbidden": None, "unfamiliar": 0, "highlights": {"x": {"verdict": "faithful"}}}
    assert trust(record, "x") == "faithful"
    assert trust(record | {"unfamiliar": 0.6}, "x") == "inconclusive"
    assert trust(record | {"forbidden": {"verdicts": {"x": "used_but_hidden"}}}, "x") == "hiding"
