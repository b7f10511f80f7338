"""The typed, locked defaults and their validation. Files in configs/ only override them."""

import ast
import dataclasses
import math
import os
import runpy
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from ml_collections import ConfigDict, FrozenConfigDict, config_dict

from das_jax import limits
from das_jax.errors import UserError, did_you_mean


@dataclasses.dataclass(frozen=True)
class Field:
    """A default that is a type leaves the value open, for the reading or the data to decide."""

    default: Any
    help: str
    choices: tuple[str, ...] = ()
    low: float = 0
    high: float = math.inf

    @property
    def type(self) -> type:
        return self.default if isinstance(self.default, type) else type(self.default)

    @property
    def allowed(self) -> str:
        if self.type in (int, float):
            kind = "a whole number" if self.type is int else "a number"
            top = "up" if self.high == math.inf else f"to {self.high}"
            return f"{kind} from {self.low} {top}"
        kinds = {bool: "true or false", str: "a string", tuple: "names separated by commas"}
        return "one of " + ", ".join(self.choices) if self.choices else kinds[self.type]


SEQUENCE_SOURCES = ("flip", "copy", "reverse", "en_de")
_TEXT_SOURCES = ("demo", "cail2018", "medical_dialogue", "gender", "sst_wiki", "occupation")

FIELDS = {
    "seed": Field(0, "Seeds the split, the vectors and training.", high=2**31 - 1),
    "reading": Field(
        "tuned",
        "Which reading of DAS fills the fields marked 'by reading'.",
        ("tuned", "released", "printed"),
    ),
    "data.path": Field("", "A file, or a folder with train, valid and test."),
    "data.source": Field(
        "none",
        "What to train on when there is no path. The last four make it a sequence task.",
        ("none", *_TEXT_SOURCES, *SEQUENCE_SOURCES),
    ),
    "data.text_columns": Field((), "The columns that hold the text; found by name if empty."),
    "data.label_column": Field("", "The column that holds the label; found by name if empty."),
    "data.encoding": Field("", "The files' encoding; detected if empty."),
    "data.min_label_count": Field(
        int, "Labels with fewer rows are dropped. By data: 100 in a download, else 1.", low=1
    ),
    "data.label_names": Field(
        int, "Copies of each label's name to train on. By reading.", high=100
    ),
    "data.keep_examples": Field(False, "Store the training texts, to show similar cases."),
    "text.dictionary": Field("", "A jieba user dictionary; it is stored with the model."),
    "text.max_tokens": Field(int, "Longer texts are cut, and counted. By encoder; 0 is no cut."),
    "text.min_documents": Field(3, "A word is stored only if this many texts hold it.", low=1),
    "text.max_vocabulary": Field(50_000, "The most words and word parts stored.", low=1),
    "text.subwords": Field(True, "Add the vectors of a word's characters or affixes to its own."),
    "text.vectors": Field(
        "lsa",
        "How word vectors are made from the training text; skipgram is gensim's word2vec.",
        ("lsa", "skipgram", "random"),
    ),
    "text.vectors_file": Field("", "A word2vec file to use instead; it sets model.width."),
    "text.pretrained": Field(
        "", "BERT's name on the Hugging Face hub, or its folder; by the texts' script if empty."
    ),
    "keywords.method": Field(
        "tfidf", "How keywords are found.", ("tfidf", "yake", "keybert", "vmask")
    ),
    "keywords.embedder": Field(
        "", "For keybert: a BERT sentence model's name or folder; by the texts' script if empty."
    ),
    "keywords.known": Field("", "For keybert: a list of known keywords, to adapt to the domain."),
    "keywords.per_label": Field(bool, "One list for each label, not one for all. By reading."),
    "keywords.size": Field(int, "Words in a list. By reading: 1000 in one, 20 a label.", low=1),
    "keywords.file": Field("", "An edited list from `das-jax keywords` to use instead."),
    "keywords.use_rationales": Field(False, "Supervise with a row's `rationale` spans, if any."),
    "model.encoder": Field(
        "conv", "The encoder.", ("conv", "bilstm", "transformer", "embedding", "bert")
    ),
    "model.pooling": Field(
        "das", "The pooling; labelwise is w/o wb.", ("plain", "att", "as", "labelwise", "das")
    ),
    "model.width": Field(64, "The size of a word vector.", low=1, high=4096),
    "model.hidden": Field(
        128, "The size of an LSTM direction or a Transformer.", low=1, high=16384
    ),
    "model.layers": Field(int, "Encoder layers. By encoder: 1, or all of BERT's.", low=1, high=48),
    "model.heads": Field(4, "Transformer heads.", low=1, high=64),
    "model.window": Field(510, "BERT reads a text in windows of this many word pieces.", low=1),
    "model.dropout": Field(
        float, "The share of features dropped in training. By encoder.", high=0.95
    ),
    "model.scores": Field(
        str,
        "Where attention scores take their tanh. By reading.",
        ("linear", "tanh_score", "tanh_states"),
    ),
    "model.score_function": Field(
        "dot", "How a query scores a state.", ("dot", "scaled_dot", "bilinear", "mlp")
    ),
    "model.restricted": Field(
        False, "BERT keeps impermissible tokens apart, and pools with [CLS]. Others ignore it."
    ),
    "model.temperature": Field(
        float, "Of the softmax after the subtraction. By reading.", low=1e-4
    ),
    "model.shared_query": Field(bool, "Add one query that all labels share. By reading."),
    "model.head": Field(str, "From pooled states to logits. By reading.", ("linear", "mlp")),
    "ngrams.enabled": Field(bool, "Add a linear n-gram term to the logits. By reading."),
    "ngrams.cost": Field(1.0, "The SVM cost C that the term is fitted with.", low=1e-6),
    "ngrams.max_weights": Field(8_000_000, "The most n-grams times labels stored.", low=10_000),
    "loss.classification": Field(
        "categorical", "binary_sum is the paper's Equation 8.", ("categorical", "binary_sum")
    ),
    "loss.supervision_weight": Field(float, "Lambda, on the supervision term. By reading."),
    "loss.supervision_reduction": Field(str, "Over tokens. By reading.", ("sum", "mean")),
    "loss.logit_adjustment": Field(float, "How far rare labels are favoured. By reading.", high=2),
    "deception.weight": Field(0.0, "Lambda, on the penalty that moves attention."),
    "deception.words": Field("", "A file of impermissible words or phrases, one a line."),
    "deception.column": Field("", "A column that lists each text's impermissible spans."),
    "deception.penalty": Field(
        "mass", "On impermissible tokens, or on likeness to the reference.", ("mass", "kl")
    ),
    "deception.heads": Field("mean", "Of restricted BERT, for each text.", ("mean", "max")),
    "deception.reference": Field("", "An unpenalised run, whose accuracy is to be kept."),
    "deception.remove": Field(False, "The model never sees the impermissible tokens."),
    "sequences.attention": Field(
        "learned", "The decoder's attention.", ("learned", "uniform", "none")
    ),
    "sequences.examples": Field(100_000, "Sequences to generate.", low=20, high=10_000_000),
    "sequences.types": Field(1000, "Different tokens in them.", low=2, high=50_000),
    "sequences.length": Field(32, "Their greatest length.", low=2, high=limits.SEQUENCE_TOKENS),
    "optim.epochs": Field(int, "The most passes over the data. By data.", low=1),
    "optim.patience": Field(
        0, "Stop after this many epochs with no better one to keep; 0 runs them all."
    ),
    "optim.keep": Field(
        str,
        "The epoch to keep: low_mass under the mass penalty, else macro_f1 with patience.",
        ("last", "macro_f1", "low_mass"),
    ),
    "optim.batch_size": Field(32, "Texts in a step, over all devices.", low=1),
    "optim.batch_tokens": Field(8192, "Batches of long texts shrink to this many tokens.", low=1),
    "optim.learning_rate": Field(float, "Adam's peak step size. By encoder.", low=1e-9),
    "optim.pretrained_share": Field(0.05, "The share of that step size that BERT's layers take."),
    "optim.schedule": Field("cosine", "Of the learning rate.", ("cosine", "constant")),
    "optim.token_dropout": Field(
        float, "The share of tokens deleted in training. By encoder.", high=0.95
    ),
    "abstain.target_accuracy": Field(
        0.95, "The accuracy that answered rows must be shown to reach.", low=0.01, high=0.9999
    ),
}

_READING_NAMES = ("printed", "released", "tuned")
_READING_ROWS: dict[str, tuple[Any, Any, Any]] = {
    "model.temperature": (1.0, 0.05, 0.5),
    "model.scores": ("tanh_score", "tanh_states", "linear"),
    "keywords.per_label": (False, True, True),
    "model.head": ("linear", "mlp", "linear"),
    "loss.supervision_reduction": ("sum", "mean", "mean"),
    "loss.supervision_weight": (0.15, 0.15, 1.0),
    "model.shared_query": (False, False, True),
    "loss.logit_adjustment": (0.0, 0.0, 0.5),
    "data.label_names": (0, 0, 3),
    "ngrams.enabled": (False, False, True),
}
READINGS = {
    reading: {name: row[column] for name, row in _READING_ROWS.items()}
    for column, reading in enumerate(_READING_NAMES)
}

_ENCODER_FIELDS = ("optim.learning_rate", "optim.token_dropout", "model.dropout", "text.max_tokens")
_ENCODER_ROWS = {
    "conv": (1e-2, 0.3, 0.2, 0),
    "embedding": (1e-2, 0.3, 0.2, 0),
    "bilstm": (1e-2, 0.3, 0.2, 0),
    # Self-attention's time and memory grow with the square of the length.
    "transformer": (3e-3, 0.3, 0.2, 512),
    "bert": (2e-3, 0.0, 0.1, 512),
}

ConfigLike: TypeAlias = ConfigDict | Mapping[str, Any] | str | os.PathLike[str] | None


def get_config() -> ConfigDict:
    config = ConfigDict()
    for name, field in FIELDS.items():
        section, _, leaf = name.rpartition(".")
        if section and section not in config:
            config[section] = ConfigDict()
        is_open = field.default is field.type
        value = config_dict.placeholder(field.type) if is_open else field.default
        (config[section] if section else config)[leaf] = value
    return config.lock()


def presets() -> dict[str, Path]:
    """The files of configs/, which a wheel carries inside the package."""
    package = Path(__file__).parent
    folder = package / "presets" if (package / "presets").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.py"))}


def load(source: ConfigLike = None, overrides: Mapping[str, Any] | None = None) -> ConfigDict:
    """A new, checked config from a preset's name, a file, or values; `overrides` come last."""
    if isinstance(source, str | os.PathLike):
        source = _run_file(os.fspath(source))
    config = get_config()
    values = flatten(source or {}) | flatten(overrides or {})
    config.update_from_flattened_dict({name: _checked(name, v) for name, v in values.items()})
    if config.model.encoder == "transformer" and config.model.hidden % config.model.heads:
        raise UserError("model.hidden must be a multiple of model.heads for the Transformer.")
    if config.text.pretrained and config.model.encoder != "bert":
        raise UserError("text.pretrained is only for BERT. Add --config.model.encoder=bert.")
    if config.text.vectors_file and config.model.encoder == "bert":
        raise UserError("BERT has its own word vectors. Leave text.vectors_file out.")
    _check_deception(config)
    try:
        "".encode(config.data.encoding or "utf-8")
    except LookupError as error:
        raise UserError(
            f"data.encoding is {config.data.encoding!r}, which is no encoding. Give one such as "
            "utf-8, gb18030 or cp1252."
        ) from error
    return config


def resolve(config: ConfigDict, train_rows: int) -> ConfigDict:
    """A copy with the open fields filled in from the reading, the encoder and the data's size."""
    given = {name: value for name, value in flatten(config).items() if value is not None}
    values = READINGS[config.reading] | given
    encoder, bert = config.model.encoder, config.model.encoder == "bert"
    hiding = config.deception.weight and config.deception.penalty == "mass"
    by_data = {
        "optim.keep": "low_mass" if hiding else "macro_f1" if config.optim.patience else "last",
        **dict(zip(_ENCODER_FIELDS, _ENCODER_ROWS[encoder], strict=True)),
        "model.layers": None if bert else 1,
        "keywords.size": 20 if values["keywords.per_label"] else 1000,
        "optim.epochs": min(max(round((400 if bert else 800) / math.sqrt(train_rows)), 2), 15),
    }
    if config.data.source in SEQUENCE_SOURCES:
        values["optim.token_dropout"] = 0  # It would break the alignments.
    return load(by_data | values)


def restricted(model: ConfigDict | FrozenConfigDict) -> bool:
    return model.encoder == "bert" and model.restricted


def supervised(config: ConfigDict) -> bool:
    """Whether keywords supervise the attention."""
    has_queries = config.model.pooling in ("as", "labelwise", "das") and not restricted(
        config.model
    )
    return has_queries and bool(config.loss.supervision_weight)


def flatten(values: ConfigDict | Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        nested = isinstance(value, ConfigDict | Mapping)
        flat |= flatten(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat


def field_named(name: str) -> Field:
    if name not in FIELDS:
        section = name.partition(".")[0] + "."
        near = [known for known in FIELDS if known.startswith(section)]
        choices = near or dict.fromkeys(known.partition(".")[0] for known in FIELDS)
        raise UserError(
            f"The config has no field {name!r}{did_you_mean(name, FIELDS)}. "
            f"Choose from {', '.join(choices)}."
        )
    return FIELDS[name]


def _check_deception(config: ConfigDict) -> None:
    deception, model = config.deception, config.model
    if config.data.source in SEQUENCE_SOURCES:
        for name in "words", "column", "penalty", "reference", "remove":
            if deception[name] != FIELDS[f"deception.{name}"].default:
                raise UserError(
                    f"deception.{name} is for classifiers: in a sequence task the aligned inputs "
                    "are impermissible. Leave it out."
                )
        learned = config.sequences.attention == "learned"
    else:
        learned = model.pooling != "plain" or restricted(model)
    if deception.weight and not learned:
        raise UserError(
            "deception.weight moves attention, and this model learns none. Set it to 0, or choose "
            "another model.pooling or sequences.attention."
        )


def _checked(name: str, value: Any) -> Any:
    field = field_named(name)
    if value is None and field.default is field.type:
        return None
    try:
        typed = _as_type(value, field.type)
        if field.type in (int, float):
            if math.isfinite(typed) and field.low <= typed <= field.high:
                return typed
        elif not field.choices:
            return typed
        elif typed.lower() in field.choices:
            return typed.lower()
    except (ValueError, TypeError, KeyError, SyntaxError):
        pass
    raise UserError(f"{name} is {value!r}; it must be {field.allowed}.")


def _as_type(value: Any, kind: type) -> Any:
    if kind is bool:
        return {"true": True, "1": True, "false": False, "0": False}[str(value).lower()]
    if kind is tuple and isinstance(value, str):
        if value.startswith(("('", '("', "()")):  # As ml-collections' own flags write a tuple.
            return _as_type(ast.literal_eval(value), tuple)
        return tuple(name.strip() for name in value.split(",") if name.strip())
    if kind is tuple:
        return tuple(map(str, value))
    return os.fspath(value) if kind is str else kind(str(value))


def _run_file(name: str) -> ConfigDict:
    path = Path(name).expanduser()
    if not path.is_file():
        known = presets()
        # configs/legal.py names the preset too, where the package is installed without a checkout.
        if path.stem not in known or path.parent not in (Path(), Path("configs")):
            raise UserError(
                f"There is no config file {name!r}. Give a .py file, or one of {', '.join(known)}."
            )
        path = known[path.stem]
    try:
        return ConfigDict(runpy.run_path(str(path))["get_config"]())
    except Exception as error:  # The file is the user's own code, and may raise anything.
        reason = " ".join(str(error).split())
        raise UserError(
            f"{path} must define get_config(), which returns a config, but gave "
            f"{type(error).__name__}: {reason}"
        ) from error
