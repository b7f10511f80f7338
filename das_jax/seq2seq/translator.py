"""A trained sequence model: decoding, and its scores."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import FrozenConfigDict

from das_jax.models import losses
from das_jax.seq2seq import network
from das_jax.seq2seq.network import END, PADDING, START, UNKNOWN, Seq2Seq
from das_jax.seq2seq.pairs import Pair, tokens_of
from das_jax.support import limits
from das_jax.support.errors import UserError
from das_jax.text import batches
from das_jax.training.devices import compiled

SPECIAL = ("<pad>", "<s>", "</s>", "<unk>")
_BATCH_TOKENS = 2048

Arrays = dict[str, Any]


class Translation(NamedTuple):
    """A decoded output, with the attention of each step."""

    words: list[str]
    attention: np.ndarray  # [output steps, source tokens + 2], with the start and end marks.


def read_along(module: Seq2Seq, params: Any, batch: Arrays, keys: Any = None) -> Arrays:
    """Computes loss, accuracy and attention mass [B, T] under teacher forcing; 0 on padding."""
    source, target = batch["source"], batch["target"]
    logits, log_attention = module.bind({"params": params})(source, target, keys)
    real, readable = target != PADDING, (source != PADDING)[:, None]
    marked = (batch["aligned"][..., None] == jnp.arange(source.shape[1])).any(axis=2)
    marked = marked.at[..., 0].set(False)  # 0 stands for no link.
    return {
        "steps": real,
        "loss": losses.cross_entropy(logits, target) * real,
        "right": (logits.argmax(-1) == target) & real,
        "aligned": marked.any(-1),
        "mass": losses.attention_mass(jnp.exp(log_attention)[..., None], marked)[..., 0],
        "penalty": losses.mass_penalty(log_attention[..., None], marked, readable)[..., 0],
    }


def means(totals: Sequence[dict[str, float]]) -> dict[str, float]:
    """Averages `totals` over target steps; attention mass over those with an aligned input."""
    total = {name: sum(part[name] for part in totals) for name in totals[0]}
    found = {"loss": total["loss"] / total["steps"], "accuracy": total["right"] / total["steps"]}
    if total["aligned"]:
        found["attention_mass"] = total["mass"] / total["aligned"]
    return found


def summary(scores: dict[str, Any]) -> str:
    """Words the main figures that `Translator.evaluate` gave."""
    line = f"token accuracy {scores['accuracy']:.1%}, BLEU {100 * scores['bleu']:.1f}"
    if scores["attention_mass"] is not None:
        line += f", attention on aligned inputs {scores['attention_mass']:.1%}"
    return line


def _totals(module: Seq2Seq, params: Any, batch: Arrays) -> Arrays:
    return jax.tree.map(jnp.sum, read_along(module, params, batch))


def _decode(module: Seq2Seq, params: Any, source: jax.Array) -> tuple[jax.Array, jax.Array]:
    return network.decode(module.bind({"params": params}), source, 2 * source.shape[1])


@dataclasses.dataclass(frozen=True, eq=False)
class Translator:
    """A trained sequence model with its two vocabularies."""

    config: FrozenConfigDict  # The `model` section.
    attention: str
    source_words: list[str]  # Without the special ones.
    target_words: list[str]
    params: Any = None

    @property
    def module(self) -> Seq2Seq:
        """The network for these vocabularies."""
        sizes = (len(SPECIAL) + len(words) for words in (self.source_words, self.target_words))
        return Seq2Seq(self.config, self.attention, *sizes)

    def store(self) -> tuple[dict[str, Any], Arrays]:
        """Gives a JSON document with the settings, and the parameters."""
        settings = {x: getattr(self, x) for x in ("attention", "source_words", "target_words")}
        return {"translator": settings | {"config": self.config.to_dict()}}, self.params

    @classmethod
    def restore(cls, documents: dict[str, Any], params: Arrays) -> "Translator":
        """Rebuilds the model from what `store` gave."""
        settings = documents["translator"]
        return cls(FrozenConfigDict(settings.pop("config")), **settings, params=params)

    def encode(self, pairs: Sequence[Pair]) -> tuple[np.ndarray, Arrays]:
        """Bounds by pair, and arrays by position. A pair is as long as its longer side."""
        source_ids, target_ids = (
            {word: number for number, word in enumerate(words, len(SPECIAL))}
            for words in (self.source_words, self.target_words)
        )
        bounds = np.cumsum([0, *(max(len(p.source) + 2, len(p.target) + 1) for p in pairs)])
        source, target = np.zeros((2, bounds[-1]), np.int32)
        links: dict[int, list[int]] = {}
        for at, pair in zip(bounds.tolist(), pairs, strict=False):
            ids = [START, *(source_ids.get(word, UNKNOWN) for word in pair.source), END]
            source[at : at + len(ids)] = ids
            ids = [*(target_ids.get(word, UNKNOWN) for word in pair.target), END]
            target[at : at + len(ids)] = ids
            for place, step in pair.links:
                links.setdefault(at + step, []).append(place + 1)
        aligned = np.zeros((bounds[-1], max(map(len, links.values()), default=1)), np.int32)
        for position, places in links.items():
            aligned[position, : len(places)] = places
        return bounds, {"source": source, "target": target, "aligned": aligned}

    def totals(self, bounds: np.ndarray, arrays: Arrays) -> list[dict[str, float]]:
        """The sums of `read_along`, batch by batch."""
        params = jax.device_put(self.params)
        parts = [
            compiled(_totals, self.module)(params, batch) for _, batch in _batched(bounds, arrays)
        ]
        return jax.tree.map(float, parts)

    def translate(self, texts: Sequence[str]) -> list[Translation]:
        """Each text has its tokens between spaces. An output stops at twice its input's length."""
        sources, names = list(map(tokens_of, texts)), [*SPECIAL, *self.target_words]
        if max(map(len, sources), default=0) > limits.SEQUENCE_TOKENS:
            raise UserError(f"A text has over {limits.SEQUENCE_TOKENS} tokens. Split it up.")
        found, params = {}, jax.device_put(self.params)
        for slot, batch in _batched(*self.encode([Pair(source, (), ()) for source in sources])):
            outputs, attention = jax.device_get(
                compiled(_decode, self.module)(params, batch["source"])
            )
            for row, ids, weights in zip(slot.texts, outputs, attention, strict=False):
                length = len(sources[row]) + 2
                ids = ids[ids != PADDING][: 2 * length]
                words = [names[number] for number in ids if number != END]
                found[row] = Translation(words, weights[: len(ids), :length])
        return [found[row] for row in range(len(sources))]

    def evaluate(self, pairs: Sequence[Pair]) -> dict[str, Any]:
        """Accuracy and BLEU are of free decoding, in which an error can lead to more."""
        from sacrebleu.metrics import BLEU

        outputs = [found.words for found in self.translate([" ".join(p.source) for p in pairs])]
        right = sum(
            ours == theirs
            for output, pair in zip(outputs, pairs, strict=True)
            for ours, theirs in zip([*output, None], [*pair.target, None], strict=False)
        )
        bleu = BLEU(tokenize="none", force=True).corpus_score(
            list(map(" ".join, outputs)), [[" ".join(pair.target) for pair in pairs]]
        )
        measured = means(self.totals(*self.encode(pairs)))
        return {
            "accuracy": right / sum(len(pair.target) + 1 for pair in pairs),
            "bleu": bleu.score / 100,
            "attention_mass": measured.get("attention_mass"),
            "loss": measured["loss"],
            "rows": len(pairs),
        }


def _batched(bounds: np.ndarray, arrays: Arrays) -> Iterator[tuple[batches.Slot, Arrays]]:
    lengths, padded = np.diff(bounds), jax.tree.map(batches.padded, arrays)
    for slot in batches.plan(lengths, np.arange(len(lengths)), batches.LENGTHS, 64, _BATCH_TOKENS):
        at, _ = batches.positions(bounds, slot)
        yield slot, {name: values[at] for name, values in padded.items()}
