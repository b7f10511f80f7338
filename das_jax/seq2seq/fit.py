"""Sequence to sequence as a task for the training loop."""

import collections
import dataclasses
from collections.abc import Iterable
from pathlib import Path

import jax
import numpy as np
from ml_collections import ConfigDict, FrozenConfigDict

from das_jax.models.layers import cast
from das_jax.seq2seq.pairs import Pairs
from das_jax.seq2seq.translator import Translator, means, read_along
from das_jax.training import loop
from das_jax.training.epochs import Epochs
from das_jax.training.hosts import ALONE, Hosts
from das_jax.training.selection import History
from das_jax.training.step import Batch, Params, Terms

_TOKEN_COST = 8  # A position's time, as a multiple of a token's in the default classifier.


def common_words(sentences: Iterable[tuple[str, ...]], text: ConfigDict) -> list[str]:
    """Lists the words that enough distinct sentences hold, the commonest first."""
    counts = collections.Counter(word for sentence in set(sentences) for word in set(sentence))
    ranked = sorted((-count, word) for word, count in counts.items() if count >= text.min_documents)
    return [word for _, word in ranked[: text.max_vocabulary]]


def fit(
    pairs: Pairs, config: ConfigDict, folder: Path | None = None, hosts: Hosts = ALONE
) -> tuple[Translator, History]:
    """Trains a sequence model under a resolved config. The test split is never read here."""
    model = Translator(
        FrozenConfigDict(config.model),
        config.sequences.attention,
        common_words((pair.source for pair in pairs.train), config.text),
        common_words((pair.target for pair in pairs.train), config.text),
    )
    bounds, arrays = model.encode(pairs.train)
    valid = model.encode(pairs.valid[hosts.index :: hosts.count])
    epochs = Epochs(bounds, arrays, {}, config.optim, config.seed, _TOKEN_COST, hosts)
    mean_steps = np.count_nonzero(arrays["target"]) / len(pairs.train)

    def loss(params: Params, batch: Batch, keys: jax.Array) -> Terms:
        # Not each pair's own length: a word counts the same in a long sentence and a short one.
        steps = read_along(model.module, cast(params, config.optim.precision), batch, keys)
        terms = {"prediction": steps["loss"].sum(1) / mean_steps}
        if config.deception.weight:
            terms["deception"] = config.deception.weight * steps["penalty"].sum(1) / mean_steps
        return terms

    def validate(params: Params) -> dict[str, float]:
        own = dataclasses.replace(model, params=params).totals(*valid)
        return means([part for of_host in hosts.gather(own) for part in of_host])

    nothing = np.ones((2, 1, 1), np.int32)
    start = jax.jit(model.module.init)(jax.random.key(config.seed), *nothing)["params"]
    task = loop.Task(loss, epochs, validate, epochs.texts, epochs.steps, hosts=hosts)
    params, history = loop.train(task, jax.device_get(start), config.optim, config.seed, folder)
    return dataclasses.replace(model, params=params), history
