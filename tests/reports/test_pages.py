import numpy as np
from conftest import HOSTILE, demo_rows, write_rows

from das_jax import main
from das_jax.reports import cards


def shown(page):
    return page.locator(".das-card .text").all_text_contents()


def test_shades_are_signed_and_relative_to_the_largest():
    assert cards.shades(np.array([10, -5, 3, 1, 0.5, 0])).tolist() == [4, -3, 2, 1, 0, 0]


def test_the_report(trained, page):
    page.goto((trained / "report.html").as_uri())
    assert "test" in page.inner_text("#scores")
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 3
    first = page.locator("#suspects tr").nth(1).locator("td").all_text_contents()
    assert first[0].endswith("row 2") and first[1:3] == ["arson 放火", "theft 盗窃"]
    page.select_option("#label", "<b>odd</b>")
    assert shown(page) and all(text.startswith(HOSTILE) for text in shown(page))


def test_the_explanations_page_with_10000_rows(trained, model, tmp_path, page):
    special = [
        {"text": HOSTILE + " </script><!-- {{ 7 * 7 }}", "label": "<b>odd</b>"},
        {"text": "Ｎｅｅｄｌｅ: he stole a parked bicycle", "label": "arson 放火"},
        {"text": "Привет", "label": ""},
    ]
    rows = (demo_rows() * 13)[: 10_000 - len(special)] + special
    data, out = write_rows(tmp_path / "in.csv", rows), tmp_path / "out.html"
    main.main(["explain", f"--model={trained}", f"--data={data}", f"--out={out}"])
    page.goto(out.as_uri())
    texts = [row["text"] for row in rows]
    assert (page.inner_text("#count"), shown(page)) == ("1–20 of 10000", texts[:20])
    page.click("#next")
    assert shown(page) == texts[20:40]
    page.click("#previous")
    assert page.is_disabled("#previous")

    def colours():
        return page.eval_on_selector_all(
            ".das-card mark", "all => all.map(m => getComputedStyle(m).backgroundColor)"
        )

    evidence = colours()
    page.select_option("#highlight", "attention")
    assert colours() != evidence

    for search, expected in ("onerror", texts[-3:-2]), ("NEEDLE", texts[-2:-1]), ("qqq", []):
        page.fill("#search", search)
        assert shown(page) == expected
    page.fill("#search", "")
    page.check("#errors")
    assert shown(page) == texts[-2:-1]
    assert "Why theft 盗窃 and not arson 放火" in page.inner_text(".why")
    page.uncheck("#errors")
    page.check("#abstentions")
    assert shown(page) == [text for text in texts[-3:] if model.predict([text]).abstain[0]]
    assert shown(page)[-1] == "Привет"
    page.uncheck("#abstentions")
    page.select_option("#label", "fraud 诈骗")
    assert page.inner_text("#count") == f"1–20 of {sum('fraud' in r['label'] for r in rows)}"
