"""Each page with several labels a text, in a browser."""

import collections

import pytest
from browsing import cells, check, said, shown, visit
from builders import TOPICS, tickets
from conftest import ROOT, TINY, load, write_lines, write_rows

from das_jax import config as configs
from das_jax import main
from das_jax.classifier import results
from das_jax.cli import train
from das_jax.inference import folder
from das_jax.reports.wording import chance, percent

STORED = ROOT / "tests/stored/format-4"
BOTH = next(text for text, labels in tickets(99, seed=5) if labels == ["billing", "login"])
NONE = next(text for text, labels in tickets(99, seed=5) if not labels)


def as_rows(pairs):
    return [{"text": text, "label": labels} for text, labels in pairs]


def run(page, tmp_path, command, pairs, *more):
    data, out = write_rows(tmp_path / "a.jsonl", as_rows(pairs)), tmp_path / "a.html"
    main.main([command, f"--model={STORED}", f"--data={data}", f"--out={out}", *more])
    visit(page, out)


def test_a_card_shows_which_words_support_which_label_and_which_are_in_doubt(page, tmp_path):
    strange = f"{NONE} refund Привет мир и все остальные слова этого письма"
    pairs = [(BOTH, ["billing", "delivery"]), (NONE, []), (strange, ["billing"])]
    run(page, tmp_path, "explain", pairs)
    both, none, doubtful = page.locator(".das-card").all()
    assert set(both.locator(".outcome bdi").all_inner_texts()) == {"billing", "login"}
    for view in both.locator(".view").all():
        label = view.locator("summary .name").first.text_content()
        assert view.locator(".why.for .word bdi").first.text_content() in TOPICS[label]
        assert set(view.locator(".e4").all_text_contents()) <= set(TOPICS[label])
    assert "No label applies" in none.inner_text() and "as in the file" in none.inner_text()
    (record,) = results.explain(folder.load(STORED), [strange])
    summaries = doubtful.locator("summary").all_inner_texts()
    assert record["in_doubt"] and "a person should decide" in doubtful.inner_text()
    for each, summary in zip(record["labels"], summaries, strict=True):
        assert f"{each['label']} {chance(each['probability'])}" in summary
        assert ("in doubt" in summary) == (each["label"] in record["in_doubt"])
        assert ("not in the answer" in summary) != each["predicted"]
    check(page)

    page.select_option("#show", "errors")
    for label, heading in ("delivery", "Missed (1)"), ("login", "False alarms (1)"):
        page.select_option("#label", label)
        assert shown(page) == [BOTH] and said(page, "#cards h3").startswith(heading)
    page.select_option("#label", "billing")
    assert BOTH not in shown(page)


def test_the_audit(page, tmp_path):
    words = write_lines(tmp_path / "words.txt", ["refund"])
    run(page, tmp_path, "audit", tickets(80, seed=5), f"--forbid={words}", "--rows=20")
    assert said(page, "#use .big").startswith("Yes") and page.is_visible("#several")
    leanings = {label.rsplit(" ", 2)[0]: words for label, words in cells(page, "#leanings")}
    assert leanings["login"].split()[0] in TOPICS["login"]
    check(page)


@pytest.mark.experiment
def test_the_report(page, tmp_path):
    test = tickets(60, seed=5) + [(BOTH + " zu" * n, ["billing"]) for n in range(3)]
    test += [(NONE, ["delivery", "login", "never trained"])]
    for name, pairs in ("train", tickets(300)), ("valid", tickets(90, seed=2)), ("test", test):
        write_rows(tmp_path / f"data/{name}.jsonl", as_rows(pairs))
    path = train.train(configs.load(TINY | {"data.path": tmp_path / "data"}), tmp_path / "run")
    visit(page, path / "report.html")
    scores, model = load(path, "metrics.json")["test"], folder.load(path)
    assert "which of 4 labels apply" in said(page, "#purpose")
    assert "exactly right" in said(page, "#quality .big")
    assert f"finds {percent(scores['micro_recall'], 0)} of" in said(page, "#quality")
    assert page.is_visible("#micro-f1-row")
    mistakes = collections.Counter({row[0]: int(row[1]) for row in cells(page, "#confusions")})
    assert mistakes["login is added wrongly"] == 3 and mistakes["never trained is missed"] == 1
    answers = model.predict([text for text, _ in test])
    none = [best == () for best in answers.best[~answers.abstain]]
    assert int(said(page, "#none").split("%")[0]) == pytest.approx(
        100 * sum(none) / len(none), abs=1
    )
    check(page)
