"""Tiny networks, tasks and texts that several test modules build on."""

import jax
import numpy as np
from hypothesis import strategies as st
from ml_collections import FrozenConfigDict

from das_jax import config as configs
from das_jax.classifier.network.task import make_loss
from das_jax.classifier.output import SingleLabel
from das_jax.models.network import Network
from das_jax.training import loop

AWKWARD = [
    *(
        "被告人",
        "盗窃",
        "𠀀",
        "⼈",
        "Ｂ超",
        "１２．５",
        "café",
        "cafe\u0301",
        "İ",
        "ß",
        "ﬁ",
        "½",
        "㍿",
    ),
    *("👩\u200d⚕\ufe0f", "👍🏽", "\u0301", "\u200d", "don’t", "Привет", "هذا", "हिंदी", "がっこう"),
    *(" ", "\n", "\r\n", "\u3000", "\u00a0", "\0", "\x1c", "\u200b", "´", ".", "'", "，", "a", "7"),
]


awkward_texts = st.lists(st.sampled_from(AWKWARD) | st.text(max_size=4), max_size=12).map("".join)


def make_batch():
    """Pieces 1 to 3 tell the label; the rest is noise."""
    rng = np.random.default_rng(0)
    label, mask = np.arange(12) % 3, np.arange(6) < rng.integers(3, 7, (12, 1))
    pieces = rng.integers(4, 10, (12, 6, 1))
    pieces[np.arange(12), rng.integers(0, 3, 12), 0] = label + 1
    signal = np.float32(pieces[..., 0] < 4)
    weight = np.ones(12, np.float32)
    return {
        "pieces": pieces * mask[..., None],
        "mask": mask,
        "label": label,
        "signal": signal,
        "weight": weight,
    }


def build(noise=0.0, deception=None, precision="float32", **fields):
    small = {"width": 8, "hidden": 8, "heads": 2, "dropout": 0.1, "layers": 1, "window": 4}
    small["pooling"] = "das"  # The default has less that could go wrong.
    reading = fields.pop("reading", "tuned")
    given = {"reading": reading, "model": small | fields, "deception": deception or {}}
    config = configs.resolve(configs.load(given, {"optim.precision": precision}), 1)
    module, batch = Network(FrozenConfigDict(config.model), 10, 3), make_batch()
    params = jax.jit(module.init)(jax.random.key(0), batch["pieces"], batch["mask"])["params"]
    rng = np.random.default_rng(1)
    params = jax.tree.map(lambda x: np.float32(x + noise * rng.normal(size=x.shape)), params)
    params["vectors"] = np.float32(rng.normal(size=(10, 8)))
    return module, params, make_loss(module, SingleLabel(), config, [4, 4, 4]), batch


def toy_task(
    scores, loss=lambda params, batch, keys: {"all": (params["x"] - batch["weight"]) ** 2}
):
    seen, remaining = [], iter(scores)

    def validate(params):
        seen.append(params)
        return {"macro_f1": next(remaining), "loss": 1.0}

    batch = {"weight": np.ones(2, np.float32)}
    return loop.Task(loss, lambda epoch: iter([batch]), validate, 2, 1), seen


def invented(count, seed=0, labels=4, noise=0.0):
    """Generated (text, label) pairs. Each text has two words of its label and eight of its own."""
    rng = np.random.default_rng(seed)

    def word(number):
        return "".join("bdfgklmnprstvz"[x % 14] + "aeiou"[x % 5] for x in divmod(number, 70))

    pairs = []
    for label in rng.integers(labels, size=count).tolist():
        told = rng.integers(labels) if rng.random() < noise else label
        numbers = [*(4000 + 10 * told + rng.integers(10, size=2)), *rng.integers(4000, size=8)]
        pairs.append((" ".join(map(word, rng.permutation(numbers))), f"c{label}"))
    return pairs


TOPICS = {
    "billing": ("invoice", "refund", "payment"),
    "delivery": ("parcel", "courier", "warehouse"),
    "login": ("password", "account", "locked"),
    "broken, or missing": ("cracked", "dented", "shattered"),
}


def tickets(count, seed=0, least=0):
    """Generated (text, labels) pairs. Each label adds two of its words; the last one is rare."""
    rng, pairs = np.random.default_rng(seed), []
    noise = [word for text, _ in invented(8) for word in text.split()]
    while len(pairs) < count:
        labels = [
            x
            for x, share in zip(TOPICS, (0.4, 0.3, 0.3, 0.08), strict=True)
            if rng.random() < share
        ]
        words = [*rng.choice(noise, 7), *(w for x in labels for w in rng.choice(TOPICS[x], 2))]
        if len(labels) >= least:
            pairs.append((" ".join(rng.permutation(words)), sorted(labels)))
    return pairs
