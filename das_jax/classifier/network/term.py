"""The attention network as a term of the score."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import jax
import numpy as np
from ml_collections import ConfigDict, FrozenConfigDict

from das_jax.classifier.network import passes
from das_jax.classifier.term import Contrast, Familiarity, Gradients, Split, Term
from das_jax.config.encoders import ENCODER_DEFAULTS
from das_jax.models.network import Network
from das_jax.text import batches
from das_jax.text.batches import Inputs
from das_jax.text.preprocessing import Tokenized
from das_jax.text.vocabulary import Vocabulary
from das_jax.text.word_pieces import WordPieces

if TYPE_CHECKING:
    from das_jax.classifier.prepare import Prepared

# A length bucket must save this much padding: a share of all tokens, and so many for each text.
_SAVED_SHARE, _SAVED_A_TEXT = 0.02, 4


@dataclasses.dataclass(eq=False)
class NetworkTerm(Term):
    """A `Network` with its parameters, and the vocabulary that it reads tokens through."""

    distributed = attends = True

    config: FrozenConfigDict  # The `model` section.
    labels: int
    vocabulary: Vocabulary
    word_pieces: WordPieces | None = None  # With these, `vocabulary` only says what is known.
    params: Any = dataclasses.field(default_factory=dict)
    history: Sequence[dict[str, float]] = ()  # Scores by epoch, if it was just trained.
    # The length buckets that suit its texts: each one more is a program to compile.
    lengths: Sequence[int] = ()

    def __post_init__(self) -> None:
        self.module = Network(self.config, len(self.word_pieces or self.vocabulary), self.labels)
        self.bias = self.params.get("head", {}).get("bias", np.zeros(self.labels))
        self.cost = ENCODER_DEFAULTS[self.config.encoder].token_cost
        self.exact = self.config.head == "linear" and not self.module.restricted

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        # scikit-learn copies estimators between processes; device arrays need not go along.
        return NetworkTerm, tuple(getattr(self, field.name) for field in dataclasses.fields(self))

    @classmethod
    def enabled(cls, config: ConfigDict) -> bool:
        """`fast` leaves it out."""
        return not config.fast

    @classmethod
    def untrained(cls, data: "Prepared") -> Self:
        """Makes the term for this data, with no parameters yet."""
        word_pieces = data.pretrained.word_pieces if data.pretrained else None
        config, tokens = FrozenConfigDict(data.config.model), data.train.tokens
        worth = _SAVED_SHARE * len(tokens.ids) + _SAVED_A_TEXT * len(tokens)
        lengths = [] if word_pieces else batches.choose_lengths(tokens.lengths, worth).tolist()
        return cls(config, len(data.labels), data.vocabulary, word_pieces, lengths=lengths)

    @classmethod
    def fit(cls, data: "Prepared") -> Self:
        """Trains the network on all hosts, with checkpoints if the data has a folder."""
        from das_jax.classifier.network.task import train

        term = cls.untrained(data)
        params, history = train(term, data)
        return dataclasses.replace(term, params=params, history=history)

    def prior_scale(self, rows: int) -> float:
        """On few rows the network is much the weaker term."""
        return 0.8 * rows / (rows + 3000)

    def inputs(self, texts: Tokenized) -> Inputs:
        """Gives the ids that the network reads, and which of them are impermissible."""
        if self.word_pieces:
            inputs = texts.cached(self.word_pieces.inputs)
        else:
            ids = texts.cached(self.vocabulary.of_words)[0].take(texts.tokens.ids, axis=0)
            inputs = Inputs(ids, texts.tokens.bounds)
        marked = None if texts.marked is None else inputs.by_position(texts.marked)
        return inputs._replace(marked=marked)

    def knows(self, texts: Tokenized) -> np.ndarray:
        """Whether each text has a word of the vocabulary."""
        return self._known_words(texts) > 0

    def familiarity(self, texts: Tokenized, label: np.ndarray) -> Familiarity:
        """Gives the share of the tokens that are in the vocabulary, whatever the label."""
        known = self._known_words(texts) / np.maximum(texts.tokens.lengths, 1)
        return Familiarity(known, np.ones(len(texts)))

    def logits(self, texts: Tokenized) -> np.ndarray:
        """Computes logits [texts, labels]."""
        return self._run(passes.logits, texts)[0]

    def split(self, texts: Tokenized, contrast: Contrast) -> Split:
        """Splits the logits exactly under a linear head, and else by gradient x input."""
        logits, summary, evidence, attention = self._run(passes.split, texts, *contrast)
        summary /= np.linalg.norm(summary, axis=1, keepdims=True) + 1e-9
        return Split(logits, evidence, (attention, summary))

    def gradients(self, texts: Tokenized, contrast: Contrast) -> Gradients:
        """Differentiates by the word vectors, and integrates from zero vectors."""
        return Gradients(*self._run(passes.integrate, texts, *contrast))

    def inspect(self, texts: Tokenized, label: np.ndarray | int = -1) -> passes.Inspected:
        """Measures the use of impermissible tokens, for `label` or the network's own choice."""
        labels = np.full(len(texts), label, np.int32)
        return passes.Inspected(*self._run(passes.inspect, texts, labels))

    def store(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Gives the architecture, and the parameters and the hashed vocabulary."""
        return {
            "config": self.config.to_dict(),
            "labels": self.labels,
            "lengths": self.lengths,
            "subwords": self.vocabulary.subwords,
            "word_pieces": self.word_pieces and self.word_pieces.definition,
        }, {"params": self.params, "vocabulary": np.array(self.vocabulary.hashes, np.uint64)}

    @classmethod
    def restore(cls, settings: dict[str, Any], arrays: dict[str, Any]) -> Self:
        """Rebuilds the term from what `store` gave."""
        config = FrozenConfigDict(settings["config"])
        vocabulary = Vocabulary(arrays["vocabulary"].tolist(), settings["subwords"])
        word_pieces = settings["word_pieces"] and WordPieces(settings["word_pieces"])
        given = config, settings["labels"], vocabulary, word_pieces, arrays["params"]
        return cls(*given, lengths=settings["lengths"])

    @functools.cached_property
    def _on_device(self) -> Any:
        return jax.device_put(self.params)

    def _known_words(self, texts: Tokenized) -> np.ndarray:
        return texts.tokens.counted(texts.cached(self.vocabulary.of_words)[1][texts.tokens.ids])

    def _run(self, function: passes.Pass, texts: Tokenized, *by_text: Any) -> list[np.ndarray]:
        inputs, edges = self.inputs(texts), batches.with_longer(self.lengths)
        given = self.module, self._on_device, inputs, edges
        rows, positions = passes.run(function, *given, *by_text)
        return [*rows, *(inputs.summed_by_token(x, len(texts.tokens.ids)) for x in positions)]
