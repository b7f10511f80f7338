"""Untidy files give the right rows, and an account of the rest."""

import datetime
import gzip
import json
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import write_lines, write_rows
from reading import HEADED, LABELS, ROWS, load, read

from das_jax.data import tables
from das_jax.data.columns import find_columns
from das_jax.data.rows import Hints
from das_jax.support.errors import UserError

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def texts(path, **hints):
    table = tables.open_table(path, Hints(**hints))
    return list(map(find_columns(table, need_label=False).text_of, table))


def unquoted(path, rows, separator=","):
    return write_lines(path, map(separator.join, rows))


def changed(rows, **by_index):
    return [(by_index.get(f"t{n}", text), label) for n, (text, label) in enumerate(rows)]


def test_the_counts_add_up(tmp_path):
    rest = [("",), HEADED[0], ("no label here", ""), ("", "tool"), ("x y", "#N/A"), ("Total", "33")]
    rows, said = read(unquoted(tmp_path / "a.csv", [("Export",), *HEADED, *rest, ("",)], ";"))
    assert rows == ROWS
    assert said.replace(f"{tmp_path}/", "").splitlines() == [
        "a.csv: utf-8, separated by semicolons, header in row 2 (text, label) below 1 title rows. "
        "36 rows read, 30 kept, 6 left out.",
        "  Left out (empty): 1 (row 33).",
        "  Left out (the header again): 1 (row 34).",
        "  Left out (no label): 2 (row 35; row 37).",
        "  Left out (no text): 1 (row 36).",
        "  Left out (a row of totals): 1 (row 38).",
    ]


@pytest.mark.parametrize("separator", "\t,;")
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("closing", ['a screen of 15"', 'the "best" one', "no mark at all"])
def test_a_stray_quotation_mark_swallows_no_row(tmp_path, separator, order, closing):
    rows = changed(ROWS, t4='"it never closes', t20=closing)
    path = unquoted(tmp_path / "a.csv", [row[::order] for row in [HEADED[0], *rows]], separator)
    found, said = read(path)
    assert found == rows
    assert re.search(r"Stray quotation marks.*\(row 6|nothing quoted", said)


def test_a_quoted_cell_whose_lines_may_be_rows_is_reported(tmp_path):
    path = write_lines(tmp_path / "a.csv", ["text", '"one', "two", 'three"', "four"])
    table = tables.open_table(path, Hints())
    assert len(list(table)) == 2
    assert "--quote=none): 1 (row 2: 3 lines)" in table.finished[0].lines()[1]
    assert texts(path, quote="none") == ['"one', "two", 'three"', "four"]


@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a"])
@pytest.mark.parametrize("separator", "\t;")
@pytest.mark.parametrize("order", [1, -1])
def test_no_header_and_texts_that_hold_quotes_and_separators(tmp_path, name, separator, order):
    rows = [(text.replace(" ", ", ", 2), label) for text, label in ROWS]
    rows = changed(rows, t3=f'so{separator} "bad"{separator}really', t7='"Fine" he said', t9="'tis")
    assert read(unquoted(tmp_path / name, [row[::order] for row in rows], separator))[0] == rows


def test_other_quoting_and_named_separators(tmp_path):
    rows = changed(ROWS, t0='it\'s; "odd"')
    single = [(label, "'" + text.replace("'", "''") + "'") for text, label in rows]
    assert read(unquoted(tmp_path / "a.csv", single, ";"))[0] == rows
    escaped = [(json.dumps(text), json.dumps(label)) for text, label in [HEADED[0], *rows]]
    assert read(unquoted(tmp_path / "a.csv", escaped))[0] == rows
    assert read(unquoted(tmp_path / "a.csv", HEADED, "~"), separator="~")[0] == ROWS
    spaced = unquoted(tmp_path / "a.label", [row[::-1] for row in ROWS], " ")
    assert read(spaced, separator="space")[0] == ROWS
    numbered = [HEADED[0], *((str(n), *row) for n, row in enumerate(ROWS, 1))]  # As R writes.
    assert read(unquoted(tmp_path / "a.csv", numbered))[0] == ROWS


def test_a_cell_after_the_label_is_not_taken_for_the_label(tmp_path):
    rows = [*HEADED, ("one two", "tool", "checked"), ("three four", "tool", "checked")]
    with pytest.raises(UserError, match="row 32 has more cells"):
        read(unquoted(tmp_path / "a.csv", rows))
    rows = [("text", "label", ""), *HEADED[1:], ("one", "two", "tool")]
    with pytest.raises(UserError, match="row 32 has more cells"):
        read(unquoted(tmp_path / "a.csv", rows))


def test_a_late_spill_into_unnamed_columns_is_reported(tmp_path):
    lines = [f"{label},{text},,," for text, label in ROWS * 40]
    lines[1100] = lines[1100].replace(",,,", ",more,,")
    rows, said = read(write_lines(tmp_path / "a.csv", ["v1,v2,,,", *lines]))
    assert rows == ROWS * 40
    assert "right of the named columns, which are not read: 1 (row 1102)" in said


@pytest.mark.parametrize(
    ("lines", "skipped"),
    [
        (["my card is lost", "where is it", "text", "last one"], 0),
        (["query", "Hello, where is it", "Hi, my pin", "a new card", "Thanks, bye"], 1),
        (["Hello, where is it", "Hi, my pin", "Thanks, bye"], 0),
        (["Export of May", "", "text", "one", "two"], 3),
        (["sep=,", "text", "one", "two"], 2),
        (["Customer message", "my card is lost", "pin"], 1),
    ],
)
def test_one_column_keeps_every_text_whole(tmp_path, lines, skipped):
    assert texts(write_lines(tmp_path / "a.csv", lines)) == lines[skipped:]


def test_a_first_row_that_may_be_either_asks_for_a_flag(tmp_path):
    lines = ["card lost", "where is my refund", "pin blocked"]
    with pytest.raises(UserError, match=r"row 1 \('card lost'\).*--header=1 or --header=none"):
        texts(write_lines(tmp_path / "a.csv", lines))
    assert (texts("a.csv", header="none"), texts("a.csv", header="1")) == (lines, lines[1:])


@pytest.mark.parametrize(
    "header",
    [
        ("Full message from the client", "Type of the thing"),
        ("What happened?", "Which team?"),
        ("0", "1"),
    ],
)
def test_a_header_that_reads_like_data_is_no_row(tmp_path, header):
    assert read(unquoted(tmp_path / "a.csv", [header, *ROWS]))[0] == ROWS


def test_a_column_may_be_named_for_one_of_its_labels(tmp_path):
    rows = [(text, label, str(n % 2 == 0), "ab"[n % 2]) for n, (text, label) in enumerate(ROWS)]
    wide = unquoted(tmp_path / "a.csv", [("wording", "fruit", "urgent", "desk"), *rows])
    assert read(wide, text_columns="wording", label_column="fruit")[0] == ROWS
    with pytest.raises(UserError, match="--header=1 or --header=none"):
        read(unquoted(tmp_path / "b.csv", [("comment", "fruit"), *ROWS]))


@pytest.mark.parametrize("empty", [(), ("", "")])
def test_a_table_may_start_far_down(tmp_path, empty):
    assert read(unquoted(tmp_path / "a.csv", [empty] * 1500 + HEADED))[0] == ROWS


def test_a_row_that_reads_like_the_header_hides_no_row_above_it(tmp_path):
    rows = [*ROWS[:3], ("text", "label"), *ROWS[3:]]
    assert read(unquoted(tmp_path / "a.csv", [("question", "kind"), *rows]))[0] == rows


def test_another_encoding_is_shown_with_a_sample(tmp_path):
    rows = [(f"{text} café déjà vu", label) for text, label in ROWS]
    (tmp_path / "a.csv").write_bytes("\n".join(map(",".join, rows)).encode("cp1252"))
    found, said = read("a.csv")
    assert found == rows
    assert re.search(r"Not UTF-8, so read as Windows-1252: .*café.*--encoding", said)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", '[{"text": "x", "label": 1},\n{"text": "y", "label": 2},', "line 2.*cut short"),
        ("a.json", '[{"text": "x", "label": 1}, {"text": "y', "cut short"),
        ("a.csv", 'label,text\na,one\nb,"two and', "row 3.*cut short"),
        ("a.csv.gz", gzip.compress(b"text,label\n" * 99)[:-9], "cut short"),
        ("a.zip", "PK", "cut short"),
    ],
    ids=lambda value: str(value)[:8],
)
def test_a_file_that_was_cut_short_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(UserError, match=message):
        read(name)


@pytest.mark.parametrize("cut", [3, 12])
def test_an_incomplete_last_row_is_reported(tmp_path, cut):
    path = unquoted(tmp_path / "a.csv", HEADED)
    path.write_bytes(path.read_bytes()[:-cut])
    assert "cut short: row 31" in read(path)[1]


def relabelled(tmp_path, labels):
    rows = [(f"row number {n} of many", label) for n, label in enumerate(labels)]
    return unquoted(tmp_path / "a.csv", [HEADED[0], *rows])


def test_every_merge_of_labels_is_reported_and_codes_stay_apart(tmp_path):
    rows, said = read(relabelled(tmp_path, ["1", "1", "1.0", "No", "No", "no", "1.10", "1.1"] * 9))
    assert {label for _, label in rows} == {"1", "No", "1.10", "1.1"}
    assert "label '1': '1.0' (9)" in said and "label 'No': 'no' (9)" in said
    assert len(load("a.csv", merge_labels="none").parts["all"].counts()) == 6
    rows, said = read(relabelled(tmp_path, ["BB", "Bb", "bb", "other"] * 9))
    assert len({label for _, label in rows}) == 4 and "kept apart" in said
    assert len(load("a.csv", merge_labels="all").parts["all"].counts()) == 2


def test_a_column_of_identifiers_or_measurements_is_no_label_column(tmp_path):
    with pytest.raises(UserError, match="'label' is no label column: it has 50 values in 50 rows"):
        read(relabelled(tmp_path, map(str, range(50))))
    with pytest.raises(UserError, match="'label' is no label column: it holds fractions"):
        read(relabelled(tmp_path, [str(n % 47 / 47) for n in range(900)]))
    assert "Each is a class" in read(relabelled(tmp_path, ["0.5", "1.5", "2"] * 9))[1]


def test_unclear_columns_are_shown_with_the_flags_that_read_them(tmp_path):
    rows = [(str(n), label, "ann", text) for n, (text, label) in enumerate(ROWS)]
    unquoted(tmp_path / "a.csv", [("nr", "My topic", "who", "said"), *rows])
    with pytest.raises(UserError, match=r"'nr' \('0', '1'\); 'My topic' \('fruit', 'tool'\)") as e:
        read("a.csv")
    assert str(e.value).endswith("--text_column=said --label_column='My topic'.")
    assert read("a.csv", text_columns="4", label_column="2")[0] == ROWS


def test_numbers_and_dates_are_not_taken_for_a_missing_text_column(tmp_path):
    rows = [(str(n), "2024-03-15", label) for n, (_, label) in enumerate(ROWS)]
    with pytest.raises(UserError, match="no column named 'text'"):
        read(unquoted(tmp_path / "a.csv", [("id", "day", "label"), *rows]))


@pytest.mark.parametrize("hidden", [{}, {"kind": ""}, {"kind": "-1"}, {"source": "web"}])
@pytest.mark.parametrize("named", ["", "kind"])
def test_a_test_split_with_hidden_labels_is_not_scored(tmp_path, hidden, named):
    unquoted(tmp_path / "d/train.csv", [("text", "kind"), *ROWS])
    write_rows(tmp_path / "d/test.csv", [{"text": text} | hidden for text, _ in ROWS[:4]])
    loaded = load("d", label_column=named)
    assert list(loaded.parts) == ["train"] and sum(map(len, loaded.dropped.values())) == 4
    assert "The test split has no labels, so it is not scored." in loaded.notes


@pytest.mark.parametrize("name", ["data/{}-0000{}-of-00002.parquet", "default/{}/000{}.parquet"])
def test_hub_shards_with_label_names(tmp_path, name):
    features = {"label": {"names": LABELS, "_type": "ClassLabel"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    for split, shard in ("train", 0), ("train", 1), ("validation", 0), ("test", 0):
        rows = [
            {"text": text, "label": -1 if split == "test" else LABELS.index(label)}
            for text, label in ROWS[15 * shard :][:15]
        ]
        (path := tmp_path / "d" / name.format(split, shard)).parent.mkdir(
            parents=True, exist_ok=True
        )
        pq.write_table(pa.Table.from_pylist(rows, metadata=metadata), path)
    write_lines(tmp_path / "d/README.md", ["About"])
    assert read("d", "train")[0] == ROWS
    assert {part: len(rows) for part, rows in load("d").parts.items()} == {"train": 30, "valid": 15}


def test_parquet_values_that_python_cannot_hold(tmp_path):
    far = pa.array([2**60, 0], pa.timestamp("us"))
    nested = pa.array([[2**31 - 1], []], pa.list_(pa.date32()))
    pq.write_table(pa.table({"text": ["a", "b"], "far": far, "days": nested}), "a.parquet")
    first, second = (row.cells for row in tables.open_table("a.parquet", Hints()))
    assert isinstance(first["far"], str) and isinstance(first["days"], str)
    assert second == {"text": "b", "far": datetime.datetime(1970, 1, 1), "days": []}


def test_exports_of_labelling_tools(tmp_path):
    def chose(label, **more):
        return {"result": [{"type": "choices", "value": {"choices": [label]}}], **more}

    work = [[chose("x", was_cancelled=True), chose(y), chose(y)] for _, y in ROWS]
    tasks = [
        {"id": n, "data": {"text": text}, "annotations": own}
        for n, ((text, _), own) in enumerate(zip(ROWS, work, strict=True))
    ]
    tasks += [tasks[0] | {"annotations": x} for x in ([], [chose("tool"), chose("fruit")])]
    (tmp_path / "a.json").write_text(json.dumps(tasks))
    rows, said = read("a.json")
    assert rows == ROWS and "(no label): 1 (record 31)" in said and "(several labels): 1" in said
    for text, label in ("text", "label"), ("data", "label"), ("text", "labels"):  # doccano's.
        rows = [{"id": n, text: x, label: [y], "Comments": []} for n, (x, y) in enumerate(ROWS)]
        assert read(write_rows(tmp_path / "a.jsonl", rows))[0] == ROWS


def test_a_fasttext_label_runs_up_to_its_tab(tmp_path):
    rows = [(text, f"my {label}") for text, label in ROWS]
    assert read(write_lines(tmp_path / "a.txt", (f"__label__{y}\t{x}" for x, y in rows)))[0] == rows


def test_several_paths_are_one_data_set(tmp_path):
    unquoted(tmp_path / "a.csv", HEADED[:11])
    write_rows(tmp_path / "b,c.jsonl", [{"q": x, "kind": y} for x, y in ROWS[10:]])
    assert read("a.csv", more_paths=("b,c.jsonl", "./a.csv"))[0] == ROWS
    for name in "myTrain_raw", "myTest_raw":
        unquoted(tmp_path / f"d/{name}.csv", HEADED)
    parts = load("d", more_paths=("a.csv",)).parts
    assert {part: len(rows) for part, rows in parts.items()} == {"train": 40, "test": 30}
