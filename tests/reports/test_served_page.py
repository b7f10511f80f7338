"""The page of `das-jax serve`. The browser's requests are held, so a test decides their fate."""

import pytest
from browsing import check, said, shown
from fastapi.testclient import TestClient
from playwright.sync_api import expect

from das_jax.server import make_app
from das_jax.support import limits

FIRST = "On day 3 of month 4, near the river, the defendant set fire to a barn. Police arrived."
SECOND = "On day 9 of month 2, near a school, the defendant stole a parked bicycle."


@pytest.fixture
def client(model, trained):
    return TestClient(make_app(model, path=str(trained)))


@pytest.fixture
def held(page, client):
    """The requests that the page has made."""
    requests = []
    page.route(
        "**/", lambda route: route.fulfill(body=client.get("/").text, content_type="text/html")
    )
    page.route("**/card", lambda route: requests.append(route))
    page.clock.install()
    page.goto("http://127.0.0.1/")
    return requests


def submit(page, held, text):
    count = len(held)
    page.fill("#text", text)
    page.keyboard.press("Control+Enter")
    expect(page.locator("#status")).to_contain_text("Reading the text")
    while len(held) == count:
        page.wait_for_timeout(10)
    return held[-1]


def answer(client, route):
    route.fulfill(json=client.post("/card", json=route.request.post_data_json).json())


def test_the_later_of_two_answers_stands_and_is_announced(page, held, client):
    first, second = submit(page, held, FIRST), submit(page, held, SECOND)
    answer(client, second)
    expect(page.get_by_role("status")).to_contain_text("theft 盗窃")
    answer(client, first)
    page.wait_for_timeout(100)
    assert shown(page) == [SECOND] and "theft 盗窃" in said(page, "#status")
    assert said(page, "#origin") == "Model run"
    check(page)


def test_a_slow_stopped_or_busy_server_gets_a_plain_message(page, held, client):
    status = page.get_by_role("status")
    answer(client, submit(page, held, FIRST))
    expect(page.locator(".das-card")).to_be_visible()
    submit(page, held, SECOND)
    assert not page.is_visible(".das-card")  # It was the answer to another text.
    page.clock.fast_forward(61_000)
    expect(status).to_contain_text("No answer came within a minute")
    submit(page, held, FIRST).abort("connectionrefused")
    expect(status).to_contain_text("The server does not answer")
    for code, words in (429, "is busy"), (500, "could not classify"), (422, "text. <b>why"):
        submit(page, held, FIRST).fulfill(status=code, json={"detail": "<b>why"})
        expect(status).to_contain_text(words, use_inner_text=True)


def test_an_empty_or_overlong_text_is_not_sent(page, held):
    for text, words in (
        (" \n", "Type or paste a text first."),
        (
            "𠀀 " * (limits.TEXT_CHARACTERS // 2) + "a",
            "250,001 characters, and the most is 250,000",
        ),
    ):
        page.eval_on_selector("#text", "(x, text) => { x.hidden = true; x.value = text }", text)
        page.click("#classify")
        assert words in said(page, "#status") and not page.is_visible(".das-card")
    assert held == []
