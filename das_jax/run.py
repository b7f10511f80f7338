"""`das-jax train`: from a config to a finished run folder."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from das_jax import config as configs
from das_jax import files, sequence_run, workdir
from das_jax.data import checks
from das_jax.data.corpus import Corpus, load_corpus
from das_jax.fitting.prepare import Prepared, prepare
from das_jax.training.selection import fell_short


def train(
    config: ConfigDict, path: Path | None, name: str = "run", say: Callable[[str], Any] = print
) -> Path:
    """Trains in the folder `path`, or in one under runs/ that is called after `name`."""
    if path:
        workdir.check_free(path)
    if config.data.source in configs.SEQUENCE_SOURCES:
        return sequence_run.train(config, path, name, say)
    corpus = load_corpus(config)
    prepared = prepare(corpus, config)
    config, fingerprint = prepared.config, _fingerprint(corpus, prepared)
    path = path or workdir.first_free(name, config, fingerprint)
    statistics, findings = _look_at(corpus, prepared)

    # After the input is known to be good, so that a mistake in it is answered at once.
    from das_jax.audit.faithfulness import with_best_highlight
    from das_jax.fitting.fit import fit
    from das_jax.inference import folder, results
    from das_jax.reports.run_report import run_report
    from das_jax.training import devices

    with workdir.claim(path, config, fingerprint, devices.count()):
        say(
            f"Data: {corpus.name}. {statistics['samples']:,} samples (train {len(corpus.train):,}, "
            f"valid {len(corpus.valid):,}, test {len(corpus.test):,}), {statistics['labels']} "
            f"labels, Gini {statistics['gini']:.2f}, {statistics['mean_tokens']:.1f} mean tokens."
        )
        if columns := corpus.columns:
            say(f"  Text: {' + '.join(columns.texts)}. Label: {columns.label}.")
        for finding in findings:
            say(f"  {finding.message}: {finding.count:,}. First: {finding.details[0][:160]}")
        data = {
            **statistics,
            "generated": corpus.generated,
            "findings": [f._asdict() for f in findings],
        }
        files.write_json(path / "data.json", data, workdir.PRIVATE)

        fitted = fit(corpus, prepared, path)
        model, audited = with_best_highlight(fitted.model, [e.text for e in corpus.valid])
        answers = {"valid": fitted.valid_answers} if corpus.valid else {}
        if corpus.test:
            answers["test"] = results.predict_all(model, [example.text for example in corpus.test])
        scores: dict[str, Any] = {"valid": None, "test": None}
        scores |= {n: results.evaluate(model, corpus.splits[n], a) for n, a in answers.items()}
        if model.impermissible.removed and answers:
            say("Training once more with the removed words, to measure what removing them costs.")
            for split, found in _scores_with_all_words(corpus, config).items():
                scores[split]["with_removed_words"] = found
        fitted = fitted._replace(model=model)
        report = run_report(corpus, config, fitted, answers, scores, statistics, findings, audited)
        folder.save(model, path / "model")
        workdir.finish(path, fitted.history, report, scores)

    for split in answers:
        say(f"{split}{' (generated data)' * corpus.generated}: {results.summary(scores[split])}")
        if other := scores[split].get("with_removed_words"):
            costs = [100 * (other[name] - scores[split][name]) for name in ("accuracy", "macro_f1")]
            say(
                "  Removing the words cost {:.1f} of accuracy and {:.1f} of macro-F1.".format(
                    *costs
                )
            )
    if fell_short(fitted.history, config.optim.keep):
        say("No epoch came within 2 points of the reference's accuracy; the most accurate is kept.")
    say(model.calibration.note)
    if model.cases:
        say(f"{path / 'model'} holds the training texts, as you asked. Keep the whole run private.")
    else:
        listed = " but your list of impermissible ones" * bool(model.impermissible.words)
        say(
            f"To share the model, copy {path / 'model'}: it holds no passage, and no readable word "
            f"that fewer than {config.text.min_documents} texts have{listed}. The rest of {path} "
            "quotes your data, and only you can read it."
        )
    say(f"Report: {(path / 'report.html').resolve()}")
    return path


def _scores_with_all_words(corpus: Corpus, config: ConfigDict) -> dict[str, dict[str, Any]]:
    """Of the same run with nothing removed. That model is not kept."""
    from das_jax.fitting.fit import fit
    from das_jax.inference import results

    seeing = configs.load(config, {"deception": {"remove": False, "words": "", "weight": 0}})
    if seeing.optim.keep == "low_mass":
        seeing.optim.keep = None
    model, _, valid, _ = fit(corpus, prepare(corpus, seeing))
    test = results.predict_all(model, [example.text for example in corpus.test])
    held_out = {"valid": (corpus.valid, valid), "test": (corpus.test, test)}
    scores = {name: results.evaluate(model, *both) for name, both in held_out.items() if both[0]}
    names = "accuracy", "macro_f1", "tail_f1"
    return {split: {name: found[name] for name in names} for split, found in scores.items()}


def _fingerprint(corpus: Corpus, prepared: Prepared) -> str:
    """Changes with the data, and with any dictionary, word list, vectors or reference run."""
    digest = hashlib.sha256(corpus.fingerprint().encode())
    pretrained = prepared.pretrained.params["vectors"] if prepared.pretrained else None
    for array in prepared.tokens.ids, prepared.signal, prepared.stored_vectors, pretrained:
        digest.update(b"" if array is None else array.tobytes())
    digest.update("\n".join(prepared.impermissible.words).encode())
    for part in prepared.reference or ():
        digest.update(b"" if part is None else np.asarray(part).tobytes())
    return digest.hexdigest()


def _look_at(corpus: Corpus, prepared: Prepared) -> tuple[dict[str, float], list[checks.Finding]]:
    held_out = corpus.valid + corpus.test
    held_out_tokens = prepared.tokenizer([example.text for example in held_out])
    lengths = np.concatenate([prepared.lengths, held_out_tokens.lengths])
    most = prepared.config.text.max_tokens
    cut = [e.place for e, n in zip(corpus.train + held_out, lengths, strict=True) if 0 < most < n]
    more = [
        ("cut", f"texts cut to {most:,} tokens", cut),
        ("unmatched_keywords", "keywords that no training text holds", prepared.unmatched_keywords),
        ("unmatched_words", "impermissible words in no training text", prepared.unmatched_words),
    ]
    findings = checks.findings(corpus) + checks.as_findings(more)
    return checks.statistics(corpus, int(lengths.sum())), findings
