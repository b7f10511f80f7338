"""Classification as a task for the training loop: its batches, its loss and its validation."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from das_jax import config as configs
from das_jax import losses, metrics
from das_jax.data.examples import Example
from das_jax.fitting.prepare import Prepared
from das_jax.inference.calibration import softmax
from das_jax.inference.model import Model
from das_jax.models.classifier import Classifier
from das_jax.models.encoders import TOKEN_COST
from das_jax.training.epochs import Epochs
from das_jax.training.loop import Task
from das_jax.training.step import Batch, Loss, Params, Terms


def make_loss(module: Classifier, config: ConfigDict, train_counts: list[int]) -> Loss:
    own, deception = config.loss, config.deception
    # Logit adjustment: a rare label must win by a wider margin in training than in use.
    handicap = own.logit_adjustment * np.log(np.array(train_counts) / sum(train_counts))

    def loss(params: Params, batch: Batch, keys: jax.Array) -> Terms:
        mask, label, marked = batch["mask"], batch["label"], batch.get("marked")
        output = module.bind({"params": params})(batch["pieces"], mask, keys, marked)
        classification = losses.CLASSIFICATION[own.classification]
        terms = {"classification": classification(output.logits + handicap, label)}
        if configs.supervised(config):
            terms["supervision"] = own.supervision_weight * losses.attention_supervision(
                output.attention.supervised, batch["signal"], mask, label, own.supervision_reduction
            )
        if deception.weight:
            if deception.penalty == "kl":
                by_head = -losses.divergence(output.shown(label), batch["reference"], mask)
            else:
                by_head = losses.mass_penalty(output.shown(label), batch["marked"], mask)
            terms["deception"] = deception.weight * losses.OVER_HEADS[deception.heads](by_head, -1)
        return terms

    return loss


def make_task(model: Model, prepared: Prepared, valid_examples: Sequence[Example]) -> Task:
    config, texts = prepared.config, [example.text for example in prepared.examples]
    inputs = model.encode_tokens(texts, prepared.tokens).inputs
    by_position = {"pieces": inputs.pieces}
    by_position["signal"] = inputs.by_position(prepared.signal.astype(np.float32))
    if inputs.marked is not None:
        by_position["marked"] = inputs.marked
    if prepared.reference and (attention := prepared.reference.attention) is not None:
        pieces = inputs.summed_by_token(np.ones(len(inputs.pieces), np.float32), len(attention))
        by_position["reference"] = inputs.by_position(attention / np.maximum(pieces, 1))
    epochs = Epochs(
        inputs.bounds,
        by_position,
        {"label": model.numbers_of(prepared.examples)},
        config.optim,
        config.seed,
        TOKEN_COST.get(config.model.encoder, 1),
    )
    loss = make_loss(model.module, config, model.train_counts)
    validate = _make_validation(model, prepared, valid_examples)
    # Updating BERT's table of word pieces takes time, and would show which ones the texts hold.
    shares = {"vectors": 0, "encoder": config.optim.pretrained_share} if prepared.pretrained else {}
    return Task(loss, epochs, validate, epochs.texts, epochs.steps, shares)


def _make_validation(
    model: Model, prepared: Prepared, examples: Sequence[Example]
) -> Callable[[Params], dict[str, float]]:
    scorable = [example for example in examples if model.label_number(example.label) >= 0]
    inputs = model.encode([example.text for example in scorable]).inputs
    truth, reference = model.numbers_of(scorable), prepared.reference

    def validate(params: Params) -> dict[str, float]:
        if not scorable:
            return {}
        network = dataclasses.replace(model, params=params).network
        more: dict[str, Any] = {}
        if inputs.marked is None:
            logits = network.logits(inputs)
        else:
            logits, _, mass, norms = network.inspect(inputs)
            over_heads = losses.OVER_HEADS[prepared.config.deception.heads]
            norms = norms.sum(0) / np.maximum(np.bincount(inputs.marked, minlength=2), 1)
            more = {"attention_mass": over_heads(mass, -1).mean()}
            more |= {"permissible_norm": norms[0], "impermissible_norm": norms[1]}
        if reference:
            more["reference_accuracy"] = reference.accuracy
        scores = metrics.classification_scores(truth.tolist(), logits.argmax(1).tolist(), {})
        loss = -np.log(softmax(logits)[np.arange(len(truth)), truth] + 1e-300).mean()
        found = {"loss": loss, "accuracy": scores["accuracy"], "macro_f1": scores["macro_f1"]}
        return {name: float(value) for name, value in (found | more).items()}

    return validate
