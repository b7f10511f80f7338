"""Whether one model's answers are better than another's, by a paired test on the same rows."""

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import scipy.sparse

from das_jax.classifier import evaluation, label_sets, results
from das_jax.classifier.model import Model
from das_jax.classifier.results import Record
from das_jax.data.examples import Example, Examples, Label, members
from das_jax.support.errors import UserError, listing
from das_jax.support.parallel import in_chunks

BETTER, WORSE, ALIKE = VERDICTS = "better", "worse", "cannot_be_told_apart"
DECIDING = "accuracy", "macro_f1"  # Either can fall while the other hides it.
EXPLAINED_ROWS = 1000

_RISK = 0.05 / len(DECIDING)  # So that both intervals hold together 95% of the time.
_DRAWS, _MOST_GROUPS = 2000, 2000


def check_comparable(old: Model, new: Model) -> None:
    """Refuses two models that answer different questions."""
    if old.several != new.several:
        raise UserError(
            "One of these models gives one label a text, and the other several. Score each with "
            "`das-jax evaluate` instead."
        )


def compare(
    old: Model, new: Model, given: Examples, unseen: np.ndarray, has_record: Sequence[bool]
) -> tuple[Record, dict[str, Examples]]:
    """Scores both on the `unseen` rows. Also gives those whose answer changed, by kind of change.

    `has_record` says of each model whether it is known which rows it has seen.
    """
    if not (examples := given[unseen]):
        raise UserError(
            "One of the models was trained on each of these rows, or on its like. Compare them on "
            "labelled rows that are new to both."
        )
    models, numbers = {"old": old, "new": new}, dict[Label, int]()
    judged = {name: evaluation.judge(model, examples) for name, model in models.items()}

    @functools.cache
    def number(label: Label) -> int:
        """One numbering for both, which may know other labels or spell them otherwise."""
        known = (m.labels[n] for m in (new, old) if (n := m.labels.number(label)) >= 0)
        return numbers.setdefault(next(known, label), len(numbers))

    def numbered(labels: Iterable[Any]) -> np.ndarray:
        return label_sets.of(map(number, members(label)) for label in labels)

    gold = numbered(examples.labels)
    names = list(numbers)  # The macro scores are over the labels that the rows have.
    before, after = (
        numbered(m.labels[n] for n in judged[x].best.tolist()) for x, m in models.items()
    )
    gaps, by_label = paired_gaps(gold, before, after, examples.groups, len(names))
    was_right, is_right = before == gold, after == gold
    changed = {
        "broken": examples[was_right & ~is_right],
        "fixed": examples[~was_right & is_right],
        "still_wrong": examples[~was_right & ~is_right & (before != after)],
    }
    labels = [{"label": name} | own for name, own in zip(names, by_label, strict=True)]
    return {
        "verdict": verdict(gaps),
        "gaps": gaps,
        "rows": len(examples),
        "trained_rows": len(given) - len(examples),
        "unchecked": [x for x, known in zip(models, has_record, strict=True) if not known],
        "changes": {kind: len(rows) for kind, rows in changed.items()},
        "labels": sorted(labels, key=lambda own: own["gap"] * own["rows"]),
        **{x: evaluation.evaluate(model, examples, judged[x]) for x, model in models.items()},
    }, changed


def explained(old: Model, new: Model, changed: Mapping[str, Examples]) -> list[Record]:
    """Gives the first rows of each kind of change, each with both models' explanations."""

    def work(rows: list[Example]) -> list[Record]:
        both = zip(rows, results.explain(old, rows), results.explain(new, rows), strict=True)
        return [
            {"place": row.place, "text": row.text, "label": row.label, "old": before, "new": after}
            for row, before, after in both
        ]

    return [
        {"change": kind} | record
        for kind, rows in changed.items()
        for part in (in_chunks(work, rows[:EXPLAINED_ROWS], new.size) if rows else ())
        for record in part
    ]


def sentences(record: Record) -> Iterator[str]:
    """Words a comparison, with its verdict first."""
    found = "cannot be told apart from" if record["verdict"] == ALIKE else "is {verdict} than"
    yield f"The new model {found.format(**record)} the old one, on {record['rows']:,} rows."
    for name, gap in zip(("Accuracy", "Macro-F1"), record["gaps"].values(), strict=True):
        points = "{:+.1f} points ({:+.1f} to {:+.1f})".format(
            *(100 * gap[x] for x in ("gap", "low", "high"))
        )
        yield f"  {name} goes from {gap['old']:.1%} to {gap['new']:.1%}: {points}."
    for verb, sign in ("lost", -1), ("gained", 1):
        if names := [x["label"] for x in record["labels"][::-sign] if sign * x["gap"] > 0]:
            yield f"  Labels that {verb}: {listing(names, 4)}."
    yield "  Coverage goes from {:.1%} to {:.1%}.".format(
        *(record[name]["coverage"] for name in ("old", "new"))
    )
    yield "  {fixed:,} errors are mended, and {broken:,} are new.".format(**record["changes"])
    if record["new"]["drift"]:
        yield f"  The new model: {record['new']['drift']}"
    if record["trained_rows"]:
        yield f"Left out {record['trained_rows']:,} rows that are not new to both models."
    for name in record["unchecked"]:
        yield f"With no record of the {name} model's training rows at hand, all count as new to it."


def verdict(gaps: Record) -> str:
    """A model is worse if either score is shown to fall, whatever the other does."""
    if any(gaps[name]["high"] < 0 for name in DECIDING):
        return WORSE
    return BETTER if any(gaps[name]["low"] > 0 for name in DECIDING) else ALIKE


def paired_gaps(
    gold: np.ndarray, old: np.ndarray, new: np.ndarray, groups: np.ndarray, labels: int
) -> tuple[Record, list[Record]]:
    """Gives new less old in each deciding score with its interval, and in each label's F1.

    The answers are `label_sets`, in which `gold` has the numbers below `labels`. An interval
    reaches as far as the gap does when the models' answers are swapped in random groups of rows, so
    it leaves out zero exactly when that permutation test rejects.
    """
    group = np.unique(groups, return_inverse=True)[1] % _MOST_GROUPS
    by_group = scipy.sparse.csr_array((np.ones(len(group)), (group, np.arange(len(group)))))
    swapped = np.random.default_rng(0).integers(2, size=(_DRAWS, by_group.shape[0])).astype(float)
    swapped[0] = 0  # What was observed.

    def totals(before: scipy.sparse.csr_array, after: scipy.sparse.csr_array) -> np.ndarray:
        moved = swapped @ (by_group @ (after.astype(float) - before.astype(float)))
        return np.stack([before.sum(axis=0) + moved, after.sum(axis=0) - moved])

    width = 1 + max(max(own, default=0) for answers in (gold, old, new) for own in answers)
    due, *given = (label_sets.indicator(x, width)[:, :labels] for x in (gold, old, new))
    support = due.sum(axis=0)
    f1 = 2 * totals(*(due * x for x in given)) / (support + totals(*given))  # [2, draws, labels]
    right = totals(*(scipy.sparse.csr_array((x == gold)[:, None]) for x in (old, new)))

    def gap(scores: np.ndarray) -> Record:
        (before, after), gaps = scores[:, 0].tolist(), scores[1] - scores[0]
        reach = np.quantile(np.abs(gaps), 1 - _RISK, method="higher") + 1e-12
        # Even if no answer differs, so many rows cannot rule out a gap of this size.
        reach = max(reach, -np.log(_RISK) / len(np.unique(groups)))
        low, high = np.clip([gaps[0] - reach, gaps[0] + reach], -1, 1).tolist()
        return {"old": before, "new": after, "gap": after - before, "low": low, "high": high}

    macro = f1.sum(axis=2) / max(labels, 1)
    by_label = [
        {"rows": rows, "old": before, "new": after, "gap": after - before}
        for rows, before, after in zip(support.tolist(), *f1[:, 0].tolist(), strict=True)
    ]
    return {"accuracy": gap(right[..., 0] / len(gold)), "macro_f1": gap(macro)}, by_label
