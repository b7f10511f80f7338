"""The whole audit of a model on some texts, as the record that `das-jax audit` writes."""

from collections.abc import Sequence

import numpy as np

from das_jax.audit import faithfulness, forbidden, measures, sentences, words
from das_jax.audit.deletion import Subject, affordable
from das_jax.classifier.abstention import UNFAMILIAR
from das_jax.classifier.model import Model
from das_jax.classifier.results import Record
from das_jax.data.examples import Example
from das_jax.support.errors import UserError
from das_jax.text.phrases import Passages

_TEXTS, _BUDGET = 1000, 300_000
_LEAVE_ONE_OUT_BUDGET = 6_000_000  # It reads a text once for each of its tokens.


def audit(
    model: Model,
    examples: Sequence[Example],
    forbid: Sequence[tuple[str, ...]] = (),
    rows: int | None = None,
) -> Record:
    """Audits a model on a sample of texts: `rows` of them, or as many as a time budget allows.

    `forbid` has the lines of a word list.
    """
    drawn, texts = faithfulness.sample(model, examples, rows or _TEXTS, np.inf if rows else _BUDGET)
    if not drawn:
        raise UserError("No row has a word that the model reads. Check --text_column.")
    chosen = [examples[row] for row in drawn]
    subject = Subject.of(model, texts)
    tokens, gradients = subject.tokens, model.gradients(texts, subject.explained.label)
    ranked = faithfulness.free_rankings(subject) | {"gradient_x_input": gradients.times_input}
    ranked["integrated_gradients"] = gradients.integrated
    if count := affordable(model, tokens.lengths.astype(float) ** 2, _LEAVE_ONE_OUT_BUDGET):
        ranked["leave_one_out"] = subject.leave_one_out(count)
    ranked["random"] = ranked.pop("random")
    curves = {name: measures.curves(subject, weights) for name, weights in ranked.items()}
    marked = Passages.of([example.rationale for example in chosen]).marks(tokens)
    precisions = {n: measures.average_precision(w, tokens, marked) for n, w in ranked.items()}
    effects = words.effects(subject, gradients.integrated)
    error = np.bincount(tokens.owners, gradients.integrated) - gradients.change
    highlights = faithfulness.verdicts(curves)
    unfamiliar = float(np.mean(subject.explained.answers.reason == UNFAMILIAR))
    doubt = _doubt(highlights, unfamiliar)
    record = {
        "rows": len(chosen),
        "rows_in_file": len(examples),
        "unfamiliar": unfamiliar,
        "highlights": highlights,
        "most_faithful": faithfulness.most_faithful(curves),
        "forbidden": forbidden.check(model, examples, forbid, doubt) if forbid else None,
        "faithfulness": {n: faithfulness.summarised(subject, c) for n, c in curves.items()},
        "integration_error": float(np.abs(error).sum() / (np.abs(gradients.change).sum() + 1e-12)),
        "plausibility": {
            name: {"rows": len(values), **measures.estimate(values)._asdict()}
            for name, values in precisions.items()
            if len(values)
        },
        "hidden_words": words.hidden(subject, effects),
        "leanings": words.leanings(subject, effects),
        "cases": [
            {"place": chosen[text].place, "text": chosen[text].text, **case}
            for text, case in words.cases(subject, effects).items()
        ],
    }
    return {"verdict": sentences.in_words(record), **record}


def _doubt(highlights: Record, unfamiliar: float) -> str | None:
    """Where no word moves an answer, it means nothing that the listed ones do not."""
    if unfamiliar > sentences.MOSTLY:
        return "unfamiliar"
    return "insensitive" if highlights["evidence"]["verdict"] == "inconclusive" else None
