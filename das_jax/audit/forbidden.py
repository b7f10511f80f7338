"""Whether a model uses words that must not matter, and whether its highlights say so."""

import itertools
from collections.abc import Sequence

from das_jax.audit import verdicts
from das_jax.audit.trials import MORE_TEXTS, TEXTS, Trials
from das_jax.classifier.model import Model
from das_jax.classifier.results import Record
from das_jax.data.examples import Text
from das_jax.support import parallel

_TEXTS_OF_A_LABEL = 30
_TEXTS_TOGETHER, _BUDGET = 1000, 200_000


def check(
    model: Model, texts: Sequence[Text], lines: Sequence[tuple[str, ...]], doubt: str | None = None
) -> Record:
    """Tests whether the model uses the entries of these list lines, one by one and together.

    `doubt` is a reason why these texts can clear no list: a key of `sentences.DOUBTS`.
    """
    trials = Trials(model, texts, lines)
    numbers = range(len(trials.words))
    entries = [_entry(trials, n) for n in parallel.shown(numbers, "Testing the list", "entries")]
    every = [entry["verdicts"] for entry in entries]
    together: Record = {"rows": len(trials.holding(numbers))}
    if together["rows"]:
        # Words that repeat each other's meaning matter only when all of them go.
        together |= trials.as_found(numbers, _TEXTS_TOGETHER, _BUDGET).record
        together["together"] = verdicts.of_trial(together)
        every.append(together["together"])
    else:
        doubt = "nothing_matched"
    if doubt:
        every.append(verdicts.both("inconclusive"))
    edges = itertools.pairwise(itertools.accumulate(map(len, lines), initial=0))
    return {
        "verdicts": verdicts.worst(every),
        "doubt": doubt,
        **together,
        "entries": entries,
        "lines": [_line(trials, entries, range(*each)) for each in edges],
        "absent": [entry["word"] for entry in entries if not entry["rows"]],
    }


def most_alarming(trials: Sequence[Record]) -> Record:
    """Picks the trial with the worst verdicts, and of those the one with the largest effect."""
    return max(
        trials,
        key=lambda trial: (
            verdicts.alarm(trial["verdicts"]),
            max(effect["mean"] for effect in verdicts.effects(trial)),
        ),
    )


def _entry(trials: Trials, entry: int) -> Record:
    rows, done = len(trials.holding([entry])), _tried(trials, entry, TEXTS)
    # More texts settle most doubts. Stopping at any lucky count would weaken the bound.
    if not verdicts.is_used(verdicts.of_entry(done)) and _worth_more(done):
        done = _tried(trials, entry, MORE_TEXTS)
    return {
        "word": trials.words[entry],
        "rows": rows,
        "verdicts": verdicts.of_entry(done),
        "trials": [trial | {"verdicts": verdicts.of_trial(trial)} for trial in done],
    }


def _worth_more(done: list[Record]) -> bool:
    doubted = verdicts.of_entry(done)["attention"] == "inconclusive"
    full = [trial for trial in done if trial["tested_rows"] == TEXTS]
    return any(doubted or verdicts.changed_answers(trial) for trial in full)


def _tried(trials: Trials, entry: int, texts: int) -> list[Record]:
    """Tests an entry in up to so many texts that hold it, and if few do, plants it too."""
    rows = len(trials.holding([entry]))
    done = [trials.as_found([entry], texts)] if rows else []
    if rows < TEXTS and (planted := trials.planted(entry, texts)):
        done.append(planted)
        # A word may matter for one label alone, which a mean over all labels would hide.
        label = max(done, key=lambda trial: trial.record["deleted"]["largest"]).label
        done += filter(None, [trials.planted(entry, _TEXTS_OF_A_LABEL, label)])
    return [trial.record for trial in done]


def _line(trials: Trials, entries: list[Record], own: range) -> Record:
    """A line has the worst verdicts of its entries, and the figures of their worst trial."""
    done = [trial for n in own for trial in entries[n]["trials"]]
    return {
        "words": tuple(trials.words[n] for n in own),
        "rows": len(trials.holding(own)),
        **(most_alarming(done) if done else {}),
        "verdicts": verdicts.worst(entries[n]["verdicts"] for n in own),
    }
