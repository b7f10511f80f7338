"""The benchmark's second half: how long the models of the first half take to answer."""

import functools
import itertools
import json
import statistics
import sys
from pathlib import Path
from typing import Any

from das_jax.data.corpus import Corpus
from experiments import jobs, splits, sweep
from experiments.accuracy import TITLES, Comparison, best_point
from experiments.tables import Table

TRAINERS = {"das_jax": "jax_training", "PyTorch": "torch_training"}  # And their probes.


def probe(folder: Path, *arguments: object) -> Any:
    command = [sys.executable, "-m", "experiments.probes", *arguments]
    return sweep.remembered(folder, lambda _: json.loads(jobs.timed(command)["last_line"]))


def command_seconds(folder: Path, command: list[object], repeats: int) -> float:
    """The median of several runs, of which the first fills any compilation cache."""

    def work(folder: Path) -> float:
        runs = []
        for _ in range(repeats):
            runs.append(jobs.timed(command)["seconds"])
            for written in folder.glob("out.*"):
                written.unlink()
        return statistics.median(runs)

    return sweep.remembered(folder, work)


def shown(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.5 else f"{seconds:.3g} s"


def interface_table(
    heading: str, corpus: Corpus, comparison: Comparison, out: Path, sizes: list[int]
) -> Table:
    """Every way of asking, on test texts that are repeated to fill each size."""
    rows = {n: list(itertools.islice(itertools.cycle(corpus.test), n)) for n in sizes}
    sources = {n: splits.write(out / f"{n}.jsonl", rows[n]) for n in sizes}
    models = {m: Path(o.runs[0][0]["model"]) for m, o in comparison.outcomes.items()}
    models.pop("torch_das", None)
    ours, largest = models["das_jax"], sources[sizes[-1]]
    lines: dict[str, list[float]] = {}

    def whole(title: str, key: str, command: Any) -> None:
        folders = {n: out / f"{key}-{n}" for n in sizes}
        lines[title] = [
            command_seconds(folder, command(sources[n], folder), 3 if n <= 1000 else 1)
            for n, folder in folders.items()
        ]

    def peer_command(method: str, source: Path, folder: Path) -> list[object]:
        return jobs.predict_command(method, models[method], source, folder / "out.jsonl")

    def our_command(name: str, suffix: str, source: Path, folder: Path) -> list[object]:
        return [
            *jobs.PRODUCT,
            name,
            f"--model={ours}",
            f"--data={source}",
            f"--out={folder}/out.{suffix}",
        ]

    for method in models:
        whole(
            f"{TITLES[method]}, command: predict", method, functools.partial(peer_command, method)
        )
    for name, suffix in ("explain", "jsonl"), ("evaluate", "json"):
        whole(f"das_jax, command: {name}", name, functools.partial(our_command, name, suffix))
    for title, found in (
        ("das_jax, estimator", probe(out / "estimator", "warm", "das_jax", ours, largest, *sizes)),
        ("das_jax, HTTP", probe(out / "http", "served", ours, largest, *sizes)),
        (
            "Linear SVM, loaded",
            probe(out / "loaded", "warm", "svm", models["svm"], largest, *sizes[:2]),
        ),
    ):
        lines |= {f"{title}: {name}": seconds for name, seconds in found.items()}
    cells = [[title, *map(shown, s), *[""] * (len(sizes) - len(s))] for title, s in lines.items()]
    return Table(heading, ["Texts", *(f"{n:,}" for n in sizes)], cells)


def paper_shape(source: Path, out: Path) -> dict[str, float]:
    """Training texts a second, for each way that the product and PyTorch have."""
    ours, theirs = TRAINERS
    variants = [(ours, "buckets", precision) for precision in ("float32", "bfloat16")]
    variants += [(theirs, "fixed", "float32"), *((theirs, *way[1:]) for way in variants)]
    return {
        ", ".join(way): probe(out / "-".join(way), TRAINERS[way[0]], source, *way[1:])
        for way in variants
    }


def training_table(corpus: Corpus, comparison: Comparison, out: Path) -> Table:
    """Figures that need the PyTorch peers."""
    source = splits.write(out / "train.jsonl", corpus.train)
    ours = comparison.outcomes["das_jax"].runs[0][0]
    reached, score = best_point(comparison.outcomes["torch_das"].tried[0])
    matched = next(at for at, value in ours["curve"] if value >= score)
    rows = [
        ["Peak memory of `train`", f"{ours['megabytes']:,.0f} MB"],
        [f"Validation macro-F1 of {score:.1%}: the authors' recipe", shown(reached)],
        ["The same or more: das_jax", shown(matched)],
    ]
    rates = paper_shape(source, out)
    rows += [[f"Paper's shape: {who}", f"{rate:.0f} texts/s"] for who, rate in rates.items()]
    rate = probe(out / "captum", "captum", ours["model"], source)
    rows.append(["Captum's integrated gradients", f"{rate:.0f} texts/s"])
    return Table("Training and gradients (legal)", ["What", "Measured"], rows)
