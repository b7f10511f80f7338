"""The runs of a study, trained one by one or in stacks, with what the studies measure of each."""

import argparse
import dataclasses
import functools
import math
import random
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from das_jax.audit.measures import average_precision
from das_jax.classifier import calibration
from das_jax.classifier.model import Model
from das_jax.classifier.network.term import NetworkTerm
from das_jax.classifier.prepare import Prepared, prepare
from das_jax.classifier.term import Contrast
from das_jax.classifier.terms import TERMS
from das_jax.data.corpus import Corpus
from das_jax.data.examples import Examples
from das_jax.inference import folder as model_folder
from das_jax.support import files
from das_jax.support.errors import UserError
from das_jax.text.phrases import Passages
from das_jax.text.preprocessing import Tokenized
from das_jax.training.selection import best_epoch
from experiments import cells, splits, stacked, sweep


class Run(NamedTuple):
    name: str
    corpus: Corpus
    config: ConfigDict
    marked: Corpus | None = None  # Its test split has spans that highlights are held against.
    keeps_model: bool = False  # In model/. It never abstains.
    watched: Sequence[Sequence[str]] = ()  # Groups of words, whose attention is measured.
    form: stacked.Form | None = None


def parser(description: str | None, sets: Sequence[str]) -> argparse.ArgumentParser:
    flags = sweep.parser(description, sets)
    flags.add_argument("--stack", type=int, default=0, help="Runs to train as one program.")
    sweep.add_overrides(flags)
    return flags


def marked_texts(root: Path, name: str, corpus: Corpus) -> Corpus | None:
    """Texts with marked spans: a set's rationales.jsonl, or else those of the test split."""
    path, labels = root / name / "rationales.jsonl", corpus.labels
    found = splits.read(path, with_rationales=True) if path.exists() else corpus.test
    rows = Examples.of([e for e in found if e.rationale and e.label in labels])
    return Corpus(name, rows[:0], rows[:0], rows) if rows else None


def results(
    runs: Sequence[Run], flags: argparse.Namespace, others: Sequence[sweep.Job] = ()
) -> list[sweep.Done]:
    """Each run's result, from an earlier call if there was one; then those of the `others`."""
    runs = [run._replace(config=run.corpus.resolved(run.config)) for run in runs]
    if any(run.config.model.encoder == "bert" or run.config.deception.weight for run in runs):
        raise UserError("These studies take neither BERT nor a penalty. Use experiments.grid.")
    folders = [sweep.folder_of(sweep.Job(run.name, _key(run), print), flags) for run in runs]
    groups: dict[Any, dict[Path, Run]] = {}
    for folder, run in dict(zip(folders, runs, strict=True)).items():
        sizes = len(run.corpus.labels), len(run.corpus.train)
        kind = stacked.signature(run.config, *sizes), run.form and run.form.network
        groups.setdefault(kind, {})[folder] = run
    jobs = []
    for group in groups.values():
        size = math.ceil(len(group) / math.ceil(len(group) / max(flags.stack, 1)))  # Even stacks.
        for start in range(0, len(group), size):
            own = dict(list(group.items())[start : start + size])
            name = next(iter(own.values())).name + f" and {len(own) - 1} more" * (len(own) > 1)
            key = [folder.name for folder in own]
            work = functools.partial(_train, own, flags.stack > 0)
            jobs.append(sweep.Job(f"stack: {name}", key, work))
    more = sweep.run([*jobs, *others], flags)[len(jobs) :]
    return [sweep.Done(folder, sweep.result_in(folder)) for folder in folders] + more


def late_gain(result: dict[str, Any]) -> float:
    """The points of validation macro-F1 that the last quarter of a run's epochs added."""
    scores = [100 * epoch["valid_macro_f1"] for epoch in result["history"]]
    return max(scores) - max(scores[: 3 * len(scores) // 4], default=0)


def _key(run: Run) -> Any:
    measured = run.marked and run.marked.fingerprint, run.keeps_model, run.watched
    return [cells.key(run.corpus, run.config), *measured, run.form and run.form.switches]


def _train(group: dict[Path, Run], is_stacked: bool, _: Path) -> None:
    group = {folder: run for folder, run in group.items() if not sweep.is_done(folder)}
    if not group:
        return
    start, runs, prepared = time.perf_counter(), list(group.values()), {}
    # In any order, so that other processes do not all wait for the same entry of the store.
    for folder in random.sample(list(group), len(group)):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        data = prepare(group[folder].corpus, group[folder].config, cells.store(folder))
        others = {n: k for n, k in TERMS.items() if k is not NetworkTerm and k.enabled(data.config)}
        prepared[folder] = data, {name: kind.fit(data) for name, kind in others.items()}
    members = [prepared[folder][0] for folder in group]
    stack, ready = (
        stacked.Stack(members, [run.form or stacked.Form() for run in runs]),
        time.perf_counter(),
    )
    if is_stacked or runs[0].form:
        networks = stack.train()
    else:  # The product's own loop, which resumes and uses every device.
        networks = [NetworkTerm.fit(dataclasses.replace(members[0], folder=next(iter(group))))]
    trained = time.perf_counter()
    tokenised: dict[Any, Tokenized] = {}

    def read(every: Sequence[Examples]) -> list[_Seen]:
        texts, gold = [], []
        for data, examples in zip(members, every, strict=True):
            if (key := (id(examples), repr(data.preprocessor))) not in tokenised:
                tokenised[key] = data.preprocessor(examples)
            texts.append(tokenised[key])
            gold.append(data.labels.numbers_of(examples))
        found = stack.read([network.params for network in networks], texts, gold)
        return list(map(_Seen, every, texts, gold, found))

    valid, test = (read([run.corpus.splits[name] for run in runs]) for name in ("valid", "test"))
    marked = read([run.marked.test if run.marked else run.corpus.test[:0] for run in runs])
    for n, (folder, run) in enumerate(group.items()):
        data, terms = prepared[folder]
        model = _scaled(data, {"network": networks[n]} | terms, valid[n])
        result = _measured(model, data.config, test[n])
        result["plausibility"] = _plausibility(model, marked[n]) if run.marked else None
        result["attention"] = _attention(run.watched, test[n])
        place = cells.cleared(folder)
        if run.keeps_model:
            model_folder.save(model, place)
        files.write_json(folder / sweep.RESULT, result)
    times = np.diff([start, ready, trained, time.perf_counter()])
    spent = "prepared in {:.0f} s, trained in {:.0f} s, scored in {:.0f} s".format(*times)
    print(f"{runs[0].name} (a stack of {len(runs)}): {spent}", flush=True)


class _Seen(NamedTuple):
    examples: Examples
    texts: Tokenized
    gold: np.ndarray
    read: stacked.Read

    def logits(self, model: Model) -> dict[str, np.ndarray]:
        return {
            name: self.read.logits if name == "network" else term.logits(self.texts)
            for name, term in model.terms.items()
        }


def _scaled(data: Prepared, terms: dict[str, Any], valid: _Seen) -> Model:
    model, rows = Model(data.labels, data.preprocessor, terms, {}), sum(data.labels.counts)
    prior = [term.prior_scale(rows) for term in terms.values()] if len(terms) > 1 else [1.0]
    scales = calibration.fit_scales(model.rule, valid.logits(model), valid.gold, prior)
    return dataclasses.replace(model, scales=scales)


def _measured(model: Model, config: ConfigDict, test: _Seen) -> dict[str, Any]:
    """The test labels by the model and by each of several terms, and how training went."""
    parts, history = test.logits(model), list(model.network.history)
    logits = {"predictions": model.total(parts)} | (parts if len(parts) > 1 else {})
    epoch = best_epoch(history, config.optim.keep)
    return {name: [str(model.labels[n]) for n in x.argmax(1)] for name, x in logits.items()} | {
        "confidence": model.rule.answer(logits["predictions"]).confidence.tolist(),
        "history": history,
        "epoch": epoch,
        "valid_macro_f1": history[epoch - 1]["valid_macro_f1"],
    }


def _attention(groups: Sequence[Sequence[str]], test: _Seen) -> list[float | None]:
    """The gold label's mean attention on each group's words, in percent of an even share."""
    tokens = test.texts.tokens
    group_of = {word: number for number, words in enumerate(groups) for word in words}
    own = np.array([group_of.get(word, -1) for word in tokens.words], int)[tokens.ids]
    relative = 100 * test.read.attention * tokens.lengths[tokens.owners]
    return [float(relative[own == n].mean()) if n in own else None for n in range(len(groups))]


def _plausibility(model: Model, marked: _Seen) -> dict[str, float]:
    """Average precision of the gold label's highlights against the marked spans, in percent."""
    tokens, found = marked.texts.tokens, marked.read
    rankings = {"attention": found.attention, "random": np.zeros(len(tokens.ids))}
    if model.exact:
        contrast = Contrast(marked.gold, np.full_like(marked.gold, -1))
        rankings["evidence"] = model.total(
            {
                name: found.evidence
                if name == "network"
                else t.split(marked.texts, contrast).evidence
                for name, t in model.terms.items()
            }
        )
    spans = Passages.of([example.rationale for example in marked.examples]).marks(tokens)
    return {k: 100 * float(average_precision(x, tokens, spans).mean()) for k, x in rankings.items()}
