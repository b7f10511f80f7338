"""Adds the rows that each strategy picks, and measures what the model learns from them."""

import argparse
import dataclasses
import functools
import itertools
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from das_jax import review
from das_jax.classifier import held_out
from das_jax.classifier.held_out import HeldOut
from das_jax.classifier.model import Model
from das_jax.data.corpus import Corpus
from das_jax.data.examples import Examples
from experiments import sweep
from experiments.loop import learner
from experiments.tables import Spread, Table

FIRST, STEP, MOST, MOST_RANDOM = 500, 250, 2000, 3000


def _reviewed(model: Model, pool: Examples, corpus: Corpus) -> np.ndarray:
    # As training would, for it to know unfamiliar texts. That takes held-out texts but no labels.
    held = corpus.valid[:FIRST]
    limits = held_out.promised([HeldOut(model, held, model.preprocessor(held))], 0.95, 0)
    model, hidden = dataclasses.replace(model, abstention=limits), pool.recoded(lambda _: None)
    return np.array([pick.row for pick in review.review(model, hidden, None, STEP)])


def _least_confident(model: Model, pool: Examples, corpus: Corpus) -> np.ndarray:
    confidence = model.tokenized(lambda _, texts: model.predict(texts).confidence, pool)
    return np.argsort(np.concatenate(list(confidence)))[:STEP]


STRATEGIES = {
    "review": _reviewed,
    "least confidence": _least_confident,
    "random": lambda model, pool, corpus: np.arange(STEP),
}


def _curve(corpus: Corpus, strategy: str, seed: int, _: Path) -> list[float]:
    order = np.random.default_rng(seed).permutation(len(corpus.train))
    known, pool, scores = order[:FIRST], order[FIRST:], []
    while True:
        model = learner.trained(corpus.train[known])
        scores.append(learner.macro_f1(model, corpus))
        if len(known) >= (MOST_RANDOM if strategy == "random" else MOST):
            return scores
        picked = STRATEGIES[strategy](model, corpus.train[pool], corpus)
        known, pool = np.append(known, pool[picked]), np.delete(pool, picked)


def study(corpora: Mapping[str, Corpus], flags: argparse.Namespace) -> Table:
    jobs = [
        sweep.Job(
            f"active learning: {name}, {strategy}, seed {seed}",
            ["active learning", corpora[name].fingerprint, strategy, seed],
            functools.partial(_curve, corpora[name], strategy, seed),
        )
        for name, strategy, seed in itertools.product(corpora, STRATEGIES, range(flags.seeds))
    ]
    done, rows = (x.result for x in sweep.run(jobs, flags)), []
    figure = Figure(figsize=(3.4 * len(corpora), 3), layout="constrained")
    for name, axes in zip(corpora, figure.subplots(1, len(corpora), squeeze=False)[0], strict=True):
        curves = {x: np.array(list(itertools.islice(done, flags.seeds))) for x in STRATEGIES}
        goal = curves["random"][:, -1]
        for (strategy, scores), marker in zip(curves.items(), "os^", strict=True):
            sizes, means = FIRST + STEP * np.arange(scores.shape[1]), scores.mean(axis=0)
            axes.plot(sizes, means, marker=marker, markersize=4, label=strategy)
            reached = next(iter(sizes[means >= goal.mean()].tolist()), f"over {MOST}")
            rows.append([name, strategy, Spread.of(scores[:, (MOST - FIRST) // STEP]), reached])
            rows[-1].insert(3, Spread.of(goal))
        axes.axhline(goal.mean(), color="grey", linestyle=":")
        axes.set(title=name, xlabel="Labelled rows", ylabel="Test macro-F1")
    axes.legend()
    figure.savefig(flags.out / "active_learning.png", dpi=100)
    header = [
        "Data",
        "Strategy",
        f"{MOST} rows",
        f"{MOST_RANDOM} random rows",
        "Rows to reach that",
    ]
    return Table("Macro-F1 from picked rows", header, rows)
