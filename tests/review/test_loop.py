"""Review, retrain, compare and calibrate, as a team would on the command line."""

import openpyxl
import pytest
from browsing import check
from builders import invented, tickets
from conftest import HOSTILE, TINY_FLAGS, load, read_jsonl, read_table, write_rows

from das_jax import DASClassifier
from das_jax import config as configs
from das_jax.data.corpus import load_corpus
from das_jax.inference import folder
from das_jax.main import main
from das_jax.support.errors import UserError

TRUE = dict(invented(900))
TEXTS = list(TRUE)
WRONG = TEXTS[:600:60]


def run(command, **flags):
    given = (
        (name, x) for name, own in flags.items() for x in (own if type(own) is list else [own])
    )
    more = [*TINY_FLAGS, "--fast"] * (command == "train")
    main([command, *(f"--{name}={x}" for name, x in given), *more])


def labelled(path, pairs):
    return write_rows(path, [{"id": n, "text": x, "label": y} for n, (x, y) in enumerate(pairs)])


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """A folder with old.csv, which has ten wrong labels, the run `a` on it, and fresh.csv."""
    root = tmp_path_factory.mktemp("loop")
    given = [(x, "c0" if TRUE[x] != "c0" else "c1") if x in WRONG else (x, TRUE[x]) for x in TEXTS]
    run("train", data=labelled(root / "old.csv", given[:600]), workdir=root / "a")
    labelled(root / "fresh.csv", invented(400, seed=1, noise=0.15))
    return root


def edit(path, label_of):
    """Labels all but every third row, sorts, adds a column in front, and hides rows by a filter."""
    book = openpyxl.load_workbook(path)
    sheet = book.worksheets[0]
    header, *rows = map(list, sheet.iter_rows(values_only=True))
    text, label, entered = header.index("text"), header.index("label"), {}
    for number, row in enumerate(rows):
        if row[label] or number % 3:
            row[label] = entered[row[text]] = label_of(row[text])
    for number, row in enumerate([header, *sorted(rows, key=lambda row: row[text])], 1):
        for column, value in enumerate(["ok" if number > 1 else "checked", *row], 1):
            sheet.cell(number, column).value = value
        sheet.row_dimensions[number].hidden = number % 4 == 0
    book.save(path)
    return entered, [row[text] for row in rows]


def test_twice_round_the_loop_loses_no_row_and_no_correction(first, tmp_path):
    pool = write_rows(tmp_path / "pool.csv", [{"text": x, "label": ""} for x in TEXTS[600:]])
    data, model, entered = [first / "old.csv"], first / "a", {}
    for name in "b", "c":
        book = tmp_path / f"{name}.xlsx"
        run("review", model=model, data=[*data, pool], out=book, rows=40)
        more, shown = edit(book, lambda x, name=name: TRUE[x] if x[0] > "d" or x in WRONG else name)
        assert len(set(shown)) == 40 and not set(shown) & set(entered)
        entered, data, model = entered | more, [*data, book], tmp_path / name
        run("train", data=data, workdir=model)
    assert set(WRONG) <= set(entered) and {"b", "c"} <= set(folder.load(model).labels.names)
    paths = {"data.path": data[0], "data.more_paths": tuple(map(str, data[1:])), "data.folds": 0}
    before, after = (load_corpus(configs.load(x)) for x in (paths | {"data.more_paths": ()}, paths))
    found = [(x.text, x.label) for split in after.splits.values() for x in split]
    assert sorted(found) == sorted(({x: TRUE[x] for x in TEXTS[:600]} | entered).items())
    assert list(after.test.texts) == list(before.test.texts)
    assert list(after.valid.texts) == list(before.valid.texts)

    run("compare", model=[first / "a", model], data=[*data], out=tmp_path / "both.json")
    found = load(tmp_path, "both.json")
    assert (found["rows"], found["trained_rows"]) == (len(after.test), 600 - len(after.test))
    assert found["new"]["per_label"] == load(model, "metrics.json")["test"]["per_label"]
    with pytest.raises(UserError, match="only rows that review picked"):
        run("calibrate", model=model, data=data[-1], out=tmp_path / "d")


def test_a_review_says_where_each_row_is(first, tmp_path):
    run("review", model=first / "a", data=first / "old.csv", out=tmp_path / "rows.csv")
    rows = read_table(tmp_path / "rows.csv")
    assert {row["text"] for row in rows[:10]} == set(WRONG) and len(rows) < 15
    assert all(row["source_row"].endswith(f" {int(row['id']) + 2}") for row in rows)


@pytest.mark.experiment
def test_compare_gates_a_worse_model_and_shows_what_changed(first, tmp_path, capsys, page):
    merged = [(x, "c0" if TRUE[x] == "c3" else TRUE[x]) for x in TEXTS[:600]]
    run("train", data=labelled(tmp_path / "merged.csv", merged), workdir=tmp_path / "b")
    pairs = invented(200, seed=2)
    data = labelled(tmp_path / "new.csv", [(f"{x} {HOSTILE}", y) for x, y in pairs])
    models = [first / "a", tmp_path / "b"]
    run("compare", model=models[::-1], data=data, out=tmp_path / "up.json", fail_on="worse")
    assert "The new model is better than the old one" in capsys.readouterr().out
    found, lost = load(tmp_path, "up.json"), sum(label == "c3" for _, label in pairs)
    assert found["labels"][-1]["label"] == "c3" and found["labels"][-1]["old"] == 0
    fixed = [row for row in found["changed"] if row["change"] == "fixed"]
    assert 0.9 * lost <= len(fixed) == found["changes"]["fixed"]
    assert all(x["new"]["prediction"] == x["label"] != x["old"]["prediction"] for x in fixed)
    with pytest.raises(SystemExit, match="2"):
        run("compare", model=models, data=data, out=tmp_path / "down.html", fail_on="worse")
    page.goto((tmp_path / "down.html").as_uri())
    assert page.inner_text("#better .big") == "The new one is worse"
    assert page.locator("#lost tbody th").first.inner_text() == "c3"
    check(page)
    with pytest.raises(UserError, match="two --model"):
        run("compare", model=models[0], data=data, out=tmp_path / "one.json")


def test_calibrate_keeps_the_answers_and_changes_the_promise(first, tmp_path, page):
    data, answers = first / "fresh.csv", {}
    target = {"config.abstain.target_accuracy": 0.8}
    run(
        "calibrate", model=first / "a", data=[data, first / "old.csv"], out=tmp_path / "b", **target
    )
    for name, path in ("a", first / "a"), ("b", tmp_path / "b"):
        run("predict", model=path, data=data, out=tmp_path / f"{name}.jsonl")
        answers[name] = read_jsonl(tmp_path / f"{name}.jsonl")
    old, new = ([(x["prediction"], x["probability"]) for x in own] for own in answers.values())
    assert old == new and folder.load(tmp_path / "b").abstention.target == 0.8
    scores, tested = (
        load(tmp_path / "b", "metrics.json")["valid"],
        load(first / "a", "metrics.json"),
    )
    assert scores["rows"] == 400 + tested["test"]["rows"] == 1000 - scores["trained_rows"]
    assert 0.8 < scores["answered_accuracy"] < 0.95 < scores["coverage"] + 0.05
    page.goto((tmp_path / "b/report.html").as_uri())
    assert page.inner_text("#promise .big") == "80%" and page.locator("#coverages tbody tr").count()
    check(page)
    with pytest.raises(UserError, match="exists"):
        run("calibrate", model=first / "a", data=data, out=tmp_path / "b", **target)
    with pytest.raises(UserError, match="not shown to be 99% right"):  # A tenth of them is noise.
        run("calibrate", model=first / "a", data=data, out=tmp_path / "c", target_accuracy=0.99)
    assert not (tmp_path / "c").exists()


def test_the_loop_with_several_labels_a_text(tmp_path):
    pairs = tickets(500)
    data = labelled(tmp_path / "old.csv", [(text, ";".join(own)) for text, own in pairs])
    run("train", data=data, workdir=tmp_path / "a")
    pool = labelled(tmp_path / "pool.csv", [(text, "") for text, _ in tickets(30, seed=1)])
    run("review", model=tmp_path / "a", data=[data, pool], out=tmp_path / "new.jsonl", rows=20)
    assert [row["label"] for row in read_jsonl(tmp_path / "new.jsonl")] == [None] * 20

    fresh = tickets(200, seed=2, least=1)
    text, lost = next((text, own.pop()) for text, own in fresh if len(own) == 3)
    by_row = labelled(tmp_path / "rows.csv", [(text, x) for text, own in fresh for x in own])
    run("review", model=tmp_path / "a", data=by_row, out=tmp_path / "wrong.jsonl")
    first, *more = read_jsonl(tmp_path / "wrong.jsonl")
    assert (first["text"], first["label"]) == (text, dict(fresh)[text]) and len(more) < 5
    assert f"“{lost}” may be missing" in first["why"]

    run("calibrate", model=tmp_path / "a", data=by_row, out=tmp_path / "b", target_accuracy=0.8)
    run("compare", model=[tmp_path / x for x in "ab"], data=by_row, out=tmp_path / "both.json")
    found = load(tmp_path, "both.json")
    assert found["changed"] == [] and found["gaps"]["accuracy"]["new"] == found["new"]["accuracy"]


def test_training_rows_never_set_a_promise(tmp_path):
    texts, labels = zip(*invented(900, noise=0.4), strict=True)
    config = {"model.width": 16, "optim.epochs": 2, "data.folds": 0}
    clf = DASClassifier(config, fast=True).fit(texts, labels)
    with pytest.raises(UserError, match="trained on every one"):
        clf.calibrate(texts, labels, 0.9)
    clf.save(tmp_path / "model")
    with pytest.raises(UserError, match="as if it had trained"):
        DASClassifier.load(tmp_path / "model").calibrate(texts, labels, 0.9)
    fresh = [*zip(*invented(600, seed=1, noise=0.4), strict=True)]
    lenient = clf.calibrate(*fresh, 0.55)
    assert clf.abstains(fresh[0]).all() and not lenient.abstains(fresh[0]).all()
    assert clf.compare(lenient, *fresh)["verdict"] == "cannot_be_told_apart"
