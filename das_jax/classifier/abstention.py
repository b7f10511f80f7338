"""When a model abstains, and what it promises about the other rows."""

import dataclasses
import math

import numpy as np

from das_jax.classifier import intervals
from das_jax.classifier.term import Familiarity

CONFIDENCE = 0.9  # That the promise holds.
REASONS = ("", "unsure", "unfamiliar", "empty")
ANSWERED, UNSURE, UNFAMILIAR, EMPTY = range(4)

_THRESHOLDS = 100
# The surest answers have up to this many times the errors that they expect. Answers that are
# less sure than the second figure are about as often right as they say.
_OVERCONFIDENCE, _CALIBRATED_BELOW = 4, 0.8
# Each sign's line leaves this share of the held-out rows below it, unless that is near the median.
_UNFAMILIAR_SHARE, _OF_MEDIAN = 0.04, 0.7
SHORT_SHARE = 0.1


@dataclasses.dataclass(frozen=True)
class Abstention:
    """The limits that held-out rows set."""

    threshold: float | None = None  # The least probability that is answered; None answers nothing.
    target: float = 0.0
    note: str = ""  # The promise, or why there is none.
    lines: tuple[float, ...] = ()  # The least `signs` of a familiar text.
    short: float = 1.0  # The length in tokens that `SHORT_SHARE` of the held-out texts are below.
    counts: tuple[int, ...] = ()  # The held-out rows, by reason.
    withdrawn: bool = False  # The threshold stands, but the test split refuted its promise.

    @property
    def promises(self) -> bool:
        """Whether `note` is a promise."""
        return self.threshold is not None and not self.withdrawn

    def reasons(self, confidence: np.ndarray, signs: np.ndarray | None) -> np.ndarray:
        """Numbers each text's reason to abstain, given its probability and its `signs`."""
        sure = confidence >= (np.inf if self.threshold is None else self.threshold)
        strange = False if signs is None else (signs < self.lines).any(axis=1)
        return np.select(
            [np.broadcast_to(strange, len(sure)), ~sure], [UNFAMILIAR, UNSURE], ANSWERED
        )

    def drift(self, counts: np.ndarray) -> str:
        """Says if a batch, with these `counts` by reason, is unlike the held-out rows."""
        if not (self.counts and self.promises):
            return ""
        ours, theirs = np.array(self.counts[:EMPTY]), counts[:EMPTY]
        for what, reasons, gap in (
            ("are unfamiliar", [UNFAMILIAR], 0.04),
            ("abstain", [UNSURE, UNFAMILIAR], 0.1),
        ):
            usual, found, pooled = (
                x[reasons].sum() / max(x.sum(), 1) for x in (ours, theirs, ours + theirs)
            )
            error = math.sqrt(pooled * (1 - pooled) * (1 / ours.sum() + 1 / max(theirs.sum(), 1)))
            if theirs[reasons].sum() >= 5 and found - usual > max(gap, 3 * error):
                return (
                    f"These texts are unlike the training data: {found:.0%} {what}, against "
                    f"{usual:.0%} of its held-out rows. The promise of {percent(self.target)} does "
                    "not hold for them. Label a sample, and check it with `das-jax evaluate`."
                )
        return ""

    def refutation(self, accuracy: float | None, at_most: float) -> str:
        """Says if labelled rows break the promise. `at_most` tops their answers' interval."""
        if not self.promises or at_most >= self.target:
            return ""
        return (
            f"The promise of {percent(self.target)} does not hold for these texts: {accuracy:.1%} "
            "of the answers are right. Train again with texts like them as the `valid` split."
        )

    def after_test(self, accuracy: float | None, at_most: float) -> "Abstention":
        """Withdraws a promise that the test split refutes."""
        if not self.refutation(accuracy, at_most):
            return self
        note = (
            f"This model makes no promise. It answers from a probability of {self.threshold:.3f}, "
            f"which gave {percent(self.target)} right answers in validation, but {accuracy:.1%} on "
            "the test split. Train again with texts like the test's as the `valid` split."
        )
        return dataclasses.replace(self, note=note, withdrawn=True)


def percent(share: float) -> str:
    """Formats a share with the digits that it needs, such as 95% or 99.5%."""
    return f"{100 * share:.6g}%"


def signs(familiarity: Familiarity, scores: np.ndarray, length: np.ndarray) -> np.ndarray:
    """Gives two signs [texts, 2] that a text belongs to some label. Either is low off topic.

    One is its resemblance to its best label, and the other the lead of that label's score. Both
    shrink with the unknown share of the text, and the first if its `length`, as a multiple of a
    short held-out text's, is below 1. So one known fragment cannot stand for a whole text.
    """
    known, resemblance = familiarity
    resemblance = resemblance * np.sqrt(np.minimum(length, 1))
    lead = scores.max(axis=1) - scores.mean(axis=1)
    return np.stack([resemblance * known**6, lead * known**2], axis=1)


def familiar_lines(signs: np.ndarray, labels: int, at_least_one: bool = True) -> tuple[float, ...]:
    """Sets a line under each sign, from held-out rows alone."""
    if not len(signs):
        return ()
    lows, medians = np.quantile(signs, [_UNFAMILIAR_SHARE, 0.5], axis=0)
    resemblance, lead = np.minimum(lows, _OF_MEDIAN * medians).tolist()
    # Among few labels, a small lead is doubt between them and no sign of another topic. Nor is it
    # one where a text may have no label.
    return resemblance, lead * (labels > 5 and at_least_one)


def choose_threshold(
    confidence: np.ndarray, right: np.ndarray, groups: np.ndarray, target: float
) -> tuple[float | None, str]:
    """Finds the lowest probability at which answers are shown to reach `target`, and says so.

    This is fixed-sequence testing (Learn then Test, Angelopoulos et al. 2021): thresholds are
    tested from high to low until one fails, so that the many tests need no correction.
    """
    order = np.argsort(-confidence, kind="stable")
    confidence, right, groups = np.append(confidence[order], 0), right[order], groups[order]
    ends = np.flatnonzero(np.diff(confidence) < 0) + 1  # A threshold cannot part equal values.
    wanted = np.linspace(0, len(right), _THRESHOLDS + 1)[1:]
    tested = np.unique(ends[np.searchsorted(ends, wanted)]).tolist() if len(ends) else []
    correlation, passed = intervals.correlation_in_groups(right, groups), 0

    def bound(accuracy: float, end: int) -> float:
        rows = intervals.effective_rows(right[:end], groups[:end], correlation)
        return intervals.lower_bound(accuracy, rows, CONFIDENCE)

    best_case = {n: intervals.effective_rows(np.ones(n), groups[:n], correlation) for n in tested}
    for end in _from_best_start(best_case, confidence, target):
        if bound(right[:end].mean(), end) < target:
            break
        passed = end
    if not passed:
        return None, _why_none(len(np.unique(groups)), target)
    # Halfway to the next row, so that rounding never moves a held-out row across the line.
    threshold = float(confidence[passed - 1 : passed + 1].mean())
    return threshold, (
        f"With {CONFIDENCE:.0%} confidence, at least {percent(target)} of the model's answers are "
        f"right on new texts like the held-out ones. It answers a familiar text from a "
        f"probability of {threshold:.3f}."
    )


def _from_best_start(best_case: dict[int, float], sure: np.ndarray, target: float) -> list[int]:
    """Lists the tests that could pass, from the one with the most power.

    `best_case` has, for the end of each test, the independent rows that it is worth at most. Too
    few rows prove nothing, and too many bring errors. So the start is where the bound that the
    probabilities expect has the largest lead, in its own standard errors.
    """
    rows = {end: own for end, own in best_case.items() if own >= _rows_needed(target)}
    overconfidence = np.clip((1 - _CALIBRATED_BELOW) / (1 - target), 1, _OVERCONFIDENCE)
    chances = np.maximum(1 - overconfidence * (1 - sure), 0)
    expected = [intervals.lower_bound(chances[:end].mean(), rows[end], CONFIDENCE) for end in rows]
    leads = (np.array(expected) - target) * np.sqrt([*rows.values()])
    return [*rows][int(np.argmax(leads if leads.max() > 0 else expected)) :] if rows else []


def _rows_needed(target: float) -> float:
    """The fewest independent rows that can show `target`, if none is wrong."""
    return math.log(1 - CONFIDENCE) / math.log(target)


def _why_none(rows: int, target: float) -> str:
    needed = math.ceil(_rows_needed(target))
    why = f"even the model's surest held-out answers are not shown to be {percent(target)} right"
    if rows < needed:
        why = (
            f"showing {percent(target)} accuracy takes at least {needed:,} independent held-out "
            f"rows, and there are {rows:,}"
        )
    return (
        f"Every row abstains, still with its best label: {why}. Add data, or lower "
        "--config.abstain.target_accuracy."
    )
