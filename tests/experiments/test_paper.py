"""Every result of the DAS paper and its rating study, at a tiny size on the generated corpus."""

import json

import numpy as np
import pytest
from conftest import HOSTILE, ROOT, TINY_BERT, demo_rows, read_table, write_rows

from das_jax import config as configs
from das_jax.data.examples import Example
from das_jax.support.errors import UserError
from experiments import highlights
from experiments.das import __main__ as paper
from experiments.das import claims, settings
from experiments.rating import __main__ as rating
from experiments.rating import choice
from experiments.tables import Interval

pytestmark = pytest.mark.experiment


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """All results, with the generated corpus standing in for the legal task."""
    root = tmp_path_factory.mktemp("paper")
    write_rows(root / "legal/train.jsonl", demo_rows()[::2])
    write_rows(root / "legal/test.jsonl", demo_rows()[2::6][::-1])
    marked = [row for row in demo_rows() if "wallet" in row["text"]][:20]
    for row in marked:
        start = row["text"].index("defendant ") + len("defendant ")
        row["rationale"] = [[start, row["text"].index(".")]]
    write_rows(root / "legal/rationales.jsonl", marked)
    # One ReLU layer scores every label. With 8 units and a learning rate of 0.01, they can all die.
    tiny = ["model.width=16", "model.hidden=48", "model.dropout=0", "optim.token_dropout=0"]
    tiny += [
        "keywords.size=20",
        "optim.epochs=4",
        "optim.batch_size=8",
        "optim.learning_rate=0.005",
    ]
    preset = root / "untuned.py"  # The winners are for the real cases.
    preset.write_text((ROOT / "configs/small.py").read_text() + "TUNED = {}\n")
    flags = [f"--data={root}", f"--out={root}/out", "--sets", "legal", "--seeds=1"]
    flags.append(f"--preset={preset}")
    paper.main(["all", *flags, "--set", *tiny, f"keywords.embedder={TINY_BERT}"])
    return root / "out"


def column(out, result, name):
    return {next(iter(r.values())): r[name] for r in read_table(out / f"{result}-legal.csv")}


def test_the_score_tables(out):
    accuracy = column(out, "table3", "Accuracy")
    assert list(accuracy) == list(settings.TABLE_3) and len(accuracy) == 10
    assert min(map(float, accuracy.values())) > 45  # The commonest label has 37.5%.
    assert column(out, "table3", "The paper's")["BiLSTM+DAS"].startswith("86.33 / 82.97")
    assert column(out, "table1", "Accuracy")["BiLSTM+AS"] == accuracy["BiLSTM+AS"]
    assert column(out, "table4", "The paper's")["w/o wb"] == "85.81 / 80.98 / –"
    assert column(out, "table2", "Labels") == {"legal": "6", "The paper's": "138"}
    assert column(out, "readings", "Accuracy")["BiLSTM+DAS"] == accuracy["BiLSTM+DAS"]
    precision = column(out, "plausibility", "Average precision")
    assert float(precision["BiLSTM+AS"]) > float(precision["A random ranking"]) + 10


def test_the_figures_and_claims_agree_with_the_tables(out):
    f1 = column(out, "table3", "Macro-F1")
    assert column(out, "figure9", "BiLSTM+DAS")["20"] == f1["BiLSTM+DAS"]
    assert column(out, "figure10", "BiLSTM+ATT")["1.0"] == f1["BiLSTM+ATT"]
    gap = float(column(out, "claims", "Gap in F1")["DAS is above AS"])
    assert gap == pytest.approx(float(f1["BiLSTM+DAS"]) - float(f1["BiLSTM+AS"]))
    assert float(column(out, "label_bias", "BiLSTM+ATT")["commonest"]) == pytest.approx(100, abs=15)
    by_range = column(out, "word_bias", "BiLSTM+AS")
    assert float(by_range["1"]) > 100 > float(by_range["4 to 7"])
    for name in "figure9", "figure10", "label_bias", "word_bias":
        assert (out / f"{name}.png").read_bytes().startswith(b"\x89PNG")
    verdicts = [claims.verdict(Interval(0, low, low + 2)) for low in (1, -1, -3)]
    assert verdicts == ["holds", "cannot be told apart", "does not hold"]


def test_the_case_pages_show_one_text_under_each_method(out, page):
    page.goto((out / "figure8-legal.html").as_uri())
    rows = page.locator("table").first.locator("tr:has(td)").all()
    methods, texts, _ = zip(*(row.locator("td").all_inner_texts() for row in rows), strict=True)
    assert methods == ("BiLSTM+ATT", "BiLSTM+AS", "BiLSTM+DAS") and len(set(texts)) == 1
    assert all(row.locator(".level3").count() for row in rows)
    assert "BiLSTM+DAS" not in (out / "figure1-legal.html").read_text("utf-8")
    assert highlights.levels(np.array([0.1, 0.19, 0.21, 0.31, 0.5])).tolist() == [0, 0, 1, 2, 3]


def test_the_paper_preset_has_the_authors_shape():
    config = configs.resolve(configs.load("paper"), 10_000)
    assert (config.model.width, config.model.hidden, config.model.layers) == (300, 256, 2)
    assert (config.model.dropout, config.model.dropout_kind) == (0.4, "element")
    assert (config.model.temperature, config.loss.supervision_weight) == (0.05, 0.15)
    assert config.optim.batch_tokens // config.text.max_tokens == config.optim.batch_size == 128


@pytest.fixture
def study(out, tmp_path):
    rows = [*demo_rows(300), {"text": HOSTILE, "label": "theft 盗窃"}]
    folders = sorted(out.glob("runs/*/*/model"))[:3]
    models = [f"{name}={path}" for name, path in zip(("ATT", "ASUP", "DAS"), folders, strict=True)]
    data = write_rows(tmp_path / "cases.csv", rows)
    arguments = ["export", str(tmp_path / "study"), f"--data={data}", "--models", *models]
    rating.main(arguments)
    with pytest.raises(UserError, match="holds a study"):
        rating.main(arguments)
    return tmp_path / "study"


def test_five_raters_fill_in_the_page_and_are_scored(study, page):
    key = json.loads((study / "key.json").read_bytes())
    assert not any(name in (study / "rate.html").read_text("utf-8") for name in key["methods"])
    # Scripted choices, by rater and case: DAS wins two cases, ATT one, and one is split.
    script = [[2, 2, 0, 0], [2, 2, 0, 0], [2, 2, 0, 1], [2, 1, 0, 1], [2, 0, 2, 2]]
    saved = []
    for rater, choices in enumerate(script):
        for case, method in enumerate(choices):
            if case in (0, 2):  # The second time, the page goes on where the rater left it.
                page.goto((study / "rate.html").as_uri())
                page.fill("#rater", f"scripted {rater}")
            else:
                page.click("#next")
            assert page.inner_text("#place") == f"Case {case + 1} of 4"
            page.locator(".option:visible").nth(key["orders"][case].index(method)).click()
        with page.expect_download() as download:
            page.click("#save")
        saved.append(str(study / download.value.suggested_filename))
        download.value.save_as(saved[-1])

    rating.main(["score", str(study), *saved])
    shares = {row["Method"]: float(row["Share, %"]) for row in read_table(study / "shares.csv")}
    assert shares == {"ATT": 33.3, "ASUP": 0, "DAS": 66.7}
    (agreement,) = read_table(study / "agreement.csv")
    observed, chance = (1 + 0.3 + 0.6 + 0.2) / 4, (7**2 + 3**2 + 10**2) / 20**2
    assert agreement["Kept"] == "3"
    assert float(agreement["Fleiss' kappa on those"]) == round(
        (observed - chance) / (1 - chance), 3
    )

    with pytest.raises(UserError, match="by one rater"):
        rating.main(["score", str(study), *saved, saved[0]])
    with pytest.raises(UserError, match="no case do 3 of the 2"):
        rating.main(["score", str(study), *saved[:2]])
    for change, message in (
        ({"study": "x"}, "another study"),
        ({"choices": [-1] * 4}, "saved again"),
    ):
        (study / "odd.json").write_text(json.dumps({"rater": "r", "study": key["study"]} | change))
        with pytest.raises(UserError, match=message):
            rating.main(["score", str(study), str(study / "odd.json")])


def test_a_page_shows_the_highlights_that_its_key_says(model, tmp_path, monkeypatch):
    versions = iter([[[("first", 1)]] * 30, [[("second", 1)]] * 30])
    monkeypatch.setattr(highlights, "shaded", lambda texts, found: next(versions))
    examples = [Example(row["text"], row["label"]) for row in demo_rows(20)]
    choice.export({"a": model, "b": model}, examples[:30], tmp_path)
    orders = json.loads((tmp_path / "key.json").read_bytes())["orders"]
    cases = (tmp_path / "rate.html").read_text("utf-8").split("<fieldset")[1:]
    assert [case.index(">first<") > case.index(">second<") for case in cases] == [
        order == [1, 0] for order in orders
    ]
    assert len({tuple(order) for order in orders}) == 2
