"""How soon an `explain` page opens and filters in Chromium. It needs the test extra.

    python -m experiments.pages --model=run --data=cases.jsonl [--rows=10000]

The file's rows are repeated or cut to `--rows`. Each time ends when the cards are drawn. CPU time
is that of all threads of the page's process, which other work on the machine changes little.
"""

import argparse
import itertools
import os
import shutil
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from playwright.sync_api import Browser, sync_playwright

from das_jax import config as configs
from das_jax import main as command
from das_jax.cli.inputs import open_inputs
from das_jax.data import writers

_DRAWN = """async () => {
    const frame = () => new Promise(requestAnimationFrame);
    while (document.querySelector("#cards[aria-busy=true]")) await frame();
    await frame();
    await new Promise(setTimeout);
    return performance.now();
}"""
_SET = f"""async ([id, value]) => {{
    const control = document.getElementById(id), start = performance.now();
    control.value = value;
    control.dispatchEvent(new Event("input"));
    return await ({_DRAWN})() - start;
}}"""


class Time(NamedTuple):
    wall: float
    cpu: float


def write_page(model: str, data: str, rows: int, folder: Path) -> Path:
    table = open_inputs(configs.load({"data.path": data}), model)[1]
    cells = [row.cells for row in itertools.islice(itertools.cycle(table), rows)]
    writers.write_records(folder / "rows.jsonl", lambda: cells[0], cells)
    out = folder / "page.html"
    command.main(["explain", f"--model={model}", f"--data={folder / 'rows.jsonl'}", f"--out={out}"])
    return out


def milliseconds(browser: Browser, path: Path) -> Iterator[tuple[str, Time]]:
    """Opens the page with nothing cached, and uses each filter once."""
    with browser.new_context() as context:
        page = context.new_page()
        session, spent = context.new_cdp_session(page), [0.0]
        session.send("Performance.enable")

        def with_cpu(wall: float) -> Time:
            metrics = session.send("Performance.getMetrics")["metrics"]
            spent.extend(1000 * x["value"] for x in metrics if x["name"] == "ProcessTime")
            return Time(wall, spent[-1] - spent[-2])

        page.goto(path.as_uri())
        yield "Open", with_cpu(page.evaluate(_DRAWN))
        words = " ".join(page.locator(".why .word bdi").all_text_contents()[:2])
        label = page.locator(".outcome bdi").first.text_content()
        for name, control, value in (
            ("Search for two words", "search", words),
            ("Search for what no text holds", "search", "qqzzqq"),
            ("Clear the search", "search", ""),
            ("Choose a label", "label", label),
            ("Show its errors", "show", "errors"),
        ):
            yield name, with_cpu(page.evaluate(_SET, [control, value]))


def measure(browser: Browser, path: Path, repeats: int) -> dict[str, list[Time]]:
    runs = [dict(milliseconds(browser, path)) for _ in range(repeats)]
    return {name: [run[name] for run in runs] for name in runs[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--data", required=True)
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--repeats", type=int, default=5)
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = write_page(flags.model, flags.data, flags.rows, Path(folder))
        print(f"The page takes {path.stat().st_size / 1e6:.0f} MB.")
        with sync_playwright() as playwright:
            program = os.environ.get("CHROMIUM") or shutil.which("chromium")
            found = measure(
                playwright.chromium.launch(executable_path=program), path, flags.repeats
            )
    for name, times in found.items():
        wall, cpu = (
            f"{statistics.median(x):.0f} ms ({min(x):.0f} to {max(x):.0f})"
            for x in zip(*times, strict=True)
        )
        print(f"{name}: {wall}; CPU {cpu}")


if __name__ == "__main__":
    main()
