"""The whole audit of a model on some texts, as the record that `das-jax audit` writes."""

from collections.abc import Sequence

import numpy as np

from das_jax.audit import HIGHLIGHTS, faithfulness, forbidden, measures, words
from das_jax.audit.deletion import Subject, affordable
from das_jax.classifier.model import Model
from das_jax.classifier.results import Record
from das_jax.data.examples import Example
from das_jax.support.errors import UserError
from das_jax.text.phrases import Passages

_TEXTS, _BUDGET = 1000, 300_000
_LEAVE_ONE_OUT_BUDGET = 6_000_000  # It reads a text once for each of its tokens.

_ON_HIGHLIGHTS = {
    "faithful": "can be believed on these texts",
    "partly_faithful": "can be believed only in part",
    "unfaithful": "should not be believed",
}
_ON_WORDS = {
    "not_used": "The model does not use the listed words.",
    "inconclusive": "Too few texts hold the listed words to tell whether the model uses them.",
}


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
    record = {
        "rows": len(chosen),
        "rows_in_file": len(examples),
        "highlights": faithfulness.verdicts(curves),
        "most_faithful": faithfulness.most_faithful(curves),
        "forbidden": forbidden.check(model, examples, forbid) if forbid else None,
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
    return {"verdict": in_words(record), **record}


def in_words(record: Record) -> list[str]:
    """States the audit's verdicts as sentences, the most serious first."""
    said = []
    if listed := record["forbidden"]:
        said.append(_ON_WORDS.get(listed["verdicts"]["attention"]) or _on_use(listed))
    for name in reversed(HIGHLIGHTS):
        verdict, share = record["highlights"][name].values()
        if verdict == "inconclusive":
            return [
                *said,
                "These texts are too few, or change too little, to judge the highlights.",
            ]
        said.append(
            f"{name.capitalize()} {_ON_HIGHLIGHTS[verdict]}: beyond chance, deleting its top words "
            f"does {max(share, 0):.0%} of the harm that the best ranking's do."
        )
    return said


def _on_use(listed: Record) -> str:
    hiding = [name for name in HIGHLIGHTS if listed["verdicts"][name] == "used_but_hidden"]
    how = {0: "both highlights show it", 2: "both highlights hide it"}.get(len(hiding))
    how = how or f"{hiding[0]} hides it, though {({*HIGHLIGHTS} - {*hiding}).pop()} shows it"
    changed = max(
        listed[name]["changed_answers"] for name in ("deleted", "swapped") if name in listed
    )
    return (
        f"The model uses the listed words, and {how}. Changing them changes the answer in "
        f"{changed:.0%} of the texts that hold one."
    )
