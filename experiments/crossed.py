"""Variants of the default model against the first, by cross-validation on train plus valid."""

import argparse
import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from das_jax import config as configs
from das_jax.data import splits as product_splits
from das_jax.data.corpus import Corpus
from experiments import runs, scoring, splits
from experiments.stacked import Form
from experiments.tables import Spread, Table

_VALID_SHARE = 0.1  # Of a fold's other rows. They set the scales of the terms.
_HIGHLIGHTS = "attention", "evidence"
_PROMISES = 0.95, 0.97


class Variant(NamedTuple):
    fields: Mapping[str, Any]
    form: Form | None = None


class Row(NamedTuple):
    variant: str
    part: str = "predictions"  # Or one term's alone.


@dataclasses.dataclass
class Scored:
    """One data set's results: for each variant, by seed and then by fold."""

    name: str
    folds: list[Corpus]
    results: dict[str, list[list[dict[str, Any]]]]

    def __post_init__(self) -> None:
        self.judge = scoring.Judge([e for f in self.folds for e in f.test], self.folds[0].train)

    def pooled(self, row: Row) -> scoring.Runs:
        return [[x for run in seed for x in run[row.part]] for seed in self.results[row.variant]]

    def plausibility(self, variant: str, highlight: str) -> Spread:
        seeds = self.results[variant]
        return Spread.of([np.mean([run["plausibility"][highlight] for run in x]) for x in seeds])

    def answerable(self, variant: str, accuracy: float) -> Spread:
        """The largest share of the rows, in percent, whose surest answers reach this accuracy."""
        shares = []
        for answers, sure in zip(
            *(self.pooled(Row(variant, part)) for part in ("predictions", "confidence")),
            strict=True,
        ):
            right = (np.array(answers, object) == self.judge.gold)[np.argsort(sure)[::-1]]
            rows = np.arange(1, len(right) + 1)
            shares.append(100 * rows[right.cumsum() >= accuracy * rows].max(initial=0) / len(right))
        return Spread.of(shares)

    @property
    def is_marked(self) -> bool:
        return bool(next(iter(self.results.values()))[0][0]["plausibility"])


def parser(description: str | None, variants: Mapping[str, Variant]) -> argparse.ArgumentParser:
    flags = runs.parser(description, ["legal", "cmedtc", "banking77", "movies"])
    flags.add_argument("--folds", type=int, default=5, help="How many of the five to run.")
    flags.add_argument("--seeds", type=int, default=3, help="For each fold.")
    flags.add_argument("--rows", type=int, help="Train on only this many rows of each fold.")
    flags.add_argument("--variants", nargs="+", default=list(variants), choices=variants)
    return flags


def chosen_folds(corpus: Corpus, count: int, rows: int | None) -> list[Corpus]:
    """Near copies stay in one fold. Labels with fewer rows than there are folds are left out."""
    pool = corpus.train + corpus.valid
    pool = pool[pool.by_label(pool.counts().__getitem__) >= splits.FOLDS]
    homes, folds = product_splits.folds(pool, splits.FOLDS, 0), []
    for number in range(count):
        rest = product_splits.split(pool[homes != number], {"valid": _VALID_SHARE}, 0)
        train = splits.sample(rest["train"], rows, number) if rows else rest["train"]
        folds.append(Corpus(f"fold {number}", train, rest["valid"], pool[homes == number]))
    return folds


def changes(title: str, sets: Sequence[Scored], rows: Mapping[str, Row]) -> Table:
    """The first row's scores, then each other row's change in them, as means over the sets."""
    (name, first), *others = rows.items()
    columns = [*((score, None) for score in scoring.MAIN), ("macro_f1", "network")]

    def level(score: str, part: str | None) -> Spread:
        row = first._replace(part=part or first.part)
        return Spread.of(np.mean([x.judge.scores(x.pooled(row), score) for x in sets], axis=0))

    def change(row: Row, score: str, part: str | None) -> Any:
        if part and row.part != first.part:
            return None
        pair = [each._replace(part=part or each.part) for each in (row, first)]
        gaps = [x.judge.gaps(x.pooled(pair[0]), x.pooled(pair[1]), score) for x in sets]
        return scoring.interval(np.mean(gaps, axis=0))

    lines: list[list[Any]] = [[name, *itertools.starmap(level, columns)]]
    lines += [[name, *(change(row, *column) for column in columns)] for name, row in others]
    header = ["Variant", *map(scoring.NAMES.__getitem__, scoring.MAIN), "Network's macro-F1"]
    return Table(f"{title}, {' + '.join(x.name for x in sets)}", header, lines)


def plausibility(title: str, sets: Sequence[Scored]) -> Table:
    columns = list(itertools.product(sets, _HIGHLIGHTS))
    lines = [[v, *(x.plausibility(v, kind) for x, kind in columns)] for v in sets[0].results]
    header = ["Variant", *(f"{x.name}, {kind}" for x, kind in columns)]
    return Table(f"{title}: average precision on marked passages", header, lines)


def answerable(title: str, sets: Sequence[Scored]) -> Table:
    columns = list(itertools.product(sets, _PROMISES))
    lines = [[v, *(x.answerable(v, level) for x, level in columns)] for v in sets[0].results]
    header = ["Variant", *(f"{x.name}, {level:.0%}" for x, level in columns)]
    return Table(f"{title}: rows that could be answered at an accuracy", header, lines)


def compare(
    title: str,
    variants: Mapping[str, Variant],
    flags: argparse.Namespace,
    more: Mapping[str, Row] = {},
) -> None:
    """Writes a table for each set, and those of their means, answerable rows and plausibility."""
    first, seeds = next(iter(variants)), range(flags.seeds)
    chosen = {name: variants[name] for name in [first, *flags.variants]}
    folds, planned = {}, []
    for name in flags.sets:
        corpus = splits.load(flags.data, name, with_rationales=True)
        folds[name] = chosen_folds(corpus, flags.folds, flags.rows)
        for number, fold in enumerate(folds[name]):
            marked = None if flags.rows else runs.marked_texts(flags.data, name, fold)
            for seed, (variant, (fields, form)) in itertools.product(seeds, chosen.items()):
                own = {**dict(flags.overrides), **fields, "seed": splits.FOLDS * seed + number}
                called = f"{name}: {variant}, fold {number}, seed {seed}"
                planned.append(runs.Run(called, fold, configs.load(own), marked, form=form))
    done, sets = (each.result for each in runs.results(planned, flags)), []
    for name, own_folds in folds.items():
        scored = Scored(name, own_folds, {v: [[] for _ in seeds] for v in chosen})
        for _, seed, variant in itertools.product(own_folds, seeds, chosen):
            scored.results[variant][seed].append(next(done))
        sets.append(scored)
    rows = {first: Row(first), **more, **{name: Row(name) for name in chosen}}
    for scored in sets:
        changes(title.title(), [scored], rows).write(flags.out / f"{title}-{scored.name}")
    # With two labels there is no tail to speak of.
    if len(tailed := [x for x in sets if len(x.judge.counts) > 2]) > 1:
        changes(title.title(), tailed, rows).write(flags.out / title)
    answerable(title.title(), sets).write(flags.out / f"{title}-answerable")
    if marked_sets := [x for x in sets if x.is_marked]:
        plausibility(title.title(), marked_sets).write(flags.out / f"{title}-plausibility")
