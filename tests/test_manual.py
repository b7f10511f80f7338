"""The tutorial's commands run as they are written, and the map of the code is true."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT, TINY_BERT, cli, demo_rows, read_jsonl, write_rows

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


@pytest.mark.experiment
def test_the_dask_recipe_loads_once_a_worker_and_answers_as_predict_does(trained, tmp_path):
    import pandas as pd
    from dask.distributed import Client, LocalCluster

    def count_loads(dask_worker):
        from das_jax import DASClassifier

        load, dask_worker.loads = DASClassifier.load, []
        DASClassifier.load = lambda path: dask_worker.loads.append(path) or load(path)

    rows, page = pd.DataFrame(demo_rows(9)), (ROOT / "docs/scale.md").read_text("utf-8")
    (tmp_path / "shards").mkdir()
    for start in range(0, len(rows), 20):
        rows[start : start + 20].to_parquet(tmp_path / f"shards/{start:03}.parquet")
    (tmp_path / "recipe.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **local) as cluster, Client(cluster) as client:
        client.run(count_loads)
        given = cluster.scheduler_address, trained, tmp_path / "shards", tmp_path / "answers"
        subprocess.run([sys.executable, tmp_path / "recipe.py", *given], check=True)
        assert [*client.run(lambda dask_worker: len(dask_worker.loads)).values()] == [1, 1]
    data, out = write_rows(tmp_path / "rows.jsonl", demo_rows(9)), tmp_path / "out.jsonl"
    assert cli("predict", f"--model={trained}", f"--data={data}", f"--out={out}").returncode == 0
    found = pd.read_parquet(tmp_path / "answers").to_dict("records")
    assert found == [pytest.approx(row, abs=1e-5) for row in read_jsonl(out)]
