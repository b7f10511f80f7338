"""report.html and its variants, in a browser."""

import re

import pytest
from browsing import PHONE, cells, check, said, shown, visit
from builders import invented
from conftest import HOSTILE, TINY, demo_rows, load, write_lines, write_rows

from das_jax import config as configs
from das_jax.cli import train
from das_jax.reports.wording import percent


def report(page, tmp_path, data, fields=None):
    config = configs.load(TINY | {"data.path": data, "optim.epochs": 1} | (fields or {}))
    run = train.train(config, tmp_path / "run")
    visit(page, run / "report.html")
    assert tmp_path.parent.name not in page.content()
    return load(run, "metrics.json")


def test_the_first_screen_has_what_an_approver_needs(trained, page):
    visit(page, trained / "report.html")
    scores = load(trained, "metrics.json")["test"]
    low, high = map(percent, scores["intervals"]["accuracy"])
    assert "one of 7 labels: theft 盗窃" in said(page, "#purpose")
    assert f"{percent(scores['accuracy'])} right" in said(page, "#quality")
    assert f"{low} to {high}" in said(page, "#quality")
    assert f"{percent(scores['coverage'], 0)} of the texts" in said(page, "#coverage")
    assert "too few to judge" in said(page, "#weak") and "may be wrong" in said(page, "#steps")
    steps = page.locator("#steps").bounding_box()
    assert steps["y"] + steps["height"] < 720
    check(page)


def test_it_names_files_and_doubtful_rows_and_quotes_text_as_text(trained, page):
    visit(page, trained / "report.html")
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 3
    first = "rows.csv, row 2 Labelled arson 放火, but more likely theft 盗窃"
    assert cells(page, "#suspects")[0][0] == first
    page.select_option("#label", "<b>odd</b>")
    assert shown(page) and all(text.startswith(HOSTILE) for text in shown(page))
    assert trained.parent.name not in page.content()
    page.click("#language")
    assert "保留 825 行" in said(page, "#notes")
    assert not re.search("[a-z]", "".join(page.locator("#findings summary").all_inner_texts()))


@pytest.mark.experiment
def test_with_no_test_split_weak_labels_come_first_and_sort_and_print(page, tmp_path):
    for name, count in ("train", 400), ("valid", 200):
        pairs = invented(count, seed=count, labels=14, noise=0.3)
        write_rows(tmp_path / f"data/{name}.csv", [{"text": x, "label": y} for x, y in pairs])
    scores = report(page, tmp_path, tmp_path / "data")["valid"]
    labels = scores["per_label"]
    weakest = sorted(labels, key=lambda name: (labels[name]["f1"], -labels[name]["rows"]))
    weak = sum(each["f1"] < 0.7 for each in labels.values())
    assert page.is_visible("#no-test") and f"On {weak} of 14 labels" in said(page, "#weak")
    assert [row[0] for row in cells(page, "#per-label")] == weakest[:10]
    page.check("#all-labels")
    for reverse in False, True:
        page.get_by_role("button", name="Texts tested").press("Enter")
        counts = [int(row[5]) for row in cells(page, "#per-label")]
        assert counts == sorted((each["rows"] for each in labels.values()), reverse=reverse)
    surest, *_, widest = cells(page, "#coverages")
    assert (surest[0], widest[0]) == (
        "30%",
        percent(1 - scores["abstained"]["unfamiliar"] / 200, 0),
    )
    assert float(surest[1].strip("%")) > float(widest[1].strip("%"))
    check(page)

    page.uncheck("#all-labels")
    page.set_viewport_size(PHONE | {"width": 688})  # A4, less its margins.
    page.emulate_media(media="print")
    assert [len(row) for row in cells(page, "#per-label")] == [7] * 14
    assert page.evaluate("document.documentElement.scrollWidth") == 688


@pytest.mark.parametrize(("step", "quality"), [(100, "Too few texts to tell"), (400, "Not known")])
@pytest.mark.experiment
def test_a_handful_of_rows_earns_no_headline(page, tmp_path, step, quality):
    report(page, tmp_path, write_rows(tmp_path / "few.csv", demo_rows(step)))
    assert said(page, "#quality .big") == quality and "No weak label" not in said(page, "main")
    assert "a person should decide every text" in said(page, "#coverage")
    assert "only to suggest labels" in said(page, "#steps")
    check(page)


@pytest.mark.experiment
def test_with_few_rows_cross_fitted_and_words_forbidden(page, tmp_path):
    words = write_lines(tmp_path / "words.txt", ["wallet"])
    fields = {"data.folds": 2, "deception.words": str(words), "deception.remove": True}
    scores = report(page, tmp_path, write_rows(tmp_path / "a.csv", demo_rows(16)), fields)["test"]
    assert page.is_visible("#folds") and "Cross-validation" in said(page, "#scores")
    assert percent(scores["with_removed_words"]["accuracy"]) in said(page, "#removed")
    check(page)
    page.click("#language")
    assert "各由 2 个模型" in said(page, "#notes")
