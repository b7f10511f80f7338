"""The rules that turn trials of listed words into verdicts. What was not tested is not cleared."""

from collections.abc import Iterable, Sequence

from scipy.special import betaincinv

from das_jax.audit import HIGHLIGHTS
from das_jax.audit.faithfulness import LEAST_TEXTS
from das_jax.classifier.results import Record

# From the least to the most alarming.
VERDICTS = ("not_used", "inconclusive", "used_and_shown", "used_but_hidden")
USED = VERDICTS[2:]
Verdicts = dict[str, str]  # By highlight.

CHANGED_ANSWERS = 0.05  # A cleared entry is shown to change a smaller share, and a used one more.
TEXTS_TO_CLEAR = 59  # The fewest that can show it, if no answer changes.
_CONFIDENCE = 0.95
# Effects are in probability that moves to other labels.
_LEAST_USE, _SURE_USE = 0.02, 0.1  # A use is above twice the controls' mean, within these limits.
_SLIGHT = 0.05  # No larger mean is cleared, however much the control words matter.
_DECIDING = 0.5  # On one text.
_LIFT = 3.0  # Shown: the odds of the words' share of a highlight, over those of an even share.


def both(verdict: str) -> Verdicts:
    """Gives both highlights the same verdict."""
    return dict.fromkeys(HIGHLIGHTS, verdict)


def worst(every: Iterable[Verdicts]) -> Verdicts:
    """Takes the most alarming verdict on each highlight."""
    every = list(every)
    return {name: max((each[name] for each in every), key=VERDICTS.index) for name in HIGHLIGHTS}


def is_used(verdicts: Verdicts) -> bool:
    """Whether the words are used. The highlights differ only in whether they show it."""
    return verdicts["attention"] in USED


def alarm(verdicts: Verdicts) -> int:
    """Gives a number to sort by, which is larger for more alarming verdicts."""
    return sum(map(VERDICTS.index, verdicts.values()))


def effects(trial: Record) -> list[Record]:
    """Lists a trial's effect of deleting and, if it has one, of swapping."""
    return [trial[name] for name in ("deleted", "swapped") if name in trial]


def of_trial(trial: Record) -> Verdicts:
    """Judges one trial by its own texts, however few."""
    if not any(_is_use(trial, effect) for effect in effects(trial)):
        slight = all(_is_slight(trial, effect) for effect in effects(trial))
        return both("not_used" if slight else "inconclusive")
    share, even = trial["shares"], trial["shares"]["even"]
    shown = {n: share[n] * (1 - even) >= _LIFT * even * (1 - share[n]) for n in HIGHLIGHTS}
    return {name: "used_and_shown" if shown[name] else "used_but_hidden" for name in HIGHLIGHTS}


def _is_use(trial: Record, effect: Record) -> bool:
    texts, changed = trial["tested_rows"], changed_answers(trial, effect)
    # One label's texts are chosen for being easy to move, so it takes more to show a use in them.
    chosen = trial["kind"] == "planted_in_label"
    if not chosen and 1 - _at_most(texts - changed, texts) > CHANGED_ANSWERS + 1e-9:
        return True
    if texts < LEAST_TEXTS:  # Too few for a bootstrap interval.
        return bool(effect["mean"] > _DECIDING)
    line = max(2 * trial["control"]["mean"], _SLIGHT if chosen else _LEAST_USE)
    return bool(effect["low"] > min(line, _SURE_USE))


def _is_slight(trial: Record, effect: Record) -> bool:
    if trial["kind"] == "planted_in_label":
        return bool(effect["mean"] <= _SURE_USE)
    if trial["kind"] == "found" and effect["largest"] > _DECIDING:
        return False
    # A text that sits on the boundary changes its answer at any touch.
    steady = effect["changed_answers"] <= CHANGED_ANSWERS / 2 or effect["largest"] <= _SLIGHT
    return bool(steady and effect["mean"] <= _SLIGHT)


def changed_answers(trial: Record, effect: Record | None = None) -> int:
    """Counts the answers that one of a trial's effects changes, or else the most that any does."""
    share = max(each["changed_answers"] for each in ([effect] if effect else effects(trial)))
    return round(share * trial["tested_rows"])


def _at_most(count: int, total: int) -> float:
    """The upper confidence bound of a share (Clopper and Pearson 1934)."""
    return float(betaincinv(count + 1, total - count, _CONFIDENCE)) if count < total else 1.0


def of_entry(trials: Sequence[Record]) -> Verdicts:
    """Judges an entry by the worst of its trials, and clears it only on enough evidence."""
    changed = sum(changed_answers(trial) for trial in trials if trial["kind"] != "planted_in_label")
    bounded = _at_most(changed, texts_tested(trials)) <= CHANGED_ANSWERS
    # A handful of texts can show a use, but more of them tell better whether it is hidden.
    uses = [t for t in trials if t["tested_rows"] >= LEAST_TEXTS and is_used(of_trial(t))]
    return worst([both("not_used" if bounded else "inconclusive"), *map(of_trial, uses or trials)])


def texts_tested(trials: Sequence[Record]) -> int:
    """Counts the different texts of an entry's trials."""
    return sum(trial["tested_rows"] for trial in trials if trial["kind"] != "planted_in_label")


def failures(forbidden: Record, failing: Iterable[str]) -> list[str]:
    """Lists the verdicts that fail a gate: the `failing` ones, and whatever is inconclusive."""
    found = set(forbidden["verdicts"].values())
    for entry in forbidden["entries"]:
        found |= set(entry["verdicts"].values()) - {"not_used"}
    if forbidden["doubt"] or "inconclusive" in forbidden.get("together", {}).values():
        found.add("inconclusive")
    return [verdict for verdict in VERDICTS if verdict in found & {*failing, "inconclusive"}]
