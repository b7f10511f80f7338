"""Runs that train side by side, against the same runs in the product's own loop."""

import jax
import numpy as np
import pytest
from conftest import demo_rows
from numpy.testing import assert_allclose

from das_jax import config as configs
from das_jax.classifier.network.term import NetworkTerm
from das_jax.classifier.prepare import prepare
from das_jax.classifier.term import Contrast
from das_jax.data.corpus import make_corpus
from das_jax.data.examples import Example
from experiments import stacked

TINY = {"model.width": 8, "model.hidden": 8, "optim.epochs": 3, "text.max_tokens": 16}
FIRST = {"model.dropout": 0, "optim.learning_rate": 0.02, "model.temperature": 0.1, "seed": 1}
SECOND = {"model.dropout": 0.3, "loss.supervision_weight": 3, "loss.logit_adjustment": 1}


def prepared(step, fields):
    rows = [Example(row["text"], row["label"]) for row in demo_rows()[::step]]
    return prepare(make_corpus("demo", {"train": rows}, 0), configs.load(TINY, fields))


@pytest.mark.experiment
@pytest.mark.parametrize(
    ("shared", "own", "steps"),
    [
        ({"optim.token_dropout": 0}, [FIRST, SECOND], [4, 4]),
        ({"optim.token_dropout": 0}, [SECOND], [4]),
        (
            {"model.encoder": "bilstm", "optim.schedule": "constant", "optim.token_dropout": 0},
            [FIRST | {"model.pooling": "att", "optim.epochs": 2}, SECOND | {"model.pooling": "as"}],
            [8, 4],
        ),
    ],
)
def test_each_member_of_a_stack_ends_as_it_would_alone(shared, own, steps):
    members = [prepared(step, shared | fields) for step, fields in zip(steps, own, strict=True)]
    assert len({stacked.signature(d.config, len(d.labels), len(d.train)) for d in members}) == 1
    stack = stacked.Stack(members)
    together, texts = stack.train(), [data.valid for data in members]
    gold = [data.labels.numbers_of(data.valid_examples) for data in members]
    read = stack.read([term.params for term in together], texts, gold)
    for data, ours, found, label in zip(members, together, read, gold, strict=True):
        alone = NetworkTerm.fit(data)
        jax.tree.map(lambda a, b: assert_allclose(a, b, atol=1e-3), ours.params, alone.params)
        losses = ([epoch["valid_loss"] for epoch in term.history] for term in (ours, alone))
        assert_allclose(*losses, rtol=1e-3)
        logits, evidence, (attention, _) = alone.split(data.valid, Contrast(label, 0 * label - 1))
        for pair in zip(found, (logits, attention, evidence), strict=True):
            assert_allclose(*pair, atol=1e-3)


def test_streams_of_unlike_shapes_lose_no_batch():
    def stream(*lengths):
        return [{"mask": np.full((1, n), number)} for number, n in enumerate(lengths, 1)]

    masks = [b["mask"] for b in stacked._in_step([stream(2, 3, 2), stream(3, 3, 4, 2), ()])]
    assert [mask[:, 0, 0].tolist() for mask in masks] == [
        *([1, 4, 0], [2, 1, 0], [0, 2, 0], [0, 3, 0], [3, 0, 0])
    ]


def test_runs_of_another_network_or_schedule_do_not_share_a_stack():
    changes = {}, {"model.pooling": "labelwise"}, {"optim.epochs": 2}, {"model.width": 8}
    resolved = [configs.resolve(configs.load(fields), 100) for fields in changes]
    assert len({stacked.signature(config, 5, 100) for config in resolved}) == len(changes)
