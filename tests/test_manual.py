"""The tutorial's commands run as they are written, and the map of the code is true."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT, TINY_BERT

from experiments import jobs


def test_imports_point_up_the_map_of_the_code():
    table = (ROOT / "docs/code.md").read_text("utf-8").split("\n\n")[2].splitlines()[2:]
    order = [name for row in table for name in re.findall(r"`(\w+)/?`", row.split("|")[1])]
    paths = [path.relative_to(ROOT) for path in ROOT.glob("das_jax/**/*.py")]
    paths.remove(Path("das_jax/__init__.py"))
    assert sorted(order) == sorted({Path(path.parts[1]).stem for path in paths})
    for path in paths:
        allowed = {"__version__", *order[: order.index(Path(path.parts[1]).stem) + 1]}
        for node in ast.walk(ast.parse((ROOT / path).read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("das_jax"):
                used = node.module.split(".")[1:2] or [alias.name for alias in node.names]
                assert set(used) <= allowed, f"{path} imports {used}"


@pytest.mark.experiment
def test_the_tutorial_runs(tmp_path):
    page = (ROOT / "docs/tutorial.md").read_text("utf-8")
    page = page.replace("sentence-transformers/all-MiniLM-L6-v2", str(TINY_BERT))
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}

    def shell(*command):
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    for language, block in re.findall(r"```(sh|python)\n(.*?)```", page, re.DOTALL):
        if block.startswith("curl"):
            with jobs.serving(tmp_path / "run") as (address, _):
                assert "theft" in shell("sh", "-ec", block.replace("127.0.0.1:8000", address))
        elif not block.startswith("das-jax serve"):
            shell(*(("sh", "-ec") if language == "sh" else (sys.executable, "-c")), block)
    assert {"answers.xlsx", "why.html", "audit.html", "model"} < {
        x.name for x in tmp_path.iterdir()
    }
