"""Brings the documents and arrays of a classifier in an earlier format to the current one."""

import json
from typing import Any

import numpy as np

from das_jax.classifier.storage import Stored
from das_jax.text.vocabulary import piece_hash
from das_jax.training.run_folder import FAST_BEFORE_FORMAT_5


def to_current(version: int, documents: dict[str, Any], arrays: dict[str, Any]) -> Stored:
    """Applies the migrations that a folder of this format version needs."""
    if version < 2:
        old = documents["settings"]
        old["model"] |= {"score_function": "dot", "restricted": False}
        old |= {"highlight": "evidence"}
        old["impermissible"] = {"words": (), "column": "", "blocks": False, "removed": False}
    if version < 3:
        _name_the_terms(documents, arrays)
    if version < 4:
        network = documents["terms"]["network"]
        network["config"] = {"family": "bert", "norm_epsilon": 1e-12} | network["config"]
        documents["settings"] |= {"several_labels": None, "matrix": None}
    if version < 5:
        documents["terms"]["network"]["lengths"] = []
        documents["settings"]["gate"] = None
        if documents.get("recipe", {}).get("fast"):
            documents["recipe"] |= FAST_BEFORE_FORMAT_5
    return documents, arrays


def _name_the_terms(documents: dict[str, Any], arrays: dict[str, Any]) -> None:
    """Format 2 had the network, and perhaps the n-gram term, in fixed places."""
    old = documents["settings"]
    network = {
        "config": old["model"],
        "labels": len(old["labels"]),
        "subwords": old["subwords"],
        "word_pieces": json.dumps(documents["tokenizer"]) if "tokenizer" in documents else None,
    }
    terms = documents["terms"] = {"network": network} | dict.fromkeys(arrays.keys() & {"ngrams"})
    hashes = np.array(list(map(piece_hash, documents["pieces"])), np.uint64)
    arrays["terms"] = {"network": {"params": arrays["params"], "vocabulary": hashes}}
    arrays["terms"]["ngrams"], old["text_rules"] = arrays.get("ngrams"), 1
    old["scales"] = dict(zip(terms, old["calibration"].pop("scales"), strict=True))
    old["abstention"] = old["calibration"]
    own, model = old["impermissible"], old["model"]
    restricted = model["encoder"] == "bert" and model["restricted"]
    own["needs_masks"] = bool(own.pop("blocks") or own["column"]) and (own["removed"] or restricted)
