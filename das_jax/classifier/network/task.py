"""Training the attention network: its first parameters, batches, loss and validation."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from ml_collections import ConfigDict

from das_jax.classifier import label_sets, metrics
from das_jax.classifier.output import Rule
from das_jax.classifier.prepare import Prepared
from das_jax.models import losses
from das_jax.models.network import Network
from das_jax.models.objective import objective
from das_jax.support.store import Entry
from das_jax.text import vectors
from das_jax.text.preprocessing import Tokenized
from das_jax.training import loop
from das_jax.training.epochs import Epochs, Lookup
from das_jax.training.selection import History
from das_jax.training.step import Batch, Loss, Params, Terms

if TYPE_CHECKING:
    from das_jax.classifier.network.term import NetworkTerm


def train(term: "NetworkTerm", data: Prepared) -> tuple[Params, History]:
    """Trains the parameters of an untrained term. Every host calls it."""
    task, start = make_task(term, data), data.hosts.in_turn(lambda: initial_params(term, data))
    return loop.train(task, start, data.config.optim, data.config.seed, data.folder)


def make_loss(
    module: Network, rule: Rule, config: ConfigDict, counts: list[int], rows: int | None = None
) -> Loss:
    """Builds the loss of a batch. `counts` says how many of the training `rows` have each label."""
    module = module.clone(precision=config.optim.precision)
    log_prior: Any = np.log(np.array(counts) / (rows or sum(counts)))

    def loss(params: Params, batch: Batch, keys: jax.Array) -> Terms:
        network = module.bind({"params": module.narrowed(params)})
        output = network(batch["pieces"], batch["mask"], keys, batch.get("marked"))
        classification = rule.training_loss(output.logits, batch["label"], log_prior, config.loss)
        terms = objective(output, classification, batch, config)
        return {name: values * batch.get("sample_weight", 1) for name, values in terms.items()}

    return loss


def make_task(term: "NetworkTerm", data: Prepared) -> loop.Task:
    """Describes the network's training to the loop."""
    config, hosts = data.config, data.hosts
    bounds, by_position = hosts.in_turn(lambda: _positions(term, data))
    by_text: dict[str, Any] = {"label": _padded_sets(data) if data.several else data.gold}
    if "weights" in data.examples.known:
        by_text["sample_weight"] = data.examples.weights
    epochs = Epochs(bounds, by_position, by_text, config.optim, config.seed, term.cost, hosts)
    loss = make_loss(term.module, data.rule, config, data.labels.counts, data.rows)
    # Updating BERT's table of word pieces takes time, and would show which ones the texts hold.
    shares = {"vectors": 0, "encoder": config.optim.pretrained_share} if data.pretrained else {}
    validate = _make_validation(term, data)
    return loop.Task(
        loss, epochs, validate, epochs.texts, epochs.steps, shares, hosts, data.programs
    )


def _padded_sets(data: Prepared) -> Lookup:
    """Each text's label numbers, in the order of the signal's bits and filled up with -1."""
    used, codes = np.unique(data.examples.codes, return_inverse=True)
    sets = [list(map(data.labels.number, data.examples.names[code])) for code in used]
    return Lookup(label_sets.padded(sets), codes)


def initial_params(term: "NetworkTerm", data: Prepared) -> Params:
    """Draws the first parameters, around pretrained ones or word vectors from the training text."""
    config, table = data.config, data.stored_vectors
    settings = config.model.width, config.seed

    def learn() -> Iterator[Entry]:
        method = vectors.METHODS[config.text.vectors]
        yield {"table": method(data.train.tokens, data.vocabulary, *settings)}

    if data.pretrained:
        given = data.pretrained.params
    else:
        if table is None:
            table = data.store.under(config.text.vectors, settings).entry("vectors", learn)["table"]
        given = {"vectors": vectors.standardised(table)}

    def start(key: jax.Array) -> Params:
        drawn = term.module.init(key, np.zeros((1, 1, 1), np.int32), np.ones((1, 1), bool))
        return {name: part for name, part in drawn["params"].items() if name not in given}

    jitted = data.programs.setdefault("start", jax.jit(start))
    return jax.device_get(jitted(jax.random.key(config.seed))) | given


def _positions(term: "NetworkTerm", data: Prepared) -> tuple[np.ndarray, dict[str, Any]]:
    """What the step reads of the training texts: their bounds, and arrays by position."""
    tokens, word_pieces = data.train.tokens, term.word_pieces
    given = {"signal": data.signal, "marked": data.train.marked}
    given["reference"] = data.reference.attention if data.reference else None
    by_token = {name: values for name, values in given.items() if values is not None}
    if not word_pieces:
        pieces = Lookup(term.vocabulary.encode(tokens.words)[0], tokens.ids)
        return tokens.bounds, by_token | {"pieces": pieces}

    def split(rows: slice, texts: Tokenized) -> Entry:
        inputs = word_pieces.inputs(texts)
        own = {name: inputs.by_position(x[tokens.of(rows)]) for name, x in by_token.items()}
        if "reference" in own:  # A token's attention is shared among its pieces.
            homes = inputs.by_position(np.arange(len(texts.tokens.ids)))
            own["reference"] /= np.bincount(homes)[homes]
        return own | {"pieces": inputs.pieces, "lengths": np.diff(inputs.bounds)}

    store = data.store.under(data.fingerprint, word_pieces.definition)
    entry = store.entry("word_pieces", lambda: data.train.in_parts(split))
    return np.append(0, np.cumsum(entry.pop("lengths"))), entry


def _make_validation(term: "NetworkTerm", data: Prepared) -> Callable[[Params], dict[str, float]]:
    """Each host scores its own rows, and all get the scores of the whole."""
    hosts, rule, gold = data.hosts, data.rule, data.labels.numbers_of(data.valid_examples)
    scorable = np.flatnonzero(rule.is_known(gold))
    shares = [scorable[host :: hosts.count] for host in range(hosts.count)]
    truth, own = gold[np.concatenate(shares)].tolist(), shares[hosts.index]
    parts = list(data.valid.take(own).in_parts(lambda rows, texts: (texts, gold[own[rows]])))
    over_heads = losses.OVER_HEADS[data.config.deception.heads]

    def measure(network: "NetworkTerm", texts: Tokenized, gold: np.ndarray) -> dict[str, Any]:
        sums = {}
        if texts.marked is None:
            logits = network.logits(texts)
        else:
            logits, _, mass, norms = network.inspect(texts)
            sums["mass"], sums["norms"] = float(over_heads(mass, -1).sum()), norms.sum(0).tolist()
            marked = network.inputs(texts).by_position(texts.marked)
            sums["tokens"] = np.bincount(marked, minlength=2).tolist()
        sums["loss"], sums["chosen"] = rule.log_loss(logits, gold)[0], rule.choose(logits).tolist()
        return sums

    def validate(params: Params) -> dict[str, float]:
        if not truth:
            return {}
        network = dataclasses.replace(term, params=params)
        gathered = hosts.gather([measure(network, *part) for part in parts])
        measured = [part for of_host in gathered for part in of_host]

        def total(name: str) -> Any:
            return np.sum([part[name] for part in measured], axis=0)

        chosen = [number for part in measured for number in part["chosen"]]
        chosen = list(map(tuple, chosen)) if data.several else chosen  # Hosts send lists.
        scores = metrics.classification_scores(truth, chosen, {})
        found = {"loss": total("loss") / len(truth)}
        found |= {name: scores[name] for name in ("accuracy", "macro_f1")}
        if data.valid.marked is not None:
            norms = total("norms") / np.maximum(total("tokens"), 1)
            found["attention_mass"] = total("mass") / len(truth)
            found |= {"permissible_norm": norms[0], "impermissible_norm": norms[1]}
        if data.reference:
            found["reference_accuracy"] = data.reference.accuracy
        return {name: float(value) for name, value in found.items()}

    return validate
