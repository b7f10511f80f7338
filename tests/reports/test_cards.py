"""What pages are made of, without a browser."""

import datetime
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from das_jax.classifier.abstention import Abstention
from das_jax.classifier.pretrained.choice import Choice
from das_jax.classifier.results import Token
from das_jax.data.examples import Example
from das_jax.data.rows import Row
from das_jax.reports import cards, messages, passages, render, wording
from das_jax.reports.explain_page import with_ids
from das_jax.reports.origin import Origin


def tokens_of(text, evidence):
    words = list(re.finditer(r"\S+", text))
    return [Token(*x.span(), 1 / len(words), own) for x, own in zip(words, evidence, strict=False)]


def joined(shown):
    return "".join(mark.before + mark.text for passage in shown for mark in passage.marks)


def test_shades_are_signed_and_relative_to_the_largest():
    assert passages.shades(np.array([10, -5, 3, 1, 0.5, 0])).tolist() == [4, -3, 2, 1, 0, 0]
    assert passages.shades(np.array([0.1, -0.05]), least=1).tolist() == [1, 0]


@given(st.integers(0, 900), st.integers(0, 200), st.integers(0, 99))
def test_passages_lose_nothing_and_show_the_strongest_words(count, unread, seed):
    rng = np.random.default_rng(seed)
    text = " " + "".join(f"w{n}{rng.choice(['', '', '', '.'])} " for n in range(count + unread))
    evidence = rng.normal(size=count)
    shown = passages.passages(text, tokens_of(text, evidence))
    assert joined(shown) == text
    visible = re.findall(r"\d+", joined(x for x in shown if not x.folded))
    if count:
        assert {"0", str(evidence.argmax()), str(evidence.argmin())} <= set(visible)
        assert len(visible) < 350


def test_a_word_that_is_coloured_both_ways_is_in_neither_list():
    text = "knife , sold knife shop faint shop"
    shown = passages.passages(text, tokens_of(text, [3, 2, -1, -1, 1, 0.1, 0.5]))
    assert passages.strongest(shown, 1) == [("shop", 1.5)]
    assert passages.strongest(shown, -1) == [("sold", -1)]


def test_nothing_is_rounded_to_certainty():
    assert list(map(wording.chance, (1, 0.9996, 0.9984, 0))) == [
        *(">99.9%", ">99.9%", "99.8%", "<0.1%")
    ]
    assert list(map(wording.percent, (1, 0.9996, 0, -0.02, None))) == [
        *("100%", ">99.9%", "0%", "-2.0%", "–")
    ]
    assert wording.percent(0.996, 0) == ">99%"


@pytest.mark.parametrize(
    ("probability", "threshold", "words"),
    [
        (0.74, 0.76, "(74%; 76% is needed)"),
        (0.7596, 0.7604, "(75.96%; 76.04% is needed)"),
        (0.9991, 0.9996, "(99.91%; 99.96% is needed)"),
        (0.74, None, "not shown to be reliable enough"),
    ],
)
def test_a_doubtful_card_says_how_far_it_falls_short(probability, threshold, words):
    record = {"prediction": "a", "explained": "a", "probability": probability, "reason": "unsure"}
    record |= {"tokens": [], "approximate": False}
    html = cards.card("text", record, abstention=Abstention(threshold)).html
    assert words in html and "a person should decide" in html


def test_an_origin_keeps_names_and_drops_folders():
    paths = ["/home/ann lee/cases/", "~/x/b.csv", "/c.csv", ""]
    origin = Origin.today("/home/ann lee/first/model", "/home/ann lee/cases/ + ~/x/b.csv", paths)
    assert (origin.model, origin.data) == ("first", "cases/ + b.csv")
    message = f"/home/ann lee/cases/a.csv, row 2 (a/b) = {Path.home()}/x/b.csv = /c.csv"
    assert origin.short(message) == "cases/a.csv, row 2 (a/b) = b.csv = /c.csv"
    assert Origin.today("run", ".", ["."]).data == Path.cwd().name
    values = "/srv/words.txt", ("/a/b", "c"), "org/encoder", "/", 0.5
    assert list(map(origin.setting, values)) == ["words.txt", "b, c", "org/encoder", "/", "0.5"]


@pytest.mark.parametrize(
    ("columns", "place"),
    [
        ({"phone": "12", "Case ID": "ab"}, "a · row 0"),
        ({"案号": "aa", "patientId": "12"}, "a · 1 · row 0"),
        ({"file": "ab"}, "a · row 0"),
        ({"paid": "aa", "phone": "12"}, "row 0"),
        ({"id": " b"}, "row 0"),
    ],
)
def test_a_row_is_named_by_its_ids(columns, place):
    rows = [Row("", {name: x[n] for name, x in (columns | {"text": "xy"}).items()}) for n in (0, 1)]
    examples = [Example("", place=f"row {n}") for n in (0, 1)]
    origin = Origin("", "", datetime.date.min)
    assert next(with_ids(rows, examples, ["text"], origin)).place == place


def test_the_warnings_of_the_command_line_have_chinese():
    limits = Abstention(0.5, 0.95, counts=(900, 50, 50, 0))
    drifts = [limits.drift(np.array(x)) for x in ([10, 0, 90, 0], [10, 90, 0, 0])]
    for warning in *drifts, limits.refutation(0.8, 0.85):
        assert "95% 的正确率承诺" in messages.in_chinese(warning)
    assert messages.in_chinese("Rows dropped (no label)") == "未使用的行（没有标签）"
    assert "&lt;b&gt;{0} <code>&lt;i</code>" in messages.translated("An unknown <b>{0} `<i`")


def test_the_report_says_what_became_of_the_pretrained_term():
    def line(choice):
        origin = Origin("", "", datetime.date.min)
        return render("report/pretrained.html", choice=choice, origin=origin)

    measured = {"rows": 200, "accuracy": 0.9, "accuracy_without": 0.85, "slowdown": 4.2}
    kept = line(Choice("kept", "/srv/mini", unlabelled_rows=3000, **measured))
    assert "also learned from" in kept and "3,000 texts" in kept
    assert "mini</bdi> was tried and kept" in kept and "srv" not in kept
    assert "90.0% with it and 85.0% without" in kept and "4 times as long" in kept
    offline = line(Choice("unavailable", "org/mini"))
    assert "went on without it" in offline and "%" not in offline
