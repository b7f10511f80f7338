"""Checks that every page must pass, and ways to read one."""

import re

from axe_playwright_python.sync_playwright import Axe

PHONE, TABLET, DESKTOP = ({"width": width, "height": 720} for width in (375, 900, 1280))
_SIDEWAYS = """() => [document.documentElement, ...document.querySelectorAll("main *")]
    .filter(x => x.clientWidth > 1 && x.scrollWidth > x.clientWidth + 1)
    .map(x => x.cloneNode().outerHTML)"""


def visit(page, path):
    page.goto(path.as_uri())
    settle(page)


def settle(page):
    page.wait_for_selector("[aria-busy=true]", state="detached")


def said(page, selector):
    """What a reader sees of an element, with single spaces."""
    return " ".join(page.inner_text(selector).split())


def shown(page):
    """The whole text of each card."""
    settle(page)
    return page.locator(".das-card .view:first-of-type .text").all_text_contents()


def cells(page, table):
    rows = page.locator(f"{table} tbody tr:visible").all()
    return [[" ".join(x.split()) for x in row.locator("th, td").all_inner_texts()] for row in rows]


def check(page):
    """In both languages: axe-core finds nothing serious, and nothing runs over its box."""
    page.evaluate("document.querySelectorAll('details:not(.aside)').forEach(x => x.open = true)")
    for language, audited_at in ("en", DESKTOP), ("zh", PHONE):
        assert page.get_attribute("html", "lang") == language
        for size in PHONE, TABLET, audited_at:
            page.set_viewport_size(size)
            assert page.evaluate(_SIDEWAYS) == []
        faults = Axe().run(page).response["violations"]
        serious = [x for x in faults if x["impact"] in ("serious", "critical")]
        assert [(x["id"], x["nodes"][0]["html"]) for x in serious] == []
        assert "100.0%" not in page.inner_text("body")
        for heading in page.locator("h1, h2").all_inner_texts():
            assert bool(re.search("[一-鿿]", heading)) == (language == "zh")
        page.click("#language")
    page.set_viewport_size(DESKTOP)
