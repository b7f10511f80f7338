"""Trains and runs many small networks as one vectorised program.

One small network leaves an accelerator idle between its kernels, so a stack of them costs little
more than one. Each has its own data, seed and `VARYING` fields. They take their batches in one
order of shapes, and otherwise train as `das_jax.training.loop` would train them.
"""

import collections
import copy
import dataclasses
import functools
import types
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from das_jax import config as configs
from das_jax.classifier import metrics
from das_jax.classifier.network import task
from das_jax.classifier.network.term import NetworkTerm
from das_jax.classifier.prepare import Prepared
from das_jax.models.network import Network
from das_jax.models.objective import objective
from das_jax.support import parallel
from das_jax.text import batches
from das_jax.text.preprocessing import Tokenized
from das_jax.training import loop
from das_jax.training.selection import History, best_epoch
from das_jax.training.step import Batch, Params, State, make_optimiser, row_keys

VARYING = (
    *("model.dropout", "model.temperature", "optim.learning_rate"),
    *("loss.supervision_weight", "loss.logit_adjustment"),
)
_READ_LENGTHS, _READ_ROWS, _READ_TOKENS = 2 * 4 ** np.arange(2, 12), 256, 1 << 15
_TABLE_ROWS = 2048  # Tables of word vectors are padded to a multiple, so stacks share programs.


class Read(NamedTuple):
    """A network's logits, and what it shows for each text's given label."""

    logits: np.ndarray  # [texts, labels]
    attention: np.ndarray  # [tokens]
    evidence: np.ndarray  # [tokens]; 0 unless the head is linear.


class Form(NamedTuple):
    """A network that no config names. Its `config` also has the `switches`, and `log_prior`."""

    network: type[Network] = Network
    switches: Mapping[str, float] = {}


def signature(config: ConfigDict, labels: int, rows: int) -> str:
    """Runs can share a stack if this is equal. `config` is resolved."""
    fields = _as_stacked(config)
    own = {*VARYING, "optim.patience"}
    if config.optim.schedule == "constant":  # Any other spans the run, and the stack has only one.
        own, rows = own | {"optim.epochs"}, 0
    if 0 < config.text.max_tokens * config.optim.batch_size <= config.optim.batch_tokens:
        own.add("optim.token_dropout")  # Every batch is full, so it leaves the number of steps.
    sections = "model.", "loss.", "optim.", "text.subwords", "text.max_tokens"
    shared = {k: v for k, v in fields.items() if k.startswith(sections) and k not in own}
    return repr((shared, labels, rows.bit_length()))


class Stack:
    def __init__(self, members: Sequence[Prepared], forms: Sequence[Form] = (Form(),)) -> None:
        self.members, self.terms = members, list(map(NetworkTerm.untrained, members))
        own = [_as_stacked(data.config) for data in members]
        self._config, self._labels = configs.load(own[0]), len(members[0].labels)
        self._form = forms[0]
        most = max(term.module.vocabulary_size for term in self.terms)
        self._table_rows = most + -most % _TABLE_ROWS
        values = {name: [each[name] for each in own] for name in (*VARYING, "seed")}
        values |= {name: [x.switches[name] for x in forms] for name in self._form.switches}
        values["log_prior"] = [np.log(d.labels.counts / np.sum(d.labels.counts)) for d in members]
        arrays = {name: np.array(each, np.float32) for name, each in values.items()}
        self._values = jax.device_put(arrays | {"seed": np.array(values["seed"], np.int32)})
        self._forward = jax.jit(jax.vmap(jax.default_matmul_precision("highest")(self._read_batch)))

    def train(self) -> list[NetworkTerm]:
        """Each member's network, as of the epoch that it keeps."""
        members, programs = self.members, dict[Any, Any]()
        tasks = list(map(task.make_task, self.terms, members))
        optim = configs.load(self._config, {"optim.learning_rate": 1}).optim
        optimiser = make_optimiser(optim, max(t.steps_per_epoch for t in tasks) * optim.epochs, {})
        vectorised = jax.vmap if len(members) > 1 else _on_the_only_member
        step = jax.jit(vectorised(functools.partial(self._step, optimiser)), donate_argnums=0)
        template = copy.copy(self.terms[0])
        template.module = self._traced({k: x[0] for k, x in jax.device_get(self._values).items()})[
            0
        ]
        own = (dataclasses.replace(data, programs=programs) for data in members)
        kept = self._stacked(task.initial_params(template, data) for data in own)
        start = np.zeros(len(members), np.int32), kept, jax.jit(jax.vmap(optimiser.init))(kept)
        state, choose = jax.device_put(State(*start)), jax.jit(jax.vmap(_where))
        gold = [data.labels.numbers_of(data.valid_examples) for data in members]
        valid = self._planned([data.valid for data in members], gold)
        histories: list[History] = [[] for _ in members]
        going, epoch = list(range(len(members))), 0

        def ahead(epoch: int) -> Future[list[Batch]]:
            streams = [t.batches(epoch) if n in going else () for n, t in enumerate(tasks)]
            return parallel.in_background(lambda: _in_step(streams))

        coming = ahead(1)
        while going:
            epoch += 1
            ready, coming = coming.result(), ahead(epoch + 1)
            for batch in ready:
                state = step(state, batch, self._values)
            found, better = self._read(state.params, *valid), np.zeros(len(members), bool)
            for n in going:
                histories[n].append({"epoch": epoch} | _scores(members[n], found[n], gold[n]))
                better[n] = best_epoch(histories[n], optim.keep) == epoch
            kept = choose(better, state.params, kept)
            going = [n for n in going if not loop.finished(histories[n], members[n].config.optim)]
        kept, trained = jax.device_get(kept), []
        for n, term in enumerate(self.terms):
            params = jax.tree.map(lambda x, n=n: x[n], kept)
            params["vectors"] = params["vectors"][: term.module.vocabulary_size]
            trained.append(dataclasses.replace(term, params=params, history=histories[n]))
        return trained

    def read(
        self, params: Iterable[Params], texts: Sequence[Tokenized], labels: Sequence[np.ndarray]
    ) -> list[Read]:
        """Runs each member on its own texts."""
        return self._read(jax.device_put(self._stacked(params)), *self._planned(texts, labels))

    def _stacked(self, every: Iterable[Params]) -> Params:
        def padded(table: np.ndarray) -> np.ndarray:
            return np.pad(table, [(0, self._table_rows - len(table)), (0, 0)])

        alike = [params | {"vectors": padded(params["vectors"])} for params in every]
        return jax.tree.map(lambda *leaves: np.stack(leaves), *alike)

    def _traced(self, values: dict[str, Any]) -> tuple[Network, Any]:
        """One member's network and config, whose varying fields are traced values."""
        sections = {name: self._config[name].to_dict() for name in ("model", "loss", "deception")}
        for section, _, leaf in (name.partition(".") for name in VARYING):
            sections.get(section, {})[leaf] = values[f"{section}.{leaf}"]
        sections["model"] |= {name: values[name] for name in (*self._form.switches, "log_prior")}
        config: Any = types.SimpleNamespace(
            **{name: types.SimpleNamespace(**fields) for name, fields in sections.items()}
        )
        return self._form.network(config.model, self._table_rows, self._labels), config

    def _step(self, optimiser: Any, state: State, batch: Batch, values: dict[str, Any]) -> State:
        (module, config), optim = self._traced(values), self._config.optim
        module = module.clone(precision=optim.precision)
        keys = row_keys(jnp.full_like(batch["row"], values["seed"]), state.step, batch["row"])

        def loss(params: Params) -> jax.Array:
            network = module.bind({"params": module.narrowed(params)})
            output = network(batch["pieces"], batch["mask"], keys)
            given = output.logits, batch["label"], values["log_prior"], config.loss
            terms = objective(output, self.members[0].rule.training_loss(*given), batch, config)
            weights = batch["weight"] * batch.get("sample_weight", 1)
            return (sum(terms.values()) * weights).sum() / optim.batch_size

        updates, moments = optimiser.update(jax.grad(loss)(state.params), state.optimiser)
        rate = values["optim.learning_rate"]
        params = jax.tree.map(lambda old, update: old + rate * update, state.params, updates)
        return _where(batch["weight"].any(), State(state.step + 1, params, moments), state)

    def _planned(self, texts: Sequence[Tokenized], labels: Sequence[np.ndarray]) -> tuple[Any, Any]:
        """Batches as (what the network reads, where its results go), and each member's sizes."""

        def own(term: NetworkTerm, texts: Tokenized, label: np.ndarray) -> Iterator[Batch]:
            inputs = term.inputs(texts)
            pieces, lengths = batches.padded(inputs.pieces), np.diff(inputs.bounds)
            sizes = _READ_LENGTHS, _READ_ROWS, _READ_TOKENS
            for slot in batches.plan(lengths, np.arange(len(lengths)), *sizes):
                at, mask = batches.positions(inputs.bounds, slot)
                rows = np.resize(slot.texts, slot.rows)
                real = np.arange(slot.rows) < len(slot.texts)
                read = {"pieces": pieces[at], "mask": mask, "label": label[rows].clip(0)}
                yield read | {"at": at, "rows": rows, "real": real}

        planned = [
            (jax.device_put([batch[name] for name in ("pieces", "mask", "label")]), batch)
            for batch in _in_step(list(map(own, self.terms, texts, labels)))
        ]
        return planned, [(len(each), len(each.tokens.ids)) for each in texts]

    def _read_batch(self, params: Params, values: Any, pieces: Any, mask: Any, label: Any) -> Any:
        output = self._traced(values)[0].bind({"params": params})(pieces, mask)
        direction = jax.nn.one_hot(label, self._labels) - 1 / self._labels
        evidence = 0.0 * mask if output.kernel is None else output.evidence(direction)
        return output.logits, output.shown(label).weights[..., 0], evidence

    def _read(self, params: Params, planned: Any, sizes: Any) -> list[Read]:
        found = [
            Read(np.zeros((texts, self._labels), np.float32), *np.zeros((2, tokens), np.float32))
            for texts, tokens in sizes
        ]
        results = jax.device_get([self._forward(params, self._values, *x) for x, _ in planned])
        for (_, batch), (logits, attention, evidence) in zip(planned, results, strict=True):
            for n, own in enumerate(found):
                real, mask = batch["real"][n], batch["mask"][n]
                own.logits[batch["rows"][n][real]] = logits[n][real]
                at = batch["at"][n][mask]
                own.attention[at], own.evidence[at] = attention[n][mask], evidence[n][mask]
        return found


def _as_stacked(config: ConfigDict) -> dict[str, Any]:
    """ATT is AS with no supervision, so the two share a stack."""
    as_att = {"model.pooling": "as", "loss.supervision_weight": 0}
    return configs.flatten(config) | (as_att if config.model.pooling == "att" else {})


def _in_step(streams: Iterable[Iterable[Batch]]) -> list[Batch]:
    """Stacks one batch of each stream, all of one shape. A stream that has none left gives zeros.

    A shape's batches keep the places that they have in the stream with the most of them.
    """
    by_shape: list[dict] = []
    for own in map(list, streams):
        by_shape.append(collections.defaultdict(list))
        for number, batch in enumerate(own):
            by_shape[-1][batch["mask"].shape].append((number / len(own), batch))
    placed = []
    for shape in sorted({shape for own in by_shape for shape in own}):
        queues = [own[shape] for own in by_shape]
        for n, (place, like) in enumerate(max(queues, key=len)):
            zeros = {name: np.zeros_like(values) for name, values in like.items()}
            taken = [queue[n][1] if n < len(queue) else zeros for queue in queues]
            placed.append((place, {name: np.stack([x[name] for x in taken]) for name in like}))
    return [batch for _, batch in sorted(placed, key=lambda pair: pair[0])]


def _on_the_only_member(function: Callable[..., Any]) -> Callable[..., Any]:
    """As `jax.vmap` over an axis of one, which on a CPU would make the step a tenth slower."""

    def mapped(*stacks: Any) -> Any:
        result = function(*jax.tree.map(lambda x: x[0], stacks))
        return jax.tree.map(lambda x: x[None], result)

    return mapped


def _where(condition: jax.Array, new: Any, old: Any) -> Any:
    return jax.tree.map(functools.partial(jnp.where, condition), new, old)


def _scores(data: Prepared, found: Read, gold: np.ndarray) -> dict[str, float]:
    logits, gold = found.logits[gold >= 0], gold[gold >= 0]
    scores = metrics.classification_scores(gold.tolist(), data.rule.choose(logits).tolist(), {})
    scores["loss"] = data.rule.log_loss(logits, gold)[0] / len(gold)
    return {f"valid_{name}": scores[name] for name in ("loss", "accuracy", "macro_f1")}
