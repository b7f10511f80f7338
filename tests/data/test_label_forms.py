"""Every way of writing several labels gives the same sets, and single labels stay whole."""

import csv
import dataclasses
import json
import random
import tracemalloc

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from reading import WORDS, load, read

from das_jax import config as configs
from das_jax.data import label_styles, splits
from das_jax.data.columns import Columns
from das_jax.data.corpus import load_corpus
from das_jax.data.examples import Example, Examples, label_set
from das_jax.data.label_cells import LabelStyle
from das_jax.support.errors import UserError

NAMES = ("billing", "card lost", "login")
SETS = [NAMES[:1], NAMES[1:2], NAMES[2:], NAMES[:2], NAMES[1:], NAMES[::2], NAMES]
ROWS = [(" ".join(random.Random(n).sample(WORDS, 7)), SETS[n % 7]) for n in range(42)]
DRUGS, GUNS, THEFT, FRAUD = "走私、贩卖、运输、制造毒品", "非法持有、私藏枪支、弹药", "盗窃", "诈骗"


def table(path, rows, header=("text", "label")):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def labels_from(tmp_path, cells, **fields):
    path = table(tmp_path / "a.csv", [(f"text {n}", cell) for n, cell in enumerate(cells)])
    return load(path, **fields).parts["all"].labels


@pytest.mark.parametrize(
    "written",
    [
        *(mark.join for mark in (";", "; ", ",", ", ", "|", "#", "、", "，", "\n", " / ")),
        lambda labels: ";".join(reversed(labels)).title() + ";",
        lambda labels: "".join(f"#{label} " for label in labels),
        json.dumps,
        lambda labels: repr(list(labels)),
        repr,
        lambda labels: str(np.array(labels)),
        lambda labels: repr(list(np.array(labels))),
        lambda labels: f"[{', '.join(labels)}]",
        lambda labels: "{" + ",".join(labels) + "}",
        lambda labels: json.dumps({"choices": labels}) if len(labels) > 1 else labels[0],
        lambda labels: repr({name: name in labels for name in NAMES}),
    ],
)
def test_labels_in_one_cell(tmp_path, written):
    rows, said = read(table(tmp_path / "a.csv", [(t, written(x)) for t, x in ROWS]))
    assert [(text, tuple(x.lower() for x in labels)) for text, labels in rows] == ROWS
    assert "24 texts have more than one" in said


def test_lists_objects_and_fasttext_lines(tmp_path):
    records = [{"text": text, "label": labels} for text, labels in ROWS]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), tmp_path / "a.parquet")
    cats = [{"text": t, "cats": {name: float(name in x) for name in NAMES}} for t, x in ROWS]
    for path in lines(tmp_path / "a.jsonl", records), lines(tmp_path / "b.jsonl", cats):
        assert read(path)[0] == ROWS
    assert read(tmp_path / "a.parquet")[0] == ROWS
    rows = [(text, tuple(x.replace(" ", "_") for x in labels)) for text, labels in ROWS]
    for mark in " ", ",", ", ":
        marked = (mark.join(f"__label__{x}" for x in labels) + f" {t}\n" for t, labels in rows)
        (tmp_path / "a.txt").write_text("".join(marked))
        assert read(tmp_path / "a.txt")[0] == rows
    vectors = [{"text": t, "labels": [int(name in x) for name in NAMES]} for t, x in ROWS]
    numbered = [(text, tuple(map(NAMES.index, labels))) for text, labels in ROWS]
    assert read(lines(tmp_path / "c.jsonl", vectors))[0] == numbered


@pytest.mark.parametrize(("yes", "no"), [(1, 0), ("1.0", "0.0"), ("TRUE", "FALSE"), ("x", "")])
def test_a_column_for_each_label(tmp_path, yes, no):
    rows = [(n, t, *(yes if name in x else no for name in NAMES)) for n, (t, x) in enumerate(ROWS)]
    path = table(tmp_path / "a.csv", rows, ("id", "text", *NAMES))
    assert read(path)[0] == ROWS
    two = load(path, label_column="login,billing", empty_labels="keep").parts["all"]
    assert two.labels == [tuple(x for x in labels if x != NAMES[1]) for _, labels in ROWS]


def test_an_odd_cell_does_not_make_a_label_vanish(tmp_path):
    rows = [(text, *(int(name in x) for name in NAMES)) for text, x in ROWS]
    more = [("nobody knows", 1, "NA", 0), ("Total", 24, 24, 24)]
    found, said = read(table(tmp_path / "a.csv", rows + more, ("text", *NAMES)))
    assert found == ROWS and "(no label): 1 (row 44)" in said and "(a row of totals): 1" in said
    with pytest.raises(UserError, match="row 44: 'login' is 'maybe'"):
        load(table(tmp_path / "a.csv", [*rows, ("a text", 0, 0, "maybe")], ("text", *NAMES)))


def test_columns_that_may_not_be_labels_are_not_taken_for_them(tmp_path):
    rows = [(text, labels[0], n % 2, n // 2 % 2) for n, (text, labels) in enumerate(ROWS)]
    path = table(tmp_path / "a.csv", rows, ("text", "team", "urgent", "paid"))
    with pytest.raises(UserError, match=r"no column named 'label'.*--label_column=urgent,paid"):
        load(path)
    table(path, [*rows, ("one more", "login", 2, 0)], ("text", "team", "urgent", "paid"))
    with pytest.raises(UserError, match="row 44: 'urgent' is '2'"):
        load(path, label_column="urgent,paid")


def test_one_row_for_each_text_and_label_is_not_confused_with_disagreement(tmp_path):
    long = [(text, label) for text, labels in ROWS for label in labels]
    rows, said = read(table(tmp_path / "a.csv", long))
    assert rows == ROWS and "72 rows hold 42 texts" in said
    assert sorted(read(table(tmp_path / "b.csv", sorted(long, key=lambda x: x[1])))[0]) == (
        sorted(ROWS)
    )
    votes = [(text, label) for text, own in ROWS for label in (own[0], own[0], own[-1])]
    assert read(table(tmp_path / "c.csv", votes))[0] == votes


@pytest.mark.parametrize(
    "names",
    [
        (DRUGS, GUNS, THEFT, "盗窃、侮辱尸体", "窝藏、包庇", "非法制造、买卖、运输枪支、弹药"),
        ("Loan", "Loan, title loan, or advance", "Cards", "Cards, prepaid", "Debt, other"),
        ("Billing", "Billing|Refund", "Billing|Other", "Delivery|Other", "Delivery|Late", "Other"),
        ("FOOD#PRICE", "FOOD#QUALITY", "DRINK#PRICE", "DRINK#QUALITY"),
        ("1", "1,5", "2", "2,5", "4,5", "5"),
        ("C", "C#", "C++", "F#", "TCP/IP"),
        ("[0, 10]", "[10, 20]", "[20, 30]"),
        ("[urgent]", "[later]"),
        ("positive", "very positive", "negative", "very negative"),
    ],
)
def test_names_that_hold_a_separator_stay_whole(tmp_path, names):
    for size in range(2, len(names) + 1):
        assert labels_from(tmp_path, names[:size] * 4) == [*names[:size] * 4]


@pytest.mark.parametrize("separator", [";", ",", "、"])
def test_such_names_stay_whole_among_several(tmp_path, separator):
    sets = [(DRUGS,), (GUNS,), (THEFT,), (FRAUD,), (DRUGS, GUNS), (THEFT, DRUGS), (FRAUD, THEFT)]
    assert labels_from(tmp_path, [*map(separator.join, sets)] * 3) == [*map(label_set, sets)] * 3


def test_the_user_settles_what_the_column_cannot(tmp_path):
    assert labels_from(tmp_path, ["a;b", "c;d"] * 2) == ["a;b", "c;d"] * 2
    assert labels_from(tmp_path, ["a;b", "c"], label_separator=";") == [("a", "b"), ("c",)]
    cells = ["a", "b", "a;b", "b;a"]
    assert labels_from(tmp_path, cells, label_separator="none") == cells
    assert labels_from(tmp_path, cells, several_labels="drop") == ["a", "b"]
    assert labels_from(tmp_path, cells[:3]) == ["a", "b"]  # One such row is taken for a slip.
    assert labels_from(tmp_path, cells[:3], several_labels="keep") == [("a",), ("b",), ("a", "b")]


def test_a_preset_of_the_paper_keeps_single_charges_and_says_so(tmp_path):
    cases = [{"fact": text, "meta": {"accusation": labels}} for text, labels in ROWS]
    path = lines(tmp_path / "cases.json", cases)
    assert read(path)[0] == ROWS
    corpus = load_corpus(configs.load("legal", {"data": {"path": path}}))
    assert not corpus.several and len(corpus.dropped["several labels"]) == 24
    assert "the 24 rows with several are left out" in " ".join(corpus.notes)


def test_an_empty_list_is_an_answer_and_a_missing_one_is_not(tmp_path):
    more = [("nothing applies", []), ("nobody has looked", None)]
    path = lines(tmp_path / "a.jsonl", [{"text": t, "label": x} for t, x in ROWS + more])
    assert read(path)[0] == [*ROWS, ("nothing applies", ())]
    assert read(path, empty_labels="drop")[0] == ROWS
    assert len(read(path, empty_labels="keep")[0]) == 44


def test_a_blank_means_none_only_if_such_texts_differ_from_the_rest(tmp_path):
    labelled = [(f"{text} {' '.join(labels)}", ";".join(labels)) for text, labels in ROWS]
    texts = [" ".join(random.Random(100 + n).sample(WORDS, 7)) for n in range(21)]
    rows, said = read(table(tmp_path / "a.csv", labelled + [(x, "") for x in texts]))
    assert rows[42:] == [(text, ()) for text in texts] and "none applies" in said
    waiting = [(f"{text} {' '.join(SETS[n % 7])}", "") for n, text in enumerate(texts)]
    rows, said = read(table(tmp_path / "b.csv", labelled + waiting))
    assert len(rows) == 42 and "21 rows have a blank label" in said


def test_empty_lists_after_the_last_labelled_row_are_unfinished_work(tmp_path):
    texts = [" ".join([*random.Random(n).sample(WORDS, 7), *SETS[n % 7]]) for n in range(120)]
    records = [{"text": x, "label": SETS[n % 7] * (n < 60)} for n, x in enumerate(texts)]
    rows, said = read(lines(tmp_path / "a.jsonl", records))
    assert len(rows) == 60 and "not labelled yet. If it means" in said


def test_a_test_split_without_labels_does_not_become_empty_sets(tmp_path):
    lines(tmp_path / "train.jsonl", [{"text": t, "label": x} for t, x in [*ROWS, ("none", [])]])
    lines(tmp_path / "test.jsonl", [{"text": f"new {n}", "label": []} for n in range(5)])
    assert list(load(tmp_path).parts) == ["train"]


def test_a_rare_label_leaves_its_sets_and_not_its_rows(tmp_path):
    cells = ["a", "b", "a;b", "a;c", "d"]
    assert labels_from(tmp_path, cells, min_label_count=2) == [("a",), ("b",), ("a", "b"), ("a",)]


def test_a_model_reads_any_file_by_its_own_names():
    names, asked = [DRUGS, THEFT, "Food, drink"], label_styles.Asked()
    read_cell = label_styles.for_model(LabelStyle(several=True), names, asked).labels_in
    assert read_cell(DRUGS) == [DRUGS] and read_cell("") is None and read_cell("(none)") == []
    assert read_cell(f"{THEFT}、{DRUGS}") == read_cell(repr([THEFT, DRUGS])) == [THEFT, DRUGS]
    assert read_cell(f"food, drink, {THEFT}") == ["food, drink", THEFT]
    assert read_cell(f"{DRUGS};{GUNS}") == [DRUGS, GUNS] and read_cell(GUNS) == [GUNS]
    one = label_styles.for_model(LabelStyle(), names, asked)
    assert one.labels_in(f"{THEFT}、侮辱尸体") == [f"{THEFT}、侮辱尸体"]
    columns = Columns(("text",), None, ("a", "b"), LabelStyle(True, "、", whole=(DRUGS,)))
    assert Columns.restored(json.loads(json.dumps(dataclasses.asdict(columns)))) == columns


def test_a_model_reads_a_blank_as_none_only_beside_names():
    def blank(trained, cells, **asked):
        style = LabelStyle(several=True, none_applies=trained)
        return label_styles.for_model(
            style, NAMES, label_styles.Asked(**asked), cells
        ).blank_is_none

    assert blank(True, [None, "login"]) and blank(False, [], empty="keep")
    assert not blank(False, [None, "login"]) and not blank(True, ["login"], empty="drop")
    assert not any(blank(True, [None, cell]) for cell in ("", ["login"], "['login']"))


def long_tailed(rows, labels):
    rng, weights = random.Random(0), [1 / rank**1.5 for rank in range(1, labels + 1)]
    sets = (label_set(rng.choices(range(labels), weights, k=n % 4)) for n in range(rows))
    return Examples.of([Example(f"text {n}", own) for n, own in enumerate(sets)])


@pytest.mark.parametrize("by_hash", [False, True])
def test_rare_labels_stand_on_every_side(by_hash):
    examples, shares = long_tailed(1500, 60), {"valid": 0.1, "test": 0.1}
    examples = examples.having(groups=np.arange(1500) // 2)
    if by_hash:
        made, _ = splits.by_hash(examples, None, shares, 0)
    else:
        made = splits.split(examples, shares, 0)
    counts = examples.counts()
    assert made["train"].counts().keys() == counts.keys() and min(counts.values()) < 3
    for name in shares:
        assert {label for label in counts if counts[label] > 3} <= made[name].counts().keys()
        assert 120 < len(made[name]) < 200 and 0.07 < made[name].counts()[0] / counts[0] < 0.14
    assert sum(len(set(part.groups)) for part in made.values()) == 750


def test_folds_share_out_a_rare_label():
    examples = long_tailed(600, 30)
    rarest = min(x for x, count in examples.counts().items() if 5 <= count <= 8)
    own = np.array([rarest in labels for labels in examples.labels])
    assert np.bincount(splits.folds(examples, 10, 0)[own]).max() <= 2


def test_memory_does_not_grow_with_rows_times_labels():
    examples = long_tailed(4000, 2000)
    tracemalloc.start()
    matrix = examples.indicator(int, 2000)
    splits.split(examples, {"test": 0.1}, 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000 * 2000 / 4
    assert [tuple(matrix[[row]].indices) for row in range(50)] == examples.labels[:50]
