"""A trained model, and the calls that every interface makes on it."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from ml_collections import FrozenConfigDict

from das_jax.classifier.calibration import Calibration, combined, softmax
from das_jax.classifier.network.passes import Network, Question
from das_jax.classifier.ngrams.term import NgramTerm
from das_jax.data.columns import Columns
from das_jax.data.examples import Example, Examples, Label, label_key
from das_jax.models.network import Classifier
from das_jax.support.errors import UserError, did_you_mean, listing
from das_jax.text.batches import LENGTHS, Inputs
from das_jax.text.impermissible import Impermissible
from das_jax.text.tokens import Tokenizer, Tokens
from das_jax.text.vocabulary import Vocabulary
from das_jax.text.word_pieces import WordPieces

_COMPILED_TOKENS = 16_384


class Encoded(NamedTuple):
    tokens: Tokens
    inputs: Inputs
    readable: np.ndarray  # [texts]: whether it has a token that the model knows.
    cut: np.ndarray  # [texts]: how many tokens were cut from its end.


class Answers(NamedTuple):
    """One row a text."""

    scores: np.ndarray  # [texts, labels]: calibrated logits less their mean.
    probabilities: np.ndarray  # [texts, labels]
    best: np.ndarray
    confidence: np.ndarray
    abstain: np.ndarray
    cut: np.ndarray


class Explained(NamedTuple):
    answers: Answers
    tokens: Tokens
    label: np.ndarray  # [texts]
    against: np.ndarray  # [texts]; -1 stands for the mean of all labels.
    score: np.ndarray  # [texts] = bias + the sum of the text's evidence.
    bias: np.ndarray  # [texts]
    summary: np.ndarray  # [texts, D], of length 1.
    attention: np.ndarray  # [tokens]
    evidence: np.ndarray  # [tokens]


class Cases(NamedTuple):
    """Training texts, kept only when the user asks."""

    texts: list[str]
    labels: np.ndarray
    summaries: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    config: FrozenConfigDict  # The `model` section.
    labels: list[Label]
    train_counts: list[int]
    tokenizer: Tokenizer
    max_tokens: int
    vocabulary: Vocabulary
    params: Any
    ngrams: NgramTerm | None = None
    calibration: Calibration = dataclasses.field(default_factory=Calibration)
    columns: Columns | None = None
    cases: Cases | None = None
    word_pieces: WordPieces | None = None  # With these, `vocabulary` only says what is known.
    impermissible: Impermissible = dataclasses.field(default_factory=Impermissible)
    highlight: str = "evidence"  # The one that pages show first.

    def __getstate__(self) -> dict[str, Any]:
        # scikit-learn copies estimators between processes; compiled functions cannot go along.
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @property
    def module(self) -> Classifier:
        return Classifier(self.config, len(self.word_pieces or self.vocabulary), len(self.labels))

    @functools.cached_property
    def network(self) -> Network:
        return Network(self.module, self.params)

    @property
    def exact(self) -> bool:
        """Whether evidence sums to the score; otherwise it is gradient x input."""
        return self.config.head == "linear" and not self.module.restricted

    @property
    def label_counts(self) -> dict[Label, int]:
        return dict(zip(self.labels, self.train_counts, strict=True))

    @functools.cached_property
    def _label_numbers(self) -> dict[str, int]:
        loose = {label_key(label): number for number, label in enumerate(self.labels)}
        return loose | {str(label): number for number, label in enumerate(self.labels)}

    def label_number(self, label: object) -> int:
        """The place of a label, however it is spelled; -1 if the model never saw it."""
        exact = self._label_numbers.get(str(label))
        return self._label_numbers.get(label_key(label), -1) if exact is None else exact

    def numbers_of(self, examples: Sequence[Example]) -> np.ndarray:
        return Examples.of(examples).by_label(self.label_number)

    def chosen_label(self, label: object) -> int:
        """As `label_number`, for a label that a user asks about; None gives -1."""
        if label is not None and self.label_number(label) < 0:
            raise UserError(
                f"The model has no label {str(label)!r}"
                f"{did_you_mean(str(label), map(str, self.labels))}. "
                f"Choose from {listing(self.labels)}."
            )
        return -1 if label is None else self.label_number(label)

    def compile(self) -> None:
        """Compiles every batch shape up to `_COMPILED_TOKENS` now, so that no request waits."""
        longest = min(self.max_tokens or _COMPILED_TOKENS, _COMPILED_TOKENS)
        for length in LENGTHS[: np.searchsorted(LENGTHS, longest) + 1]:
            text = "字 " * length  # Chinese, so that jieba loads its dictionary too.
            for texts in [text], [text, text]:
                self.predict(texts)
                self.explain(texts)

    def encode(self, texts: Sequence[str]) -> Encoded:
        texts = self.impermissible.visible(texts, self.tokenizer)
        whole = self.tokenizer(texts)
        tokens = whole.cut(self.max_tokens)
        piece_ids, known = self.vocabulary.encode(tokens.words)
        readable = np.diff(np.append(0, np.cumsum(known[tokens.ids]))[tokens.bounds]) > 0
        if self.word_pieces:
            inputs = self.word_pieces.encode(texts, tokens)
        else:
            inputs = Inputs(piece_ids.take(tokens.ids, axis=0), tokens.bounds)
        if self.impermissible.applies(texts):
            passages = self.impermissible.passages(texts, whole, self.tokenizer)
            inputs = inputs._replace(marked=inputs.by_position(passages.marks(tokens)))
        return Encoded(tokens, inputs, readable, whole.lengths - tokens.lengths)

    def logit_parts(self, encoded: Encoded, network: np.ndarray | None = None) -> np.ndarray:
        """[parts, texts, labels]: the network's logits, then the n-gram term's if there is one."""
        parts = [self.network.logits(encoded.inputs) if network is None else network]
        if term := self.ngrams:
            parts.append(term.logits(term.index.features(encoded.tokens)))
        return np.stack(parts)

    def answers(self, parts: np.ndarray, encoded: Encoded) -> Answers:
        scores = combined(parts, self.calibration.scales)
        probabilities = softmax(scores)
        confidence, line = probabilities.max(axis=1), self.calibration.threshold
        abstain = ~encoded.readable | (True if line is None else confidence < line)
        return Answers(scores, probabilities, scores.argmax(1), confidence, abstain, encoded.cut)

    def predict(self, texts: Sequence[str]) -> Answers:
        encoded = self.encode(texts)
        return self.answers(self.logit_parts(encoded), encoded)

    def explain(
        self, texts: Sequence[str], label: np.ndarray | int = -1, against: np.ndarray | int = -1
    ) -> Explained:
        """Explains `label` (-1: the predicted one) against another (-1: the mean of all)."""
        encoded, scales, term = self.encode(texts), self.calibration.scales, self.ngrams
        tokens, count = encoded.tokens, len(texts)
        label, against = (np.broadcast_to(x, count).astype(np.int32) for x in (label, against))
        bias = scales[0] * self.params["head"].get("bias", np.zeros(len(self.labels)))
        parts, offset = [], np.zeros((count, len(self.labels)), np.float32)
        if term:
            features = term.index.features(tokens)
            parts = [term.logits(features)]
            offset, bias = np.float32(scales[1]) * parts[0], bias + scales[1] * term.bias
        question = Question(np.full(count, scales[0], np.float32), offset, label, against)
        traced = self.network.trace(encoded.inputs, question)
        attention, evidence = (
            encoded.inputs.summed_by_token(values, len(tokens.ids))
            for values in (traced.attention, traced.evidence)
        )
        label, evidence = traced.label, scales[0] * evidence.astype(np.float64)
        if term:
            evidence += scales[1] * term.evidence(tokens, features, label, against)
        answers = self.answers(np.stack([traced.logits, *parts]), encoded)
        rows, contrasted = np.arange(count), against >= 0
        return Explained(
            answers,
            tokens,
            label,
            against,
            score=answers.scores[rows, label] - answers.scores[rows, against] * contrasted,
            bias=bias[label] - np.where(contrasted, bias[against], bias.mean()),
            summary=traced.summary / (np.linalg.norm(traced.summary, axis=1, keepdims=True) + 1e-9),
            attention=attention,
            evidence=evidence,
        )
