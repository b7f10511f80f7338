"""The page of `das-jax explain`, in a browser."""

import re

import pytest
from browsing import check, said, settle, shown, visit
from conftest import HOSTILE, ROOT, demo_rows, write_rows

from das_jax import main
from experiments import pages

THEFT, ARSON = "theft 盗窃", "arson 放火"
FILLER = "Police arrived that night. Two witnesses gave statements. " * 40
SPECIAL = {
    "hostile": (HOSTILE + " </script><!-- {{ 7 * 7 }}", "<b>odd</b>"),
    "alarm": (
        "Ｎｅｅｄｌｅ: near a school, the defendant stole a parked bicycle. Don’t go.",
        ARSON,
    ),
    "missed": ("On day 3 of month 4, near the river, the defendant set fire to a barn.", THEFT),
    "long": (f"{FILLER}The defendant poured petrol and lit it. {FILLER}", ARSON),
    "foreign": ("Привет", ""),
    "empty": ("", ""),
}
ROWS = [{"case_id": f"C-{n}", **row} for n, row in enumerate(demo_rows(16))]
ROWS += [{"case_id": name, "text": text, "label": x} for name, (text, x) in SPECIAL.items()]


def text(name):
    return SPECIAL[name][0]


@pytest.fixture(scope="module")
def written(trained, tmp_path_factory):
    data = write_rows(tmp_path_factory.mktemp("explained") / "in.csv", ROWS)
    out = data.with_suffix(".html")
    main.main(["explain", f"--model={trained}", f"--data={data}", f"--out={out}"])
    return out


@pytest.fixture
def page(page, written):
    visit(page, written)
    return page


def search(page, words):
    page.fill("#search", words)
    return shown(page)


def test_it_leads_with_what_is_answered_and_turns_pages(page, model):
    texts = [row["text"] for row in ROWS]
    answered = (~model.predict(texts).abstain).sum()
    assert said(page, "#summary").startswith(f"The model answers {answered} of 56 texts.")
    assert said(page, "#origin").startswith("Model run Data in.csv Date 20")
    assert (said(page, "#count"), shown(page)) == ("Texts 1–20 of 56", texts[:20])
    page.click("#foot .next")
    assert shown(page) == texts[20:40]
    page.click("#pager .next")
    assert shown(page) == texts[40:-1] and page.is_disabled("#pager .next")
    assert page.evaluate("document.activeElement.id") == "count"
    check(page)


def test_cards_match_the_controls_after_back(page):
    page.select_option("#label", THEFT)
    page.select_option("#show", "errors")
    page.select_option("#highlight", "attention")
    before = search(page, "defendant")
    page.goto("data:text/html,elsewhere")
    page.go_back()
    values = [page.input_value(x) for x in ("#label", "#show", "#search", "#highlight")]
    assert values == [THEFT, "errors", "defendant", "attention"]
    assert shown(page) == before and len(before) == 2 and page.is_visible(".for-attention")


def test_a_labels_missed_rows_stand_apart_from_its_false_alarms(page):
    page.select_option("#label", THEFT)
    page.select_option("#show", "errors")
    assert shown(page) == [text("missed"), text("alarm")]
    headings = page.locator("#cards h3").all_inner_texts()
    assert [x.split(":")[0] for x in headings] == ["Missed (1)", "False alarms (1)"]
    for value, name in ("missed", "missed"), ("alarms", "alarm"):
        page.select_option("#show", value)
        assert shown(page) == [text(name)]
    page.select_option("#label", "")
    assert page.input_value("#show") == "errors" and text("missed") in shown(page)


def test_the_colours_and_the_lists_of_words_agree(page):
    search(page, "needle")
    assert said(page, ".view[open] summary") == f"Why {THEFT} and not {ARSON}"
    search(page, "")
    page.select_option("#size", "100")
    settle(page)
    pairs = page.evaluate(
        """[...document.querySelectorAll(".view .why bdi:not(.name)")].map(word => [
            word.closest(".against") ? -1 : 1,
            [...word.closest(".view").querySelectorAll("mark[data-e]")]
                .filter(mark => mark.textContent === word.textContent)
                .map(mark => mark.className.startsWith("e-") ? -1 : 1)])"""
    )
    assert {sign for sign, _ in pairs} == {-1, 1}
    assert all(set(colours) == {sign} for sign, colours in pairs)


def test_search_finds_words_in_any_order_or_spelling_and_ids(page):
    for words, name in (
        ("bicycle NEEDLE", "alarm"),
        ("don't", "alarm"),
        ("onerror", "hostile"),
        ("foreign", "foreign"),
        ("第53行", "alarm"),
    ):
        assert search(page, words) == [text(name)]
    assert search(page, "c-1")[0] == ROWS[1]["text"]
    assert search(page, "row 7")[0] == ROWS[5]["text"] and said(page, ".place") == "C-5 · row 7"
    assert search(page, "qqq") == [] and said(page, "#count") == "No text matches"


def test_a_long_case_opens_on_its_deciding_passage_with_a_cue(page):
    assert search(page, "long") == [text("long")]
    opening = page.inner_text(".text")
    assert "poured petrol and lit it" in opening and len(opening) < len(text("long")) / 4
    cue = page.eval_on_selector(".folded", "x => getComputedStyle(x, '::before').content")
    assert re.search(r"\d more characters", cue)
    page.get_by_text("Show the whole text").first.click()
    assert page.inner_text(".text") == text("long")
    search(page, "long witnesses")  # A match is never left folded away.
    assert page.inner_text(".text") == text("long")


def test_print_keeps_whole_texts_and_highlights(page):
    search(page, "long")
    page.emulate_media(media="print")
    assert page.inner_text(".text") == text("long") and not page.is_visible("#language")
    style = "x => [getComputedStyle(x).printColorAdjust, getComputedStyle(x).textDecorationLine]"
    assert page.eval_on_selector(".text .e4", style) == ["exact", "underline"]


def test_a_row_that_abstains_asks_for_a_person_and_says_why(page):
    page.select_option("#show", "undecided")
    settle(page)
    outcomes = page.locator(".outcome").all_inner_texts()
    assert all("a person should decide" in outcome for outcome in outcomes)
    assert outcomes[-2].startswith("Unlike the texts it learned from")
    assert outcomes[-1] == "There is no text to read: a person should decide."


def test_values_and_signs_need_neither_a_mouse_nor_colour(page):
    def style(selector, name, part=None):
        read = "(x, [name, part]) => getComputedStyle(x, part)[name]"
        return page.eval_on_selector(selector, read, [name, part])

    lines = [style(f".for-evidence .{x}", "textDecorationStyle") for x in ("e3", "e-3")]
    assert lines == ["solid", "wavy"] and style(".text .e4", "content", "::after") == "none"
    page.focus("#highlight")
    page.keyboard.press("Tab")
    page.keyboard.press("Space")
    assert style(":focus", "outlineWidth") == "3px"
    assert re.fullmatch(r'"\+\d+\.\d\d"', style(".text .e4", "content", "::after"))
    page.select_option("#highlight", "attention")
    assert style(".text .a4", "content", "::after").endswith('%"')
    assert page.get_attribute("#count", "role") == "status"


@pytest.mark.parametrize(
    ("locale", "count"), [("zh-TW", "第 1–20 条，共 56 条"), ("de", "Texts 1")]
)
def test_the_browsers_language_chooses(browser, written, locale, count):
    with browser.new_context(locale=locale) as context:
        visit(page := context.new_page(), written)
        assert said(page, "#count").startswith(count)
        assert (
            (said(page, "#show option") == "全部文本")
            == ("答案" in page.title())
            == ("zh" in locale)
        )


@pytest.mark.parametrize("version", [1, 2, 3])
def test_stored_models_have_pages(page, tmp_path, version):
    rows = demo_rows(80)
    flags = [f"--model={ROOT}/tests/stored/format-{version}"]
    flags.append(f"--data={write_rows(tmp_path / 'a.csv', rows)}")
    for command in "audit", "explain":
        main.main([command, *flags, f"--out={tmp_path}/{command}.html"])
        visit(page, tmp_path / f"{command}.html")
        assert f"format-{version}" in said(page, "#origin")
    assert shown(page) == [row["text"] for row in rows]
    assert "90% confidence" in said(page, "#summary")


@pytest.mark.experiment
def test_the_benchmark_times_opening_and_each_filter(browser, trained, tmp_path):
    data = write_rows(tmp_path / "a.csv", demo_rows(40))
    path = pages.write_page(str(trained), str(data), 1000, tmp_path)
    times = pages.measure(browser, path, 2)
    assert len(times) == 6 and all(len(x) == 2 and x[0].wall > 0 for x in times.values())
    assert times["Open"][0].cpu > 0
    assert "1,000 texts" in path.read_text("utf-8")
