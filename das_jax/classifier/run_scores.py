"""The scores that a run reports, all from rows that the scoring model never saw."""

import functools
import operator
from typing import NamedTuple

from das_jax.classifier import evaluation
from das_jax.classifier.evaluation import Judged
from das_jax.classifier.fit import Fitted
from das_jax.classifier.held_out import HeldOut
from das_jax.classifier.results import Record
from das_jax.data.corpus import Corpus
from das_jax.data.examples import Examples
from das_jax.text.preprocessing import Tokenized

# A given test split is scored whole, as its makers meant, unless its seen rows add more than this.
_TOLERATED_GAIN = 0.02
_LEAST_UNSEEN = 30
_MAIN = ("accuracy", "macro_f1", "tail_f1", "rows")


class Scored(NamedTuple):
    """One split's rows, their answers and scores, and the models that gave them."""

    parts: list[HeldOut]
    examples: Examples
    judged: Judged
    scores: Record


def score_run(corpus: Corpus, fitted: Fitted, test: Tokenized | None = None) -> dict[str, Scored]:
    """Scores `valid` and `test`, where there are rows. `test` may have that split's tokens."""
    model, found = fitted.model, {}
    if parts := fitted.held_out:
        folds = 0 if corpus.folds is None else int(corpus.folds.max()) + 1
        found["valid"] = _scored(parts, 1 - 1 / folds if folds else 1)
        found["valid"].scores["folds"] = folds
    if corpus.test:
        texts = model.preprocessor.corpus(corpus.test)[1] if test is None else test
        found["test"] = _test(corpus, HeldOut(model, corpus.test, texts), found.get("valid"))
    elif corpus.folds is not None and corpus.is_one_file:
        found["test"] = found["valid"]
    return found


def _test(corpus: Corpus, part: HeldOut, valid: Scored | None) -> Scored:
    if corpus.is_one_file:
        return _scored([part.take(part.examples.once())])
    whole, unseen = _scored([part]), corpus.is_unseen("test")
    if unseen.all():
        return whole
    rows = unseen & part.examples.once()
    if rows.any() and (rows.sum() >= _LEAST_UNSEEN or not valid):
        examples, judged = part.examples[rows], whole.judged.take(rows)
        clean = Scored(
            [part.take(rows)], examples, judged, evaluation.evaluate(part.model, examples, judged)
        )
    elif valid:
        clean = valid._replace(scores=dict(valid.scores))
    else:
        return whole
    gain = whole.scores["accuracy"] - clean.scores["accuracy"]
    both: Record = {"seen_rows": int((~unseen).sum())}
    both |= {
        key: {name: x.scores[name] for name in _MAIN}
        for key, x in (("all_rows", whole), ("unseen_rows", clean))
    }
    chosen = clean if gain > _TOLERATED_GAIN else whole
    chosen.scores.update(both)
    return chosen


def _scored(parts: list[HeldOut], trained_on: float = 1) -> Scored:
    examples = functools.reduce(operator.add, (part.examples for part in parts))
    judged = Judged.joined(part.judge() for part in parts)
    return Scored(
        parts, examples, judged, evaluation.evaluate(parts[0].model, examples, judged, trained_on)
    )


def on_seen_rows(scores: Record) -> str:
    """Says how a given test split was scored, if some of its rows are not new to the model."""
    if "seen_rows" not in scores:
        return ""
    whole, unseen = scores["all_rows"], scores["unseen_rows"]
    return (
        f"{scores['seen_rows']:,} of the {whole['rows']:,} test rows have a near copy or their "
        f"group in train or valid. Accuracy is {whole['accuracy']:.1%} with them, and "
        f"{unseen['accuracy']:.1%} on {unseen['rows']:,} rows that have none. The test scores "
        f"are of the {'former' if scores['accuracy'] == whole['accuracy'] else 'latter'}."
    )
