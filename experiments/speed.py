"""The benchmark's second half: the models of the first half race their peers, one after another."""

import itertools
import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from das_jax.data.corpus import Corpus
from experiments import accuracy, jobs, splits, sweep
from experiments.accuracy import TITLES, Comparison, Run
from experiments.peers import svm
from experiments.tables import Table

TRAINERS = {"das_jax": "jax_training", "PyTorch": "torch_training"}  # And their probes.
_MOST_CHARACTERS = 400  # A text, on average: a set of longer ones is timed on fewer.
_AUDITED, _REPEATED_SECONDS, _REPEATS = 1000, 5, 3

Line = list[Any]


def probe(folder: Path, *arguments: object) -> Any:
    command = [sys.executable, "-m", "experiments.probes", *arguments]
    return sweep.remembered(folder, lambda _: json.loads(jobs.timed(command)["last_line"]))


def paper_shape(source: Path, out: Path) -> dict[str, float]:
    """Training texts a second with length buckets, in each precision that the hardware has."""
    precisions = ["float32", *["bfloat16"] * probe(out / "has_bfloat16", "has_bfloat16")]
    return {
        f"{who}, {precision}": probe(out / f"{name}-{precision}", name, source, precision)
        for who, name in TRAINERS.items()
        for precision in precisions
    }


def best_rates(rates: dict[str, float]) -> list[float]:
    return [max(rate for way, rate in rates.items() if who in way) for who in TRAINERS]


class Race:
    """One data set's lines of the speed table."""

    def __init__(self, corpus: Corpus, comparison: Comparison, out: Path) -> None:
        self._corpus, self._out = corpus, out
        self._runs = {method: x.runs[0][0] for method, x in comparison.outcomes.items()}
        self._models = {method: Path(run["model"]) for method, run in self._runs.items()}

    def answering(self, most: int) -> Iterator[Line]:
        characters = np.mean(list(map(len, self._corpus.test.texts)))
        many = most if characters <= _MOST_CHARACTERS else most // 10
        for work, ours, peer, texts in (
            ("`predict`, many texts", "das_jax", "svm", many),
            ("The same with `--fast`", "das_jax_fast", "svm", many),
            ("The same with `--fast`", "das_jax_fast", "fast_text", many),
            ("`predict`, 10 texts", "das_jax", "svm", 10),
        ):
            if peer in self._runs:
                pair = (self._command(method, "predict", texts) for method in (ours, peer))
                yield _line(work, TITLES[peer], *pair)
        for work, name in ("One text in Python", "warm"), ("One text over HTTP", "served"):
            pair = (self._lone_text(name, method) for method in ("das_jax", "svm"))
            yield _line(work, TITLES["svm"], *pair)
        pair = (self._command("das_jax", name, many // 10) for name in ("explain", "predict"))
        yield _line("`explain`, a tenth as many", "Our `predict`", *pair)

    def training(self, earlier: Path | None) -> Iterator[Line]:
        costs = {"cost": [setting["cost"] for setting in svm.SETTINGS]}
        searched = accuracy.train("svm", self._corpus, self._out / "search", costs)
        yield _line(
            "`train --fast`", "Linear SVM, every cost", self._runs["das_jax_fast"], searched
        )
        if earlier:
            before = accuracy.train(
                "das_jax", self._corpus, self._out / "earlier", {}, checkout=earlier
            )
            yield _line("`train`", earlier.name, self._runs["das_jax"], before)

    def against_pytorch(self) -> Iterator[Line]:
        ours = self._command("das_jax", "audit", _AUDITED)
        record = json.loads((self._out / f"audit-das_jax-{_AUDITED}/out.json").read_bytes())
        one_out = record["faithfulness"]["leave_one_out"]["rows"] / record["rows"]
        given = self._models["das_jax"], self._source(record["rows"]), one_out
        theirs = {"seconds": probe(self._out / "captum", "captum", *given)}
        yield _line(f"`audit`, {record['rows']:,} texts", "Captum", ours, theirs)
        source = splits.write(self._out / "train.jsonl", self._corpus.train)
        steps = ({"seconds": 128 / rate} for rate in best_rates(paper_shape(source, self._out)))
        yield _line("Training on 128 texts at the paper's shape", "PyTorch", *steps)

    def _source(self, texts: int) -> Path:
        """Test texts, repeated as far as need be."""
        path = self._out / f"{texts}.jsonl"
        rows = itertools.islice(itertools.cycle(self._corpus.test), texts)
        return path if path.exists() else splits.write(path, rows)

    def _lone_text(self, name: str, method: str) -> Run:
        given = method, self._models[method], self._source(min(len(self._corpus.test), 1000))
        return {"seconds": probe(self._out / f"{name}-{method}", name, *given)}

    def _command(self, method: str, name: str, texts: int) -> Run:
        """With the compiled programs that training left. A short command runs several times."""
        model, source = self._models[method], self._source(texts)

        def work(folder: Path) -> Run:
            out = folder / ("out.json" if name == "audit" else "out.jsonl")
            command = jobs.predict_command(method, model, source, out)
            command[command.index("predict")] = name
            runs: list[Run] = []
            while len(runs) < (_REPEATS if runs and runs[0]["seconds"] < _REPEATED_SECONDS else 1):
                out.unlink(missing_ok=True)
                runs.append(jobs.timed(command, DAS_JAX_CACHE=model.parent / "cache"))
            return sorted(runs, key=lambda run: run["seconds"])[len(runs) // 2]

        return sweep.remembered(self._out / f"{name}-{method}-{texts}", work)


def _line(work: str, peer: str, ours: Run, theirs: Run) -> Line:
    def shown(run: Run) -> str:
        seconds, memory = run["seconds"], run.get("megabytes")
        time = f"{seconds * 1000:.3g} ms" if seconds < 0.5 else f"{seconds:.3g} s"
        return time + (f", {memory:,.0f} MB" if memory else "")

    return [work, peer, shown(ours), shown(theirs), f"{theirs['seconds'] / ours['seconds']:.1f}x"]


def table(lines: Sequence[Line]) -> Table:
    """Lines of the same work and peer come together."""
    kinds = list(dict.fromkeys((line[0], line[2]) for line in lines))
    ordered = sorted(lines, key=lambda line: kinds.index((line[0], line[2])))
    return Table("Speed", ["Work", "Data", "Peer", "das_jax", "The peer", "Ratio"], ordered)
