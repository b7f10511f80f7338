"""`das-jax train`: from a config to a finished run folder."""

import dataclasses
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from das_jax import config as configs
from das_jax.audit.faithfulness import with_best_highlight
from das_jax.classifier import evaluation
from das_jax.classifier.fit import Fitted, assist, fit
from das_jax.classifier.prepare import Prepared, prepare
from das_jax.classifier.run_scores import on_seen_rows, score_run
from das_jax.config.data_fields import SEQUENCE_SOURCES
from das_jax.data import checks, split_file
from das_jax.data.corpus import Corpus, load_corpus
from das_jax.data.loading import paths_of
from das_jax.data.trained_rows import TrainedRows
from das_jax.inference import folder
from das_jax.seq2seq.pairs import load_pairs
from das_jax.support import files
from das_jax.support.store import Store
from das_jax.text.preprocessing import Tokenized
from das_jax.training import run_folder
from das_jax.training.hosts import ALONE, Hosts
from das_jax.training.selection import fell_short

Say = Callable[[str], Any]
Scores = dict[str, Any]  # By split.


def train(
    config: ConfigDict,
    path: Path | None,
    name: str = "run",
    say: Say = print,
    store: Path | None = None,
    hosts: Hosts = ALONE,
) -> Path:
    """Trains in the folder `path`, or in one under runs/ that is called after `name`.

    What is prepared stays in the folder `store` for other runs; without one, until this run ends.
    """
    with hosts.together(), run_folder.RunFolder(path, name, hosts) as held:
        config = held.migrated(config)
        if config.data.source in SEQUENCE_SOURCES:
            return _train_sequences(config, held, say, hosts)
        kept = held.store(store)

        def read() -> tuple[Corpus, Prepared]:
            corpus = load_corpus(config, kept)
            return corpus, prepare(corpus, config, kept, folder.load_reference(config))

        corpus, prepared = hosts.in_turn(read)
        path = held.begin(prepared.config, prepared.fingerprint)
        if hosts.leads:
            _lead(corpus, prepared, configs.recipe(config), path, kept, say, hosts)
        else:
            assist(prepared, path, hosts)
            if with_all_words := _with_all_words(corpus, prepared, path, kept, hosts):
                assist(*with_all_words, hosts)
    return path


def _lead(
    corpus: Corpus,
    prepared: Prepared,
    recipe: dict[str, Any],
    path: Path,
    store: Store,
    say: Say,
    hosts: Hosts,
) -> None:
    # After the input is known to be good, so that a mistake in it is answered at once.
    from das_jax.reports.origin import Origin
    from das_jax.reports.run_report import run_report

    test = prepared.preprocessor.corpus(corpus.test, prepared.store.under("test"))[1]
    statistics, findings = _look_at(corpus, prepared, test)
    _say_data(corpus, statistics, findings, say)
    listed = [finding._asdict() for finding in findings]
    data = {**statistics, "generated": corpus.generated, "notes": corpus.notes, "findings": listed}
    files.write_json(path / "data.json", data, run_folder.PRIVATE)
    split_file.write(path / run_folder.SPLIT, corpus, run_folder.PRIVATE)

    fitted = fit(corpus, prepared, path, hosts)
    model, audited = with_best_highlight(fitted.model, fitted.held_out)
    scored = score_run(
        corpus, fitted._replace(model=model), {"valid": prepared.valid, "test": test}
    )
    scores = {split: each.scores for split, each in scored.items()}
    if fitted.choice and "valid" in scores:
        # Without the timing, so that one seed gives one file.
        chosen = fitted.choice._asdict().items()
        scores["valid"]["pretrained"] = {name: x for name, x in chosen if name != "slowdown"}
    if "test" in scores:
        tested = model.abstention.after_test(*evaluation.answered_accuracy(scores["test"]))
        model = dataclasses.replace(model, abstention=tested)
    fitted = fitted._replace(model=model)
    if with_all_words := _with_all_words(corpus, prepared, path, store, hosts):
        say("Training once more with the removed words, to measure what removing them costs.")
        for split, found in score_run(corpus, fit(corpus, *with_all_words, hosts)).items():
            names = "accuracy", "macro_f1", "tail_f1"
            scores[split]["with_removed_words"] = {name: found.scores[name] for name in names}
    config = prepared.config
    origin = Origin.today(path, corpus.name, paths_of(config))
    report = run_report(corpus, config, fitted, scored, statistics, findings, audited, origin)
    trained = TrainedRows.of(corpus, config.data.near_copies)
    trained.save(path / run_folder.TRAINED_ROWS, run_folder.PRIVATE)
    folder.save(dataclasses.replace(model, recipe=recipe), path / "model")
    run_folder.finish(path, fitted.history, report, {"valid": None, "test": None} | scores)
    _say_result(corpus, config, fitted, scores, path, say)


def _with_all_words(
    corpus: Corpus, prepared: Prepared, path: Path, store: Store, hosts: Hosts
) -> tuple[Prepared, Path] | None:
    """If words are removed: the same run with none removed, and a folder for its checkpoints."""
    scorable = corpus.valid or corpus.test or corpus.folds is not None
    if not (prepared.preprocessor.impermissible.removed and scorable):
        return None
    seeing = configs.load(
        prepared.config, {"deception": {"remove": False, "words": "", "weight": 0}}
    )
    if seeing.optim.keep == "low_mass":
        seeing.optim.keep = None
    again = hosts.in_turn(lambda: prepare(corpus, seeing, store, folder.load_reference(seeing)))
    return again, path / run_folder.SECOND_TRAINING


def _look_at(
    corpus: Corpus, prepared: Prepared, test: Tokenized
) -> tuple[dict[str, float], list[checks.Finding]]:
    splits = zip((prepared.train, prepared.valid, test), corpus.splits.values(), strict=True)
    lengths = np.concatenate([(x.tokens.lengths + x.cut)[: len(rows)] for x, rows in splits])
    most = prepared.config.text.max_tokens
    cut = (corpus.train + corpus.valid + corpus.test)[lengths > most].places if most else []
    more = [
        ("cut", f"texts cut to {most:,} tokens", cut),
        ("unmatched_keywords", "keywords that no training text holds", prepared.unmatched_keywords),
        ("unmatched_words", "impermissible words in no training text", prepared.unmatched_words),
    ]
    findings = checks.findings(corpus) + checks.as_findings(more)
    return checks.statistics(corpus, int(lengths.sum())), findings


def _say_data(
    corpus: Corpus, statistics: dict[str, float], findings: list[checks.Finding], say: Say
) -> None:
    say(
        f"Data: {corpus.name}. {statistics['samples']:,} samples (train {len(corpus.train):,}, "
        f"valid {len(corpus.valid):,}, test {len(corpus.test):,}), {statistics['labels']} "
        f"labels, Gini {statistics['gini']:.2f}, {statistics['mean_tokens']:.1f} mean tokens."
    )
    if columns := corpus.columns:
        say(f"  {columns}")
    for note in corpus.notes:
        say(f"  {note}")
    for finding in findings:
        say(f"  {finding.message}: {finding.count:,}. First: {finding.details[0][:160]}")


def _say_result(
    corpus: Corpus, config: ConfigDict, fitted: Fitted, scores: Scores, path: Path, say: Say
) -> None:
    model = fitted.model
    for split, found in scores.items():
        if split == "valid" and found is scores.get("test"):
            continue
        how = " (cross-fitted)" * bool(found.get("folds")) + " (generated data)" * corpus.generated
        say(f"{split}{how}: {evaluation.summary(found)}")
        for line in filter(None, (on_seen_rows(found), found["drift"])):
            say(f"  {line}")
        if other := found.get("with_removed_words"):
            accuracy, f1 = (100 * (other[name] - found[name]) for name in ("accuracy", "macro_f1"))
            say(f"  Removing the words cost {accuracy:.1f} of accuracy and {f1:.1f} of macro-F1.")
    if fell_short(fitted.history, config.optim.keep):
        say("No epoch came within 2 points of the reference's accuracy; the most accurate is kept.")
    if fitted.choice:
        say(fitted.choice.note)
    say(model.abstention.note)
    if model.cases:
        say(f"{path / 'model'} holds the training texts, as you asked. Keep the whole run private.")
    else:
        own = model.preprocessor
        lists = " but your own lists" * bool(own.impermissible.words or own.tokenizer.dictionary)
        private = ", and only you can read it" * (os.name == "posix")
        say(
            f"To share the model, copy {path / 'model'}: it holds the labels' names, and no "
            f"readable word of your texts{lists}. The rest of {path} quotes your data{private}."
        )
    say(f"Report: {(path / 'report.html').resolve()}")


def _train_sequences(
    config: ConfigDict, held: run_folder.RunFolder, say: Callable[[str], Any], hosts: Hosts
) -> Path:
    pairs = hosts.in_turn(lambda: load_pairs(config))
    config = configs.resolve(config, len(pairs.train))
    path = held.begin(config, pairs.fingerprint)

    from das_jax.reports.origin import Origin
    from das_jax.seq2seq.fit import fit as fit_translator
    from das_jax.seq2seq.report import sequence_report
    from das_jax.seq2seq.translator import summary

    if not hosts.leads:
        fit_translator(pairs, config, path, hosts)
        return path
    sizes = f"train {len(pairs.train):,}, valid {len(pairs.valid):,}, test {len(pairs.test):,}"
    say(f"Data: {pairs.name}. Pairs: {sizes}.")
    model, history = fit_translator(pairs, config, path, hosts)
    scores = {"valid": model.evaluate(pairs.valid), "test": model.evaluate(pairs.test)}
    origin = Origin.today(path, pairs.name, paths_of(config))
    report = sequence_report(pairs, config, model, history, scores, origin)
    folder.save(model, path / "model")
    run_folder.finish(path, history, report, scores)

    for split, found in scores.items():
        say(f"{split}{' (generated data)' * pairs.generated}: {summary(found)}.")
    say(f"Report: {(path / 'report.html').resolve()}")
    return path
