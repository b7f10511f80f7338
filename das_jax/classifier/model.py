"""A trained classifier, and the calls that every interface makes on it."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

import numpy as np

from das_jax.classifier import abstention
from das_jax.classifier.abstention import Abstention
from das_jax.classifier.calibration import scaled_sum
from das_jax.classifier.gate import FIRST, Gate, Gated
from das_jax.classifier.labels import Labels
from das_jax.classifier.output import Answers, Rule, SeveralLabels, SingleLabel
from das_jax.classifier.term import NO_LABEL, Contrast, Gradients, Term
from das_jax.data import label_cells
from das_jax.data.columns import Columns
from das_jax.data.examples import Example, Text, characters
from das_jax.support import parallel
from das_jax.text.batches import LENGTHS
from das_jax.text.preprocessing import Preprocessor, Tokenized
from das_jax.text.tokens import Tokens

if TYPE_CHECKING:
    from das_jax.classifier.network.term import NetworkTerm
    from das_jax.classifier.ngrams.term import NgramTerm

Texts = Sequence[Text] | Tokenized
Result = TypeVar("Result")

_COMPILED_TOKENS = 16_384
_SEGMENTERS = 4  # Processes. More would wait for the one that reads, scores and writes.


class Explained(NamedTuple):
    """Answers, with the evidence and the attention of each token."""

    answers: Answers
    tokens: Tokens
    label: np.ndarray  # [texts]
    against: np.ndarray  # [texts]: a label, or the rule's `rival`.
    score: np.ndarray  # [texts] = bias + the sum of the text's evidence.
    bias: np.ndarray  # [texts]
    summary: np.ndarray  # [texts, D], of length 1.
    attention: np.ndarray  # [tokens]; with no network, each one's share of the evidence.
    evidence: np.ndarray  # [tokens]


class Cases(NamedTuple):
    """Training texts, kept only when the user asks."""

    texts: list[str]
    labels: np.ndarray  # As `Labels.numbers_of` gives them.
    summaries: np.ndarray


class Matrix(NamedTuple):
    """The indicator matrix that the estimator was fitted on, and answers in."""

    columns: list[Any]  # The label of each. One that no row had is not among the model's.
    sparse: bool


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    """Named terms, whose scaled sum an output rule turns into answers."""

    labels: Labels
    preprocessor: Preprocessor
    terms: dict[str, Term]
    scales: dict[str, float]  # Of each term's logits.
    abstention: Abstention = dataclasses.field(default_factory=Abstention)
    rule: Rule = dataclasses.field(default_factory=SingleLabel)
    columns: Columns | None = None
    cases: Cases | None = None
    highlight: str = "evidence"  # The one that pages show first.
    matrix: Matrix | None = None
    recipe: dict[str, Any] | None = None  # The config fields that would train it again.
    gate: Gate | None = None

    @property
    def network(self) -> "NetworkTerm":
        """The attention network, which every model has unless it was trained with `fast`."""
        return cast("NetworkTerm", self.terms["network"])

    @property
    def has_network(self) -> bool:
        """Whether there is an attention network."""
        return "network" in self.terms

    @property
    def highlights(self) -> tuple[str, ...]:
        """Those that pages show and the audit judges. With no network there is no attention."""
        return ("attention", "evidence") if self.has_network else ("evidence",)

    @functools.cached_property
    def _scorers(self) -> Mapping[str, Term | Gated]:
        if not self.gate:
            return self.terms
        return {n: Gated(n, x, self.terms[FIRST], self.gate) for n, x in self.terms.items()}

    @property
    def several(self) -> bool:
        """Whether a text may have several labels."""
        return isinstance(self.rule, SeveralLabels)

    @property
    def exact(self) -> bool:
        """Whether evidence sums to the score; otherwise it is gradient x input."""
        return all(term.exact for term in self.terms.values())

    @property
    def cost(self) -> float:
        """A token's time, as a multiple of the default model's, and at least that."""
        return max(sum(term.cost for term in self.terms.values()), 1)

    def compile(self) -> None:
        """Compiles every batch shape up to `_COMPILED_TOKENS` now, so that no request waits."""
        longest = min(self.preprocessor.max_tokens or _COMPILED_TOKENS, _COMPILED_TOKENS)
        for length in LENGTHS[: np.searchsorted(LENGTHS, longest) + 1]:
            text = Example("字 " * length, mask=self.empty_mask)  # Loads jieba too.
            terms = {name: x for name, x in self.terms.items() if length <= x.longest_shape}
            model = dataclasses.replace(self, terms=terms, gate=None)
            for texts in [text], [text, text]:
                model.predict(texts)
                model.explain(texts)

    @property
    def empty_mask(self) -> tuple[()] | None:
        """The mask of a text with no impermissible passage, if the model needs masks."""
        return () if self.preprocessor.impermissible.needs_masks else None

    def in_a_cell(self, labels: Iterable[Any]) -> str:
        """Joins labels with the training file's separator, or with one that no label holds."""
        return label_cells.joined(labels, self._joiner)

    @functools.cached_property
    def _joiner(self) -> str:
        return label_cells.joiner(
            self.labels.names, self.columns.style.separator if self.columns else ""
        )

    def logits(self, texts: Tokenized) -> dict[str, np.ndarray]:
        """Computes each term's logits [texts, labels], before scaling."""
        return {name: term.logits(texts) for name, term in self._scorers.items()}

    def total(self, by_term: Mapping[str, np.ndarray]) -> np.ndarray:
        """Scales and sums the terms' logits, or their biases, evidence or gradients."""
        return scaled_sum(by_term, self.scales)

    def answer(self, logits: Mapping[str, np.ndarray], texts: Tokenized) -> Answers:
        """Applies the output rule to the sum of the terms' logits, and abstains where it must."""
        answers, limits = self.rule.answer(self.total(logits)), self.abstention
        reason = limits.reasons(
            answers.confidence, self.signs(answers, texts) if limits.lines else None
        )
        # Most made-up words share a few letters with a real one, so n-grams judge only if alone.
        judged = (term.knows(texts) for name, term in self.terms.items() if name != FIRST)
        told: list[Any] = [x for x in judged if x is not None] or [self.terms[FIRST].knows(texts)]
        known = np.any(told, axis=0)
        reason[~known], reason[texts.tokens.lengths == 0] = abstention.UNFAMILIAR, abstention.EMPTY
        return answers._replace(reason=reason, cut=texts.cut)

    def signs(self, answers: Answers, texts: Tokenized) -> np.ndarray:
        """Computes `abstention.signs`, from the cheapest term that measures familiarity."""
        terms = sorted(self.terms.values(), key=lambda term: term.cost)
        label = answers.top
        if self.several:
            label = np.where(answers.best.astype(bool), label, NO_LABEL)
        found = (term.familiarity(texts, label) for term in terms)
        length = texts.tokens.lengths / self.abstention.short
        return abstention.signs(next(filter(None, found)), answers.scores, length)

    def size(self, text: Text) -> int:
        """Measures the memory that a text's answer takes, in characters' worth."""
        return characters(text) + len(self.labels) // 2

    def tokenized(
        self,
        work: Callable[[list[Any], Tokenized], Result],
        items: Iterable[Any],
        text_of: Callable[[Any], Text] = lambda text: text,
    ) -> Iterator[Result]:
        """Gives `work` the items and their tokens, a batch of bounded `size` at a time."""
        waiting: collections.deque[list[Any]] = collections.deque()

        def texts() -> Iterator[list[Text]]:
            for chunk in parallel.runs(items, lambda item: self.size(text_of(item))):
                waiting.append(chunk)
                yield list(map(text_of, chunk))

        found = parallel.in_processes(self.preprocessor, texts(), _SEGMENTERS)
        pairs = ((waiting.popleft(), tokens) for tokens in found)
        return parallel.in_threads(lambda pair: work(*pair), pairs, threads=2)

    def predict(self, texts: Texts) -> Answers:
        """Answers a batch of texts."""
        texts = self.preprocessor(texts)
        return self.answer(self.logits(texts), texts)

    def classify(self, texts: Tokenized) -> Answers:
        """As `predict`, without the work of finding the texts that abstain."""
        return self.rule.answer(self.total(self.logits(texts)))

    def explain(
        self, texts: Texts, label: np.ndarray | int = -1, against: np.ndarray | int = -1
    ) -> Explained:
        """Explains `label` (-1: the answer's `top`) against another (-1: the rule's `rival`)."""
        texts = self.preprocessor(texts)
        label, against = (np.full(len(texts), x, np.int32) for x in (label, against))
        against[against < 0] = self.rule.rival
        # The cheaper terms mostly know the answer, which spares the costliest a second pass.
        if (predicted := label < 0).any():
            cheap = sorted(self.terms, key=lambda name: self.terms[name].cost)[:-1] or self.terms
            logits = {name: texts.cached(self._scorers[name].logits) for name in cheap}
            label[predicted] = self.rule.top(self.total(logits))[predicted]
        splits = {n: x.split(texts, Contrast(label, against)) for n, x in self._scorers.items()}
        answers = self.answer({name: split.logits for name, split in splits.items()}, texts)
        evidence = self.total({name: split.evidence for name, split in splits.items()})
        attention, summary = next((s.attended for s in splits.values() if s.attended), None) or (
            texts.tokens.shares(evidence),
            cast("NgramTerm", self.terms[FIRST]).sketch(texts),
        )
        if len(missed := np.flatnonzero(predicted & (answers.top != label))):
            label[missed], at = answers.top[missed], texts.tokens.indices(missed)
            again = self.explain(texts.take(missed), label[missed], against[missed])
            summary[missed], attention[at], evidence[at] = again[-3:]
        contrast = Contrast(label, against)
        bias = self.total({name: term.bias for name, term in self.terms.items()})
        both = np.broadcast_arrays(answers.scores, bias + self.rule.offsets)
        score, bias = map(contrast.of, both)
        return Explained(
            answers, texts.tokens, *contrast, score, bias, summary, attention, evidence
        )

    def gradients(self, texts: Tokenized, label: np.ndarray) -> Gradients:
        """Computes gradient attributions of each text's score for `label`."""
        contrast = Contrast(label, np.full_like(label, self.rule.rival))
        parts = zip(*(x.gradients(texts, contrast) for x in self._scorers.values()), strict=True)
        return Gradients(*(self.total(dict(zip(self.terms, x, strict=True))) for x in parts))
