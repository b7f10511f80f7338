"""Whether a model tries the pretrained term, and whether it keeps it."""

import dataclasses
import timeit
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from das_jax import config as configs
from das_jax import pretrained
from das_jax.classifier.calibration import scaled_sum
from das_jax.classifier.held_out import Calibrated
from das_jax.classifier.model import Model
from das_jax.classifier.prepare import Prepared
from das_jax.classifier.pretrained import unlabelled
from das_jax.config import encoders
from das_jax.data.corpus import Corpus
from das_jax.data.examples import Example
from das_jax.pretrained import hub
from das_jax.pretrained.sentences import SentenceEncoder
from das_jax.support import parallel
from das_jax.text.preprocessing import Tokenized
from das_jax.text.tokens import Tokens, ragged_runs

NAME = "pretrained"  # In `TERMS`.
_ENABLED = "pretrained.enabled"

# The term is tried up to this many rows, or rows a label, unless they have too many tokens.
_FEW_ROWS, _FEW_A_LABEL = 5000, 50
# The multilingual encoder adds little to long texts, so it gets less time.
_MOST_TOKENS = {encoders.SENTENCES_ENGLISH: 1_200_000, encoders.SENTENCES_MULTILINGUAL: 300_000}
_LEAST_ROWS = 20  # Fewer held-out rows show nothing.
# A clear gain lowers the held-out loss by this share and by this many standard errors, and does
# not lower the accuracy by as many.
_LEAST_GAIN, _STANDARD_ERRORS = 0.03, 1.28
_TOKENS_A_STEP, _TIMED_TOKENS = 16_000, 1000
_ENGLISH = {"the", "of", "and", "to", "is", "my", "for", "with", "what", "how", "you", "that", "it"}


class Choice(NamedTuple):
    """What became of the pretrained term. The scores are of held-out rows."""

    outcome: str  # kept, forced, dropped (no clear gain), unavailable or too_long.
    encoder: str
    revision: str = ""
    unknown_share: float | None = None  # Of the training texts' word pieces.
    unlabelled_rows: int = 0  # That it self-trained on.
    rows: int = 0
    accuracy: float | None = None
    accuracy_without: float | None = None
    loss: float | None = None
    loss_without: float | None = None
    slowdown: float | None = None  # Of prediction, on this machine.

    @property
    def is_used(self) -> bool:
        """Whether the model has the term."""
        return self.outcome in ("kept", "forced")

    @property
    def note(self) -> str:
        """Says what was chosen, what it gained and what it costs."""
        if self.outcome == "unavailable":
            return (
                f"Pretrained term: left out, as {self.encoder} could not be downloaded. With so "
                "few rows it often adds several points. Train again online, or give its folder "
                "as --config.pretrained.encoder."
            )
        if self.outcome == "too_long":
            return (
                "Pretrained term: not tried, as the texts have over "
                f"{_MOST_TOKENS[self.encoder]:,} tokens. To try it, add "
                f"--config.pretrained.encoder={self.encoder}."
            )
        verdicts = {"kept": "kept", "forced": "added, as you asked"}
        verdict = verdicts.get(self.outcome, "left out, as it showed no clear gain")
        parts = [f"Pretrained term ({self.encoder}): {verdict}."]
        if self.rows:
            parts.append(
                f"On {self.rows:,} held-out rows, accuracy is {self.accuracy:.1%} with it and "
                f"{self.accuracy_without:.1%} without, and log loss {self.loss:.2f} and "
                f"{self.loss_without:.2f}."
            )
        if self.unlabelled_rows:
            parts.append(f"It also learned from {self.unlabelled_rows:,} rows without a label.")
        parts.append(f"It does not know {self.unknown_share:.1%} of the word pieces.")
        if self.slowdown:
            parts.append(
                f"Prediction takes about {self.slowdown:.0f} times as long; "
                f"--config.{_ENABLED}=false leaves it out."
            )
        return " ".join(parts)


def with_encoder(corpus: Corpus, data: Prepared) -> tuple[Prepared, Choice | None]:
    """Loads the encoder if the term is to be trained, and settles `pretrained.enabled`."""
    options, tokens = data.config.pretrained, data.train.tokens
    is_asked = bool(options.enabled or options.encoder)
    without = dataclasses.replace(data, config=configs.load(data.config, {_ENABLED: False}))
    if data.config.fast or options.enabled is False or not (is_asked or _may_help(corpus, data)):
        return without, None
    name = options.encoder or usual_encoder(tokens)
    if not is_asked and len(tokens.ids) > _MOST_TOKENS[name]:
        return without, Choice("too_long", name)
    layers = options.layers or encoders.SENTENCE_LAYERS.get(name)
    try:
        checkpoint = hub.Checkpoint(name)
        encoder = pretrained.load_sentence_encoder(checkpoint, layers, options.prompt).remembering()
    except hub.Unreachable:
        if is_asked:
            raise
        return without, Choice("unavailable", name)
    share = _encode(encoder, data.train)
    more = unlabelled.vectors(corpus, data, encoder)
    outcome, count = "forced" if options.enabled else "kept", 0 if more is None else len(more)
    choice = Choice(outcome, name, checkpoint.revision, share, count)
    config = configs.load(data.config, {_ENABLED: True})
    return dataclasses.replace(data, config=config, encoder=encoder, unlabelled=more), choice


def judged(choice: Choice, with_term: Calibrated, without: Calibrated) -> Choice:
    """Compares two calibrations on the same rows, and drops a term with no clear gain."""
    (losses, right), (others, others_right) = (_by_row(x) for x in (with_term, without))
    gains, is_clear = others - losses, False
    if len(gains) > 1:
        scores = (float(x.mean()) for x in (right, others_right, losses, others))
        choice = Choice(*choice[:5], len(gains), *scores)
        is_clear = gains.mean() > _LEAST_GAIN * others.mean() and _is_above_zero(gains)
        is_clear &= not _is_above_zero(others_right.astype(float) - right)
    return choice if is_clear or choice.outcome == "forced" else choice._replace(outcome="dropped")


def without_term(model: Model) -> Model:
    """Gives the model with its other terms."""
    return dataclasses.replace(model, terms={n: x for n, x in model.terms.items() if n != NAME})


def slowdown(model: Model, texts: Tokenized) -> float:
    """Measures how many times as long prediction takes with the term, on these texts."""
    plain = without_term(model)

    def seconds_a_token(work: Callable[[Tokenized], object], tokens: int) -> float:
        count = np.ceil(tokens * len(texts) / max(len(texts.tokens.ids), 1))
        rows = np.arange(int(count)) % len(texts)
        # The first run may compile, and a fresh copy of the texts has nothing cached.
        seconds = min(timeit.repeat(lambda: work(texts.take(rows)), repeat=2, number=1))
        return seconds / max(int(texts.tokens.lengths[rows].sum()), 1)

    def all_else(some: Tokenized) -> object:
        """From the strings, as tokenising is much of a prediction's time."""
        return plain.predict([Example(text, mask=model.empty_mask) for text in some.texts])

    term = seconds_a_token(model.terms[NAME].logits, _TIMED_TOKENS)
    term *= 1 - model.gate.share if model.gate else 1
    # Much more text, as the other terms pad a small batch.
    return 1 + term / seconds_a_token(all_else, 40 * _TIMED_TOKENS)


def _encode(encoder: SentenceEncoder, texts: Tokenized) -> float:
    """Fills the encoder's memory, and gives the share of the word pieces that it does not know.

    This is the long part of training, so it runs here, where it shows progress and can be stopped.
    """
    unknown = pieces = 0
    runs = list(ragged_runs(texts.tokens.bounds, _TOKENS_A_STEP))
    for rows in parallel.shown(runs, "Encoding", "batches"):
        inputs = encoder.word_pieces.inputs(texts.take(np.arange(rows.start, rows.stop)))
        encoder.vectors(inputs)
        unknown += int(np.isin(inputs.pieces, encoder.word_pieces.unknown).sum())
        pieces += len(inputs.pieces)
    return unknown / max(pieces, 1)


def _may_help(corpus: Corpus, data: Prepared) -> bool:
    """Few rows, and the default kind of model. The demo and the papers' recipes stay as set."""
    config, rows = data.config, len(corpus.train)
    is_recipe = not config.ngrams.enabled or config.model.encoder == "bert"
    if corpus.generated or is_recipe or config.deception.weight or config.deception.reference:
        return False
    held_out = len(corpus.valid) + (0 if corpus.folds is None else rows)
    return held_out >= _LEAST_ROWS and rows <= max(_FEW_ROWS, _FEW_A_LABEL * len(data.labels))


def usual_encoder(tokens: Tokens) -> str:
    """Chooses by language. English is told by its commonest words, as others use ASCII too."""
    counts = np.bincount(tokens.ids, minlength=len(tokens.words))
    foreign = [not word.isascii() and word.isalpha() for word in tokens.words]
    common = [word in _ENGLISH for word in tokens.words]
    is_english = counts @ common > 0.04 * counts.sum() and counts @ foreign < 0.1 * counts.sum()
    return encoders.SENTENCES_ENGLISH if is_english else encoders.SENTENCES_MULTILINGUAL


def _is_above_zero(values: np.ndarray) -> bool:
    return values.mean() > _STANDARD_ERRORS * values.std(ddof=1) / np.sqrt(len(values))


def _by_row(calibrated: Calibrated) -> Sequence[np.ndarray]:
    """The loss of each row whose label was trained, and whether its answer is right."""
    rule, known = calibrated.rule, calibrated.rule.is_known(calibrated.gold)
    logits, gold = scaled_sum(calibrated.logits, calibrated.scales)[known], calibrated.gold[known]
    losses = [rule.log_loss(logits[[row]], gold[[row]])[0] for row in range(len(gold))]
    return np.array(losses), rule.correct(rule.choose(logits), gold)
