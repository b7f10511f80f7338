"""Whether a model uses words that must not matter, and whether its highlights say so."""

import collections
import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from das_jax.audit import HIGHLIGHTS
from das_jax.audit.deletion import affordable, shares
from das_jax.audit.faithfulness import LEAST_TEXTS
from das_jax.audit.measures import estimate
from das_jax.classifier import results
from das_jax.classifier.model import Explained, Model
from das_jax.classifier.output import Answers
from das_jax.classifier.results import Record
from das_jax.data.examples import Example, Text
from das_jax.text import phrases
from das_jax.text.phrases import Passages
from das_jax.text.vocabulary import document_counts

# From the least to the most alarming.
VERDICTS = ("inconclusive", "not_used", "used_and_shown", "used_but_hidden")

_CONTROLS = 5  # Lists of other words.
_CLEAR_EFFECT = 0.1  # Above this the words are used, however much the control words matter.
_TEXTS, _TEXTS_A_LINE, _BUDGET = 1000, 100, 200_000
_LINES = 30  # The commonest lines of the list are also judged alone.


class Thresholds(NamedTuple):
    """The decision rules' limits. experiments/audit tunes them on half of its models."""

    effect: float = 0.02  # Used: the mean effect is above this, and above twice the controls'.
    lift: float = 3.0  # Shown: the odds of the words' share of a highlight, over an even one's.


class Trial:
    """The texts, and where the listed words stand in them."""

    def __init__(
        self, model: Model, texts: Sequence[Text], lines: Sequence[tuple[str, ...]]
    ) -> None:
        order = np.random.default_rng(0).permutation(len(texts))
        self.model, self.texts = model, [Example.of(texts[row]) for row in order]
        tokenizer, self.words = model.preprocessor.tokenizer, [w for line in lines for w in line]
        self.tokens = tokenizer([example.text for example in self.texts])
        self.passages, self.which = phrases.find(self.tokens, tokenizer(self.words))
        self.line_of = np.repeat(np.arange(len(lines)), list(map(len, lines)))
        # Each entry of a line becomes the next one.
        self.partners = [
            w if len(line) > 1 else None for line in lines for w in line[1:] + line[:1]
        ]
        self.documents = document_counts(self.tokens)
        self.free = np.array([word[0].isalnum() for word in self.tokens.words], bool)
        self.free[self.tokens.ids[self.passages.marks(self.tokens)]] = False

    def measure(self, entries: np.ndarray, most: int) -> Record:
        """Measures the effect and the highlight of some list entries, on up to `most` texts."""
        own = np.isin(self.which, entries)
        listed, which = self.passages.take(own), self.which[own]
        record: Record = {"rows": len(np.unique(listed.texts))}
        if not record["rows"]:
            return record
        rows = self._rows(listed, most)
        texts = self.model.preprocessor([self.texts[row] for row in rows])
        explained, before = self.model.explain(texts), self.model.predict(texts)
        changes: Record = {
            "deleted": [" "] * len(which),
            "swapped": [self.partners[n] for n in which],
        }
        effect = np.zeros(len(rows))
        for name, replacements in changes.items():
            if any(replacements):
                moved, flipped = self._effects(rows, before, listed, replacements)
                record[name] = estimate(moved)._asdict()
                record[name]["changed_answers"] = float(flipped.mean())
                effect = np.maximum(effect, moved)
        record |= {"tested_rows": len(rows), "control": self._control(listed, which)}
        kept = listed.take(np.isin(listed.texts, rows))
        marks = kept._replace(texts=np.searchsorted(rows, kept.texts)).marks(explained.tokens)
        return record | {"shares": _highlighted(explained, marks, effect)}

    def _rows(self, passages: Passages, most: int) -> np.ndarray:
        rows = np.unique(passages.texts)[:most]
        budget = _BUDGET * most / _TEXTS
        return rows[: affordable(self.model, self.tokens.lengths[rows], budget, most // 5)]

    def _effects(
        self, rows: np.ndarray, before: Answers, passages: Passages, new: Sequence[str | None]
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each row, how much probability moves to other labels, and if the answer changes."""
        after = results.predict_all(self.model, replaced(self.texts, rows, passages, new))
        moved = np.abs(after.probabilities - before.probabilities).sum(axis=1) / 2
        return moved, after.best != before.best

    def _control(self, listed: Passages, which: np.ndarray) -> Record:
        """The median effect of deleting other lists, matched word by word in how many texts."""
        pairs = set(zip(which.tolist(), listed.texts.tolist(), strict=True))
        counts = collections.Counter(entry for entry, _ in pairs)
        free, effects, lists = self.free.copy(), [], []
        for _ in range(_CONTROLS):
            words = []
            for count in sorted(counts.values(), reverse=True)[: free.sum()]:
                nearest = np.where(free, np.abs(np.log(self.documents / count)), np.inf).argmin()
                free[nearest] = False
                words.append(nearest)
            at = np.flatnonzero(np.isin(self.tokens.ids, words))
            if len(at):
                found = Passages(
                    self.tokens.owners[at], self.tokens.starts[at], self.tokens.ends[at]
                )
                rows = self._rows(found, _TEXTS_A_LINE)
                before = results.predict_all(self.model, [self.texts[row] for row in rows])
                effects.append(self._effects(rows, before, found, [" "] * len(at))[0].mean())
                lists.append([self.tokens.words[n] for n in words[:10]])
        return {"mean": float(np.median(effects or [0])), "words": lists}


def _highlighted(explained: Explained, marks: np.ndarray, effect: np.ndarray) -> Record:
    """Each highlight's share on the marked tokens. A text counts as much as they matter in it."""
    tokens, shown = explained.tokens, {name: getattr(explained, name) for name in HIGHLIGHTS}

    def share(values: np.ndarray) -> float:
        by_text = np.bincount(tokens.owners, shares(values, tokens) * marks, len(tokens))
        return float(np.average(by_text, weights=effect + 1e-9))

    return {name: share(x) for name, x in (shown | {"even": np.ones(len(marks))}).items()}


def replaced(
    texts: Sequence[Example], rows: np.ndarray, passages: Passages, new: Sequence[str | None]
) -> list[Example]:
    """Replaces passages in the texts of `rows`. Of two that overlap, the first wins."""
    edits = collections.defaultdict(list)
    for text, start, end, word in zip(*(x.tolist() for x in passages), new, strict=True):
        if word is not None:
            edits[text].append((start, end, word))
    changed = []
    for row in rows.tolist():
        parts, done, example = list[str](), 0, texts[row]
        edges = moved = np.array(example.mask or (), int).reshape(-1, 2)
        for start, end, word in sorted(edits[row], key=lambda edit: (edit[0], -edit[1])):
            if start >= done:
                parts += example.text[done:start], word
                done = end
                # The mask moves with its words. An edge inside the passage widens to hold it all.
                inside = start + np.array([0, len(word)]) - edges
                moved = moved + np.where(
                    edges >= end, start + len(word) - end, inside * (edges > start)
                )
        mask = example.mask and tuple(map(tuple, moved.tolist()))
        changed.append(Example("".join(parts) + example.text[done:], mask=mask))
    return changed


def judge(measured: Record, thresholds: Thresholds) -> dict[str, str]:
    """Turns one result of `Trial.measure` into a verdict for each highlight."""
    if measured["rows"] < LEAST_TEXTS:
        return dict.fromkeys(HIGHLIGHTS, "inconclusive")
    line = max(thresholds.effect, min(2 * measured["control"]["mean"], _CLEAR_EFFECT))
    effects = [measured[name] for name in ("deleted", "swapped") if name in measured]
    if all(effect["low"] <= line for effect in effects):
        clear = all(effect["high"] <= line for effect in effects)
        return dict.fromkeys(HIGHLIGHTS, "not_used" if clear else "inconclusive")
    share, even = measured["shares"], measured["shares"]["even"]
    shown = {
        n: share[n] * (1 - even) >= thresholds.lift * even * (1 - share[n]) for n in HIGHLIGHTS
    }
    return {name: "used_and_shown" if shown[name] else "used_but_hidden" for name in HIGHLIGHTS}


def overall(whole: Record, lines: Sequence[Record], thresholds: Thresholds) -> Mapping[str, str]:
    """Gives the whole list's verdict, unless one line alone has a worse one."""
    found, each = judge(whole, thresholds), [judge(line, thresholds) for line in lines]
    return {
        name: max(
            [found[name], *(v[name] for v in each if v[name].startswith("used"))],
            key=VERDICTS.index,
        )
        for name in HIGHLIGHTS
    }


def check(model: Model, texts: Sequence[Text], lines: Sequence[tuple[str, ...]]) -> Record:
    """Tests whether the model uses the words of these list lines, together and one by one."""
    trial, thresholds = Trial(model, texts, lines), Thresholds()
    whole = trial.measure(np.arange(len(trial.words)), _TEXTS)
    holding = set(
        zip(trial.line_of[trial.which].tolist(), trial.passages.texts.tolist(), strict=True)
    )
    counts = collections.Counter(line for line, _ in sorted(holding))
    common = (line for line, rows in counts.most_common() if rows >= LEAST_TEXTS)
    by_line = [
        {
            "words": lines[line],
            **trial.measure(np.flatnonzero(trial.line_of == line), _TEXTS_A_LINE),
        }
        for line in itertools.islice(common, _LINES * (len(counts) > 1))
    ]
    return {
        "verdicts": overall(whole, by_line, thresholds),
        **whole,
        "lines": [line | {"verdicts": judge(line, thresholds)} for line in by_line],
        "absent": [trial.words[n] for n in np.setdiff1d(np.arange(len(trial.words)), trial.which)],
    }
