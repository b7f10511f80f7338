"""How often `compare` calls equally good models different, and how often it finds a real loss."""

import argparse
import collections
import functools
import itertools
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from das_jax.classifier import comparison, label_sets
from das_jax.data.corpus import Corpus
from experiments import splits, sweep
from experiments.loop import learner
from experiments.tables import Table

_MODELS, _PAIRS, _TRAINING_ROWS = 15, 100, 3000
_ROWS, _LOSS = 3000, 0.02


def _verdicts(corpus: Corpus, _: Path) -> list[dict[str, int]]:
    """Each model trains on its own draw of rows, so two differ in many answers."""
    rng, test = np.random.default_rng(0), corpus.test + corpus.valid
    draws = (splits.sample(corpus.train, _TRAINING_ROWS, seed) for seed in range(_MODELS))
    answers = [np.array(learner.answers(learner.trained(rows), test), object) for rows in draws]
    gold, found = np.array(test.labels, object), [collections.Counter[str]() for _ in range(3)]
    for pair in itertools.islice(itertools.combinations(answers, 2), _PAIRS):
        rows = rng.permutation(len(gold))[:_ROWS]
        own, (one, other), swap = gold[rows], (x[rows] for x in pair), rng.random(len(rows)) < 0.5
        # Two trained models differ a little in truth. Two that mix their answers at random do not.
        old, new = np.where(swap, one, other), np.where(swap, other, one)
        spoilt = (new == own) & (rng.random(len(rows)) < _LOSS / np.mean(new == own))
        worse = np.where(spoilt, rng.permutation(new), new)
        for counts, both in zip(found, ((old, new), (one, other), (old, worse)), strict=True):
            counts[_verdict(own, *both, test.groups[rows])] += 1
    return [dict(counts) for counts in found]


def _verdict(gold: np.ndarray, old: np.ndarray, new: np.ndarray, groups: np.ndarray) -> str:
    numbers = {label: n for n, label in enumerate(dict.fromkeys([*gold, *old, *new]))}
    gold, old, new = (label_sets.of([numbers[x]] for x in own) for own in (gold, old, new))
    return comparison.verdict(comparison.paired_gaps(gold, old, new, groups, len(set(gold)))[0])


def study(corpora: Mapping[str, Corpus], flags: argparse.Namespace) -> Table:
    jobs = [
        sweep.Job(
            f"comparisons: {name}",
            ["comparisons", corpus.fingerprint],
            functools.partial(_verdicts, corpus),
        )
        for name, corpus in corpora.items()
    ]
    rows = [
        [name, *(_PAIRS - x.get(comparison.ALIKE, 0) for x in alike), lost.get(comparison.WORSE, 0)]
        for name, (_, (*alike, lost)) in zip(corpora, sweep.run(jobs, flags), strict=True)
    ]
    header = ["Data", "Equal: called different", "Other training rows: called different"]
    header += ["2 points worse: called worse"]
    return Table(f"Verdicts on {_PAIRS} pairs", header, rows)
