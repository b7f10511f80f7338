"""Classification as a task for the training loop: its batches, its loss and its validation."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from das_jax.classifier import metrics
from das_jax.classifier.calibration import softmax
from das_jax.classifier.model import Model
from das_jax.classifier.network.passes import Network
from das_jax.classifier.prepare import Prepared
from das_jax.classifier.results import in_chunks
from das_jax.config.encoders import ENCODER_DEFAULTS
from das_jax.data.examples import Example, Examples
from das_jax.data.rows import MaskedText
from das_jax.models import losses
from das_jax.models.network import Classifier
from das_jax.models.objective import objective
from das_jax.support.store import Entry
from das_jax.text.batches import Inputs
from das_jax.text.tokens import Tokens
from das_jax.training.epochs import Epochs, Lookup
from das_jax.training.hosts import ALONE, Hosts
from das_jax.training.loop import Task
from das_jax.training.step import Batch, Loss, Params, Terms


def make_loss(module: Classifier, config: ConfigDict, train_counts: list[int]) -> Loss:
    module = module.clone(precision=config.optim.precision)
    # Logit adjustment: a rare label must win by a wider margin in training than in use.
    handicap = config.loss.logit_adjustment * np.log(np.array(train_counts) / sum(train_counts))

    def loss(params: Params, batch: Batch, keys: jax.Array) -> Terms:
        network = module.bind({"params": module.narrowed(params)})
        output = network(batch["pieces"], batch["mask"], keys, batch.get("marked"))
        classification = losses.CLASSIFICATION[config.loss.classification]
        return objective(
            output, classification(output.logits + handicap, batch["label"]), batch, config
        )

    return loss


def make_task(model: Model, prepared: Prepared, valid: Examples, hosts: Hosts = ALONE) -> Task:
    config = prepared.config
    bounds, by_position = hosts.in_turn(lambda: _positions(model, prepared))
    labels, cost = (
        model.numbers_of(prepared.examples),
        ENCODER_DEFAULTS[config.model.encoder].token_cost,
    )
    epochs = Epochs(bounds, by_position, {"label": labels}, config.optim, config.seed, cost, hosts)
    loss = make_loss(model.module, config, model.train_counts)
    validate = _make_validation(model, prepared, valid, hosts)
    # Updating BERT's table of word pieces takes time, and would show which ones the texts hold.
    shares = {"vectors": 0, "encoder": config.optim.pretrained_share} if prepared.pretrained else {}
    return Task(loss, epochs, validate, epochs.texts, epochs.steps, shares, hosts)


def _positions(model: Model, prepared: Prepared) -> tuple[np.ndarray, dict[str, Any]]:
    """What the step reads of the training texts: their bounds, and arrays by position."""
    tokens, word_pieces = prepared.tokens, model.word_pieces
    given = {"signal": prepared.signal, "marked": prepared.segments.marked}
    given["reference"] = prepared.reference.attention if prepared.reference else None
    by_token = {name: values for name, values in given.items() if values is not None}
    if not word_pieces:
        pieces = Lookup(model.vocabulary.encode(tokens.words)[0], tokens.ids)
        return tokens.bounds, by_token | {"pieces": pieces}

    def split(texts: slice, part: Tokens) -> Entry:
        inputs = word_pieces.encode(list(prepared.examples[texts].texts), part)
        own = {name: values[tokens.of(texts)] for name, values in by_token.items()}
        if "reference" in own:  # A token's attention is shared among its pieces.
            counts = inputs.summed_by_token(np.ones(len(inputs.pieces), np.float32), len(part.ids))
            own["reference"] = own["reference"] / np.maximum(counts, 1)
        own = {name: inputs.by_position(values) for name, values in own.items()}
        return own | {"pieces": inputs.pieces, "lengths": np.diff(inputs.bounds)}

    store = prepared.store.under(prepared.fingerprint, word_pieces.definition)
    entry = store.entry("word_pieces", lambda: tokens.in_parts(split))
    return np.append(0, np.cumsum(entry.pop("lengths"))), entry


def _make_validation(
    model: Model, prepared: Prepared, valid: Examples, hosts: Hosts
) -> Callable[[Params], dict[str, float]]:
    """Each host judges its own rows, and all get the scores of the whole."""
    scorable = valid[model.numbers_of(valid) >= 0]
    shares = [scorable[host :: hosts.count] for host in range(hosts.count)]
    truth = np.concatenate([model.numbers_of(share) for share in shares]).tolist()
    marking = model.impermissible.covers(scorable)
    over_heads = losses.OVER_HEADS[prepared.config.deception.heads]

    def encode(part: list[Example]) -> tuple[Inputs, np.ndarray]:
        texts = [MaskedText.of(e.text) if marking else e.text for e in part]
        return model.encode(texts).inputs, model.numbers_of(part)

    encoded = list(in_chunks(encode, shares[hosts.index], lambda example: len(example.text)))

    def judge(network: Network, inputs: Inputs, gold: np.ndarray) -> dict[str, Any]:
        sums = {}
        if inputs.marked is None:
            logits = network.logits(inputs)
        else:
            logits, _, mass, norms = network.inspect(inputs)
            sums["mass"], sums["norms"] = float(over_heads(mass, -1).sum()), norms.sum(0).tolist()
            sums["tokens"] = np.bincount(inputs.marked, minlength=2).tolist()
        surprise = -np.log(softmax(logits)[np.arange(len(gold)), gold] + 1e-300).sum()
        return sums | {"loss": float(surprise), "chosen": logits.argmax(1).tolist()}

    def validate(params: Params) -> dict[str, float]:
        if not scorable:
            return {}
        network = dataclasses.replace(model, params=params).network
        own = [judge(network, *part) for part in encoded]
        parts = [part for of_host in hosts.gather(own) for part in of_host]

        def total(name: str) -> Any:
            return np.sum([part[name] for part in parts], axis=0)

        chosen = [number for part in parts for number in part["chosen"]]
        scores = metrics.classification_scores(truth, chosen, {})
        found = {"loss": total("loss") / len(truth)}
        found |= {name: scores[name] for name in ("accuracy", "macro_f1")}
        if marking:
            norms = total("norms") / np.maximum(total("tokens"), 1)
            found["attention_mass"] = total("mass") / len(truth)
            found |= {"permissible_norm": norms[0], "impermissible_norm": norms[1]}
        if prepared.reference:
            found["reference_accuracy"] = prepared.reference.accuracy
        return {name: float(value) for name, value in found.items()}

    return validate
