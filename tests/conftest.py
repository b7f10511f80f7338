import csv
import importlib.util
import json
import os
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import pytest
from hypothesis import settings

from das_jax import config as configs
from das_jax.cli import process, train
from das_jax.data import demo
from das_jax.inference import folder

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")

# The tests' models are tiny, so nearly all of their time would go to optimising compiled code.
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
jax.config.update("jax_disable_most_optimizations", True)
# With few rows the default model looks for an encoder. No test may find or fetch one.
os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": os.devnull}

ROOT = Path(__file__).parent.parent
TINY_BERT = ROOT / "tests/tiny_bert"
TINY = {"model.width": 16, "model.hidden": 8, "optim.epochs": 2, "data.folds": 0}
TINY_FLAGS = [f"--config.{name}={value}" for name, value in TINY.items()]
SKIPGRAM = "skipgram" if importlib.util.find_spec("gensim") else "lsa"  # Not from Python 3.14 on.
HOSTILE = "<script>window.hacked=1</script><img src=x onerror='window.hacked=1'> stole a wallet"


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["DAS_JAX_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    process.tune()  # The tests share compiled programs.


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix == ".csv":
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        else:
            file.writelines(json.dumps(row) + "\n" for row in rows)
    return path


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return path


def biographies(folder):
    """Generated rows whose one pronoun alone tells the label, with .block files that mark it."""
    rng, others = random.Random(0), re.findall(r"\w+", "the a day shop car fire sold took barn set")
    for split, count in ("train", 640), ("dev", 100), ("test", 100):
        rows = [rng.choices(others, k=rng.randint(5, 7)) for _ in range(count)]
        for number, row in enumerate(rows):
            row.insert(rng.randrange(5), ("he", "She")[number % 2])
        lines = [f"{'MF'[number % 2]}\t{' '.join(row)}" for number, row in enumerate(rows)]
        write_lines(folder / f"{split}.txt", lines)
        flags = [" ".join(str(int(word not in others)) for word in row) for row in rows]
        write_lines(folder / f"{split}.txt.block", flags)
    return folder


def read_jsonl(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def read_table(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def load(run, name):
    return json.loads((run / name).read_text("utf-8"))


def stored(run):
    return {file.name: file.read_bytes() for file in (run / "model").iterdir()}


def demo_rows(step=1):
    return [{"text": e.text, "label": e.label} for e in demo.generate()[::step]]


def cli(*arguments, cwd=None, **environment):
    return subprocess.run(
        [sys.executable, "-m", "das_jax.main", *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        cwd=cwd,
        env=os.environ | {"PYTHONUTF8": "1", **environment},
        timeout=240,
    )


@pytest.fixture
def config(tmp_path):
    return configs.load(TINY | {"data.path": write_rows(tmp_path / "rows.jsonl", demo_rows(4))})


@pytest.fixture(scope="session")
def trained(tmp_path_factory, private_cache):
    """A finished run on the demo corpus, with one wrong label and one private word in it."""
    root = tmp_path_factory.mktemp("trained")
    rows = demo_rows()
    rows[0]["label"] = "arson 放火"
    rows += [{"text": "Zebediah 欧阳锋 13912345678 stole a wallet", "label": "theft 盗窃"}] * 5
    rows += [{"text": f"{HOSTILE} on day {day}", "label": "<b>odd</b>"} for day in range(20)]
    data = write_rows(root / "rows.csv", rows)
    return train.train(configs.load(TINY | {"data.path": data, "optim.epochs": 4}), root / "run")


@pytest.fixture(scope="session")
def model(trained):
    return folder.load(trained)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    names = ("chromium", "chromium-browser", "google-chrome")
    program = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, names)), None)
    if not program and not os.environ.get("CI"):
        pytest.skip("Chromium is not on PATH, and CHROMIUM is not set")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """A page that fails the test on a script error or a request to another host."""
    page, faults = browser.new_page(), []
    local = ("file:", "data:", "http://127.0.0.1")
    page.on("pageerror", faults.append)
    page.on("request", lambda r: r.url.startswith(local) or faults.append(r.url))
    yield page
    assert page.evaluate("window.hacked") is None
    assert faults == []
    page.close()


@pytest.fixture
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
