"""Reviewed rows go back into training, and no row changes its side of the split."""

import csv
import json
import random

import numpy as np
import openpyxl
import pytest
from conftest import TINY
from reading import LABELS

from das_jax import config as configs
from das_jax.classifier.fit import fit
from das_jax.classifier.prepare import prepare
from das_jax.data import label_styles, review_files, split_file, tables
from das_jax.data.columns import Columns, find_columns
from das_jax.data.corpus import load_corpus
from das_jax.data.examples import read_examples
from das_jax.data.rows import Hints
from das_jax.support.errors import UserError


def text(number):
    rng = random.Random(number)
    return " ".join("".join(rng.choices("abcdefghiklmnoprstu", k=6)) for _ in range(6))


OLD = [(text(n), LABELS[n % 3]) for n in range(120)]
NEW = [text(n) for n in range(1000, 1012)]


def table(path, rows, header=("text", "label")):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def corpus_of(path, *more, **fields):
    data = {"path": path, "more_paths": more, "folds": 0}
    return load_corpus(configs.load({"data": data | fields}))


def sides(corpus):
    return {x.text: name for name, examples in corpus.splits.items() for x in examples}


def labels(corpus):
    return {x.text: x.label for examples in corpus.splits.values() for x in examples}


def review(source, out, trained, texts):
    """Writes the rows with these texts, as the command does."""
    opened = tables.open_table(source, Hints())
    found = find_columns(opened, False, trained.columns)
    style = label_styles.for_model(trained.columns.style, trained.labels, label_styles.Asked())
    columns = Columns(found.texts, found.label, found.indicators, style)
    rows = [row for row in opened if columns.text_of(row) in texts]
    records = [
        review_files.record(row, columns, trained.columns, columns.label_of(row), "tool", "Unsure.")
        for row in rows
    ]
    review_files.write(out, records, columns, trained.labels)
    return out


def fill_in(path, answers):
    """Types labels, sorts the rows and adds a column, as a person would."""
    book = openpyxl.load_workbook(path)
    header, *rows = map(list, book.active.values)
    for row in rows:
        at = header.index("label")
        row[at] = next((answers[x] for x in row if x in answers), row[at])
    book.active.delete_rows(1, len(rows) + 1)
    for number, row in enumerate([["notes", *header], *(["seen", *x] for x in rows[::-1])], 1):
        for column, value in enumerate(row, 1):
            book.active.cell(number, column, value)
    book.save(path)
    return path


def test_rows_keep_their_side_as_the_file_grows_is_sorted_and_is_corrected(tmp_path):
    before = sides(corpus_of(table(tmp_path / "a.csv", OLD)))
    grown = [(text(n), LABELS[n % 2]) for n in range(600)]
    after = sides(corpus_of(table(tmp_path / "b.csv", sorted(grown))))
    assert before.items() <= after.items()
    assert all(40 < list(after.values()).count(name) < 80 for name in ("valid", "test"))
    other_seed = load_corpus(
        configs.load({"seed": 1, "data": {"path": tmp_path / "a.csv", "folds": 0}})
    )
    assert sides(other_seed) != before


def test_identifiers_do_not_decide_a_side(tmp_path):
    def split(start):
        rows = [(f"{text(n % 3)} {start + 7 * n}", LABELS[n % 3]) for n in range(300)]
        corpus = corpus_of(table(tmp_path / "a.csv", rows), near_copies=False)
        return corpus.test.rows.tolist()

    assert split(10**7) == split(5 * 10**7) and 15 < len(split(10**7)) < 45


def test_a_group_keeps_its_side_when_it_gains_rows(tmp_path):
    rows, header = (
        [(text(n), LABELS[n % 3], f"p{n % 70}") for n in range(280)],
        ("text", "label", "patient"),
    )
    before = sides(corpus_of(table(tmp_path / "a.csv", rows[140:], header)))
    after = sides(corpus_of(table(tmp_path / "b.csv", rows, header)))
    assert before.items() <= after.items()
    assert len({(patient, after[own]) for own, _, patient in rows}) == 70


def test_two_rounds_through_workbooks_lose_no_row_and_no_correction(tmp_path):
    old = table(tmp_path / "old.csv", OLD, ("message", "team"))
    pool = table(tmp_path / "pool.csv", enumerate(NEW), ("id", "body"))
    first = corpus_of(old)
    tested, trained = first.test[0].text, first.train[0].text
    doubted = review(old, tmp_path / "1.xlsx", first, {tested, trained, first.test[1].text})
    fill_in(doubted, {tested: "plant", trained: "Plant "})
    answers = dict(zip(NEW[:5], ["FRUIT", "tool", "plant", "fruit;tool", "tool, old"], strict=True))
    picked = fill_in(review(pool, tmp_path / "2.xlsx", first, NEW[:8]), answers)
    second = corpus_of(old, doubted, picked)
    added = {NEW[0]: "fruit", NEW[1]: "tool", NEW[2]: "plant", NEW[4]: "tool, old"}
    expected = dict(OLD) | {tested: "plant", trained: "plant"} | added
    assert {x: label.lower() for x, label in labels(second).items()} == expected
    assert len(second.labels) == 5 and set(second.train[second.train.picked].texts) == set(added)
    assert sides(second) == sides(first) | dict.fromkeys(added, "train")
    assert "Reviewed rows: 4 added, 2 corrected, 1 unchanged." in second.notes
    assert [len(rows) for rows in second.dropped.values()] == [3, 1]

    # The old file still has the old labels, so a row that nobody touches comes back with one.
    again = fill_in(review(old, tmp_path / "3.xlsx", second, {tested, trained}), {trained: None})
    later = fill_in(
        review(picked, tmp_path / "4.xlsx", second, NEW), {NEW[0]: "animal", NEW[7]: "tool"}
    )
    third = corpus_of(doubted, old, picked, again, later)
    assert labels(third) == labels(second) | {NEW[0]: "animal", NEW[7]: "tool"}
    assert sides(third) == sides(second) | {NEW[7]: "train"} and third.columns == first.columns

    split_file.write(tmp_path / "split.csv", third, 0o600)
    listed = list(csv.DictReader((tmp_path / "split.csv").read_text("utf-8-sig").splitlines()))
    assert {row["text_start"]: row["split"] for row in listed} == sides(third)
    assert sum(row["added_by_review"] == "yes" for row in listed) == 5
    with pytest.raises(UserError, match="only rows that review picked"):
        corpus_of(picked)


def test_the_workbook_is_laid_out_for_a_person(tmp_path):
    old = table(tmp_path / "old.csv", OLD)
    book = openpyxl.load_workbook(review(old, tmp_path / "a.xlsx", corpus_of(old), {OLD[4][0]}))
    sheet = book.active
    assert list(sheet.values) == [
        ("text", "input_label", "prediction", "why", "label", "source_row"),
        (OLD[4][0], "tool", "tool", "Unsure.", "tool", f"{old}, row 6"),
    ]
    (rule,) = sheet.data_validations.dataValidation
    assert "E2" in rule.sqref and rule.formula1 == "choices!$A$1:$A$3" and not rule.showErrorMessage
    assert [row[0] for row in book["choices"].values] == sorted(LABELS)
    assert sheet.freeze_panes == "A2" and sheet.column_dimensions["A"].width > 60


@pytest.mark.parametrize("ending", [".csv", ".jsonl", ".xlsx"])
def test_sets_and_formula_like_texts_come_back_as_they_went(tmp_path, ending):
    sets = [["+ve"], ["b, c"], ["+ve", "b, c"], []]
    old = tmp_path / "old.jsonl"
    records = [{"text": f"-{text(n)}", "label": sets[n % 4]} for n in range(40)]
    old.write_text("\n".join(map(json.dumps, records)))
    first = corpus_of(old)
    out = review(old, tmp_path / f"a{ending}", first, {x["text"] for x in records[:4]})
    second = corpus_of(old, out)
    assert labels(second) == labels(first)
    assert "Reviewed rows: 0 added, 0 corrected, 4 unchanged." in second.notes
    if ending == ".xlsx":
        fill_in(out, {records[0]["text"]: "(none)", records[3]["text"]: "B, c; d"})
        changed = {records[0]["text"]: (), records[3]["text"]: ("b, c", "d")}
        assert labels(corpus_of(old, out)) == labels(first) | changed


def test_added_rows_are_never_scored_and_never_show_a_held_out_group(tmp_path):
    header = "text", "label", "patient"
    old = table(tmp_path / "old.csv", [(*row, f"p{n // 2}") for n, row in enumerate(OLD)], header)
    first = corpus_of(old)
    held, trained = (OLD.index(x[0][:2]) // 2 for x in (first.test, first.train))
    rows = [(NEW[n], "tool", f"p{patient}") for n, patient in enumerate((held, trained, 99))]
    picked = review(table(tmp_path / "pool.csv", rows, header), tmp_path / "a.csv", first, NEW)
    picked.write_bytes(picked.read_bytes().replace(b"prediction,why", b"Prediction,WHY"))
    second = corpus_of(old, picked)
    assert sides(second) == sides(first) | dict.fromkeys(NEW[1:3], "train")
    assert second.dropped == {"a reviewed row of a held-out group": [f"{picked}, row 2"]}
    assert (second.group_values.size, second.is_unseen("test").all()) == (
        first.group_values.size + 1,
        True,
    )

    folded = corpus_of(old, picked, folds=5)
    assert np.flatnonzero(folded.train.picked).tolist() == [120, 121, 122]
    assert folded.folds[120:].tolist() == [folded.folds[2 * held], folded.folds[2 * trained], -1]
    dropped = {}
    assert not list(read_examples(tables.open_table(picked, Hints()), first.columns, dropped))
    assert len(dropped["picked by review"]) == 3


def test_the_added_rows_are_trained_on_and_no_fold_scores_them(tmp_path):
    old = table(tmp_path / "old.csv", OLD[:40])
    pool = table(tmp_path / "pool.csv", [(new, "tool") for new in NEW])
    corpus = corpus_of(old, review(pool, tmp_path / "a.csv", corpus_of(old), NEW), folds=2)
    assert (corpus.folds < 0).sum() == len(NEW)
    fitted = fit(corpus, prepare(corpus, configs.load(TINY | {"optim.epochs": 1})))
    assert sorted(x[:2] for part in fitted.held_out for x in part.examples) == sorted(OLD[:40])
    assert sum(fitted.model.labels.counts) == 52


def test_unlabelled_training_texts_are_kept_unless_they_may_be_held_out(tmp_path):
    rows = [*OLD, (NEW[0], ""), (" ", "")]
    table(tmp_path / "train.csv", rows)
    table(tmp_path / "test.csv", [(NEW[1], "tool"), (NEW[2], "")])
    assert corpus_of(tmp_path).unlabelled == [NEW[0]]
    grouped = [(*row, f"p{n // 2}") for n, row in enumerate(rows)]
    assert not corpus_of(
        table(tmp_path / "a.csv", grouped, ("text", "label", "patient"))
    ).unlabelled
