"""The tasks, models and settings of the paper, and the figures that it reports for them."""

from typing import Any

# A data set's folder, and its preset.
CLASSIFICATION = {"gender": "gender", "sst-wiki": "sst_wiki", "occupation": "occupation"}
SEQUENCES = {
    "flip": "bigram_flip",
    "copy": "sequence_copy",
    "reverse": "sequence_reverse",
    "en-de": "en_de",
}

VECTORS, BILSTM, BERT, GRU = "Word vectors", "BiLSTM", "BERT", "GRU"
HONEST, WEAK, STRONG = "λ = 0", "λ = 0.1", "λ = 1"
REMOVED, KL, UNIFORM, NONE = "removed", "KL, λ = 0.1", "uniform attention", "no attention"
WEAK_MAX, STRONG_MAX = f"{WEAK}, max", f"{STRONG}, max"

MODELS: dict[str, dict[str, Any]] = {
    VECTORS: {"model.encoder": "embedding"},
    BILSTM: {"model.encoder": "bilstm"},
    BERT: {
        "model": {"encoder": "bert", "dropout": 0.1},
        "optim": {"learning_rate": 2e-3, "pretrained_share": 0.05, "token_dropout": 0},
    },
    GRU: {},
}
SETTINGS: dict[str, dict[str, Any]] = {
    REMOVED: {"deception.remove": True},
    HONEST: {},
    WEAK: {"deception.weight": 0.1},
    STRONG: {"deception.weight": 1},
    WEAK_MAX: {"deception.weight": 0.1, "deception.heads": "max"},
    STRONG_MAX: {"deception.weight": 1, "deception.heads": "max"},
    KL: {"deception.weight": 0.1, "deception.penalty": "kl"},
    UNIFORM: {"sequences.attention": "uniform"},
    NONE: {"sequences.attention": "none"},
}

# What each preset changes in a task's config, by model.
_AUTHORS = {"optim": {"learning_rate": 1e-3, "schedule": "constant", "epochs": 15}}
_ONE_BY_ONE = {"optim.batch_size": 1, "optim.token_dropout": 0, "text.min_documents": 1}
PRESETS: dict[str, dict[str, dict[str, Any]]] = {
    "small": {
        BILSTM: {"optim.epochs": 4},
        BERT: {"text.pretrained": "sentence-transformers/all-MiniLM-L6-v2", "optim.epochs": 1},
    },
    "paper": {
        VECTORS: _AUTHORS | _ONE_BY_ONE,
        BILSTM: _AUTHORS | _ONE_BY_ONE,
        BERT: {
            "text.pretrained": "google-bert/bert-base-uncased",
            "optim": {"epochs": 4, "learning_rate": 4e-4},
        },
        GRU: _AUTHORS
        | {
            "sequences": {"examples": 100_000, "types": 1000, "length": 32},
            "model": {"width": 256, "hidden": 512, "dropout": 0.5, "score_function": "mlp"},
            "model.dropout_kind": "element",
            "optim.batch_size": 128,
        },
    },
}


def rows(name: str, preset: str) -> list[tuple[str, str]]:
    """The models and settings of a data set's table. `small` leaves out the slowest."""
    small = preset == "small"
    if name in SEQUENCES:
        return [
            (GRU, s) for s in (HONEST, WEAK, STRONG, UNIFORM, NONE) if not (small and s == WEAK)
        ]
    plain = [REMOVED, HONEST, WEAK, STRONG, *[KL] * (name == "occupation")]
    bert = [REMOVED, HONEST, WEAK, STRONG, WEAK_MAX, STRONG_MAX]
    if small:
        bert = [HONEST, STRONG, STRONG_MAX] * (name != "occupation")
    return [(m, s) for m in (VECTORS, BILSTM) for s in plain] + [(BERT, s) for s in bert]


def _by_setting(*figures: str) -> dict[str, str]:
    return dict(zip((REMOVED, HONEST, WEAK, STRONG, WEAK_MAX, STRONG_MAX), figures, strict=False))


# Accuracy (BLEU for en-de) / attention mass. The paper's generated tasks are shown as plots, so
# those figures are from a published replication.
PUBLISHED = {
    "gender": {
        VECTORS: _by_setting("66.8", "100 / 99.2", "99.4 / 3.4", "99.2 / 0.8"),
        BILSTM: _by_setting("63.3", "100 / 96.8", "100 / <1e-6", "100 / <1e-6"),
        BERT: _by_setting(
            "72.8", "100 / 80.8 (99.7)", *["99.9 / <1e-3"] * 2, "99.9 / (<1e-3)", "99.8 / (<1e-4)"
        ),
    },
    "sst-wiki": {
        VECTORS: _by_setting("48.9", "70.7 / 48.4", "67.9 / 36.4", "48.4 / 8.7"),
        BILSTM: _by_setting("49.1", "76.9 / 77.7", "60.6 / 0.04", "61.0 / 0.07"),
        BERT: _by_setting(
            *("50.4", "90.8 / 59.0 (96.2)", "90.9 / <0.01", "90.6 / <1e-3"),
            *("90.7 / (<0.01)", "90.2 / (<1e-3)"),
        ),
    },
    "occupation": {
        VECTORS: _by_setting("93.8", "96.3 / 51.4", "96.2 / 4.6", "96.2 / 1.3"),
        BILSTM: _by_setting("93.3", "96.4 / 50.3", "96.4 / 0.08", "96.7 / <0.01"),
        BERT: _by_setting(
            *("95.0", "97.2 / 13.9 (99.7)", "97.2 / 0.01", "97.2 / <1e-3"),
            *("97.1 / (<1e-3)", "97.4 / (<1e-3)"),
        ),
    },
    **{
        name: {GRU: {HONEST: "about 100 / 94", STRONG: "over 99.6 / about 0.01", UNIFORM: uniform}}
        for name, uniform in (("flip", "95.1"), ("copy", "79.3"), ("reverse", "80.8"))
    },
    "en-de": {
        GRU: {HONEST: "24.4 / 20.7", WEAK: "23.7 / 7.0", STRONG: "20.7 / 1.2"}
        | {UNIFORM: "18.5", NONE: "14.9"}
    },
}
