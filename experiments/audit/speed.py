"""`das-jax audit` on 1,000 test texts, beside the same measures with Captum."""

import argparse
import json
from pathlib import Path

from das_jax.data.corpus import Corpus
from das_jax.inference import folder
from experiments import jobs, splits, sweep
from experiments.audit import comparison
from experiments.tables import Table


def job(name: str, corpus: Corpus, flags: argparse.Namespace) -> sweep.Job:
    trained = comparison.training_jobs(name, corpus, flags)["default"]

    def work(own: Path) -> Table:
        from experiments.peers import captum_gradients

        path, examples = sweep.finished(trained, flags).folder, splits.sample(corpus.test, 1000, 0)
        command = [*jobs.PRODUCT, "audit", f"--model={path}", f"--out={own / 'audit.json'}"]
        command.append(f"--data={splits.write(own / 'texts.jsonl', examples)}")
        first, second = (jobs.timed(command, DAS_JAX_CACHE=own / "cache") for _ in range(2))
        record, model = json.loads((own / "audit.json").read_bytes()), folder.load(path)
        one_out = record["faithfulness"]["leave_one_out"]["rows"] / record["rows"]
        texts = [example.text for example in examples][: record["rows"]]
        peer = captum_gradients.audit_seconds(
            texts, len(model.labels), model.network.config.width, one_out
        )
        rows = [
            ["das-jax audit, the first time", round(first["seconds"], 1)],
            ["das-jax audit, with its programs compiled", round(second["seconds"], 1)],
            ["Captum and PyTorch", round(peer, 1)],
        ]
        return Table(f"Auditing {record['rows']:,} texts, {name}", ["What", "Seconds"], rows)

    return sweep.Job(f"{name}: audit speed", ["speed", trained.key, sweep.audit_version()], work)
