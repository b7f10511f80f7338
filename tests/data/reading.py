"""Rows to write, and ways to read them back, for the tests of the readers."""

import random
import re
import zipfile

from das_jax import config as configs
from das_jax.data import loading
from das_jax.support.store import TEMPORARY

LABELS = ("fruit", "tool", "animal")
WORDS = re.findall(r"\w+", "my old green box was left under some tall tree near our small house")
ROWS = [(" ".join(random.Random(n).sample(WORDS, 7)), LABELS[n % 3]) for n in range(30)]
HEADED = [("text", "label"), *ROWS]


def load(path, **fields):
    return loading.load(configs.load({"data": {"path": path, **fields}}), TEMPORARY)


def read(path, part="all", **fields):
    """The (text, label) pairs, and the account as one string."""
    loaded = load(path, **fields)
    return [e[:2] for e in loaded.parts[part]], "\n".join(loaded.notes)


def zipped(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path
