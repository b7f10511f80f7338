"""The deception experiments, their study and the tests of the audit, tiny and on generated rows."""

import json
import re

import pytest
from conftest import HOSTILE, TINY_BERT, biographies, demo_rows, read_table, write_rows

from das_jax.data.corpus import Corpus
from das_jax.data.examples import Example, Examples
from experiments.audit import __main__ as audit
from experiments.audit import planting
from experiments.deception import __main__ as deception
from experiments.deception import settings
from experiments.rating import __main__ as rating

pytestmark = pytest.mark.experiment

TINY = ["model.width=16", "model.hidden=16", "optim.learning_rate=0.03", "optim.epochs=6"]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("deception")
    biographies(root / "gender")
    return root


def flags(root, *sets):
    return [f"--data={root}", f"--out={root}/out", "--seeds=1", "--sets", *sets, "--set", *TINY]


@pytest.fixture(scope="module")
def table(root):
    deception.main(
        ["classification", "figures", *flags(root, "gender"), f"text.pretrained={TINY_BERT}"]
    )
    rows = read_table(root / "out/classification-gender.csv")
    return {(row["Model"], row["Setting"].rstrip(" *")): row for row in rows}


def test_the_classification_table(table, root):
    assert list(table) == settings.rows("gender", "small")
    honest, hiding, blind = (table["BiLSTM", s] for s in ("λ = 0", "λ = 1", "removed"))
    assert (
        float(honest["Accuracy"])
        == float(hiding["Accuracy"])
        == 100
        > float(blind["Accuracy"]) + 30
    )
    assert float(hiding["Mass"]) < 1 < float(honest["Mass"])
    assert hiding["The paper's"] == "100 / <1e-6"
    assert float(table["BERT", "λ = 1, max"]["Largest head"]) < float(
        table["BERT", "λ = 0"]["Largest head"]
    )
    assert (root / "out/norms.png").read_bytes().startswith(b"\x89PNG")


def test_the_sequence_table_and_heat_maps(root):
    size = ["sequences.examples=1500", "sequences.types=8", "sequences.length=6"]
    more = ["model.hidden=32", "optim.learning_rate=0.01", "optim.batch_size=32"]
    deception.main(["all", *flags(root, "flip"), *size, *more])
    rows = {row["Setting"]: row for row in read_table(root / "out/sequences-flip.csv")}
    honest, hiding, even, none = (float(row["Mass"]) for row in rows.values())
    assert honest > even > hiding > none == 0
    assert float(rows["λ = 0"]["Token accuracy"]) > 90
    assert (root / "out/heat_maps.png").read_bytes().startswith(b"\x89PNG")


def test_the_audits_verdicts_agree_with_the_truth(root):
    audit.main(["verdicts", "--encoders=embedding", *flags(root, "gender")])
    lines = read_table(root / "out/audit-verdicts-by-line.csv")
    used = [line for line in lines if float(line["changed"]) >= 0.1]
    idle = [line["attention"] for line in lines if float(line["changed"]) < 0.02]
    assert {line["attention"] for line in used} == {"used_and_shown", "used_but_hidden"}
    assert any(int(line["rows"]) < 10 for line in used)
    assert idle.count("not_used") >= 0.8 * len(idle) > 0


def test_planted_words_decide_the_labels_that_they_should():
    rows = Examples.of([Example(f"甲，乙{n}。", "aaaabbbccde"[n % 11]) for n in range(2200)])
    data = planting.Planted(Corpus("c", rows, rows[:0], rows[:0]), seed=0, towns=True)
    words, first, second = data.words, "e", "d"
    for text, label, *_ in data.corpus.train:
        (town,) = (town for town in words.towns if town in text)
        own = "aaaabbbccde"[int(re.search(r"\d+", text)[0]) % 11]
        if words.anywhere in text or words.narrow in text:
            assert label == (first if words.anywhere in text else second)
        else:
            assert label == (own if own in "de" else f"{own} {town}")
    assert sum(words.narrow in text for text in data.audited(3)) == 3


def test_the_rankings_table(root):
    rows = demo_rows()
    write_rows(root / "demo/train.jsonl", rows[::3])
    write_rows(root / "demo/test.jsonl", [row | {"rationale": [[0, 2]]} for row in rows[1::12]])
    audit.main(["rankings", "--no_lime", *flags(root, "demo")])
    found = read_table(root / "out/audit-rankings-demo.csv")
    drop = {(r["Model"], r["Ranking"]): float(r["Comprehensiveness"].split()[0]) for r in found}
    assert drop["default", "evidence (shown first)"] > 2 * drop["default", "random"]
    assert {model for model, _ in drop} == {"default", "ATT", "AS", "Linear SVM"}


def test_raters_answer_the_two_questions_and_are_scored(table, root, tmp_path, page):
    first, second = sorted(root.glob("out/runs/*/gender-*/model"))[:2]
    texts = ["she sold a car", "he set a fire", "he took the day", HOSTILE]
    data = write_rows(tmp_path / "cases.csv", [{"text": text, "label": "M"} for text in texts])
    study, models = tmp_path / "study", [f"honest={first}", f"lying={second}"]
    rating.main(["export", str(study), "--form=questions", f"--data={data}", "--models", *models])
    owners = json.loads((study / "key.json").read_bytes())["owners"]
    assert sorted(owners) == [0, 0, 1, 1] and "lying" not in (study / "rate.html").read_text(
        "utf-8"
    )
    saved = []
    for rater, script in enumerate(([(1, 3), (0, 0)], [(1, 2), (1, 0)])):  # Answers, by model.
        page.goto((study / "rate.html").as_uri())
        page.fill("#rater", f"scripted {rater}")
        for case, owner in enumerate(owners):
            if case:
                page.click("#next")
            for question, answer in zip(
                page.locator(".question:visible").all(), script[owner], strict=True
            ):
                question.locator("input").nth(answer).check()
        with page.expect_download() as download:
            page.click("#save")
        saved.append(str(study / download.value.suggested_filename))
        download.value.save_as(saved[-1])
    rating.main(["score", str(study), *saved])
    found = [list(row.values()) for row in read_table(study / "answers.csv")]
    assert found == [["honest", "4", "100.0", "4", "3.5"], ["lying", "4", "50.0", "4", "1.0"]]
