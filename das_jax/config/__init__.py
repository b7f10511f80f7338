"""Loads, checks and resolves a config. Files in configs/ only override its defaults."""

import ast
import math
import os
import runpy
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from ml_collections import ConfigDict, FrozenConfigDict, config_dict

from das_jax.config.data_fields import SEQUENCE_SOURCES
from das_jax.config.encoders import ENCODER_DEFAULTS
from das_jax.config.field import Field
from das_jax.config.fields import FIELDS
from das_jax.support.errors import UserError, did_you_mean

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
_DEFAULT_ENCODERS = None, "conv", "embedding"
# The other fields of `data` say how one file was read.
_SHAPING_DATA = ("data.near_copies", "data.folds", "data.label_names", "data.keep_examples")
_FILES = (
    *("keywords.file", "keywords.known", "text.dictionary", "text.vectors_file"),
    *("deception.words", "deception.reference"),
)
_CHECKPOINTS = ("text.pretrained", "pretrained.encoder", "keywords.embedder")  # Or hub names.

ConfigLike: TypeAlias = ConfigDict | Mapping[str, Any] | str | os.PathLike[str] | None


def get_config() -> ConfigDict:
    """Builds the locked config of defaults."""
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
    """Finds the files of configs/, which a wheel carries inside the package."""
    package = Path(__file__).parent.parent
    folder = package / "presets" if (package / "presets").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.py"))}


def load(source: ConfigLike = None, overrides: Mapping[str, Any] | None = None) -> ConfigDict:
    """Builds a checked config from a preset's name, a file, or values; `overrides` come last."""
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
    _check_fast(config)
    try:
        "".encode(config.data.encoding or "utf-8")
    except LookupError as error:
        raise UserError(
            f"data.encoding is {config.data.encoding!r}, which is no encoding. Give one such as "
            "utf-8, gb18030 or cp1252."
        ) from error
    return config


def resolve(
    config: ConfigDict, train_rows: int, several_labels: bool = False, long_texts: bool = False
) -> ConfigDict:
    """Copies a config, filling its open fields from the reading, the encoder and the data."""
    given = {name: value for name, value in flatten(config).items() if value is not None}
    network = {"model.encoder": "conv", "model.pooling": "das"}
    is_default = config.reading == "tuned" and config.model.encoder in _DEFAULT_ENCODERS
    if is_default and not several_labels:  # The least that docs/results.md shows to be needed.
        network = {"model.encoder": "embedding" if long_texts else "conv", "model.pooling": "as"}
    values = READINGS[config.reading] | network | given
    encoder = ENCODER_DEFAULTS[values["model.encoder"]]
    unpenalised = "macro_f1" if config.optim.patience else "last"
    by_data = {
        "optim.keep": "low_mass" if hiding(config) else unpenalised,
        "optim": {"learning_rate": encoder.learning_rate, "token_dropout": encoder.token_dropout},
        "model": {"dropout": encoder.dropout, "layers": encoder.layers},
        "text.max_tokens": encoder.max_tokens,
        "keywords.size": 20 if values["keywords.per_label"] else 1000,
        "optim.epochs": min(max(round(encoder.epoch_budget / math.sqrt(train_rows)), 2), 15),
    }
    if config.data.source in SEQUENCE_SOURCES:
        values["optim.token_dropout"] = 0  # It would break the alignments.
    return load(by_data, values)


def recipe(config: ConfigDict) -> dict[str, Any]:
    """Gives the fields that are set and shape the model, with no path of this machine.

    A placeholder stands for each file, so that a refit asks for it and does not go without.
    """
    defaults, found = flatten(get_config()), {}
    for name, value in flatten(config).items():
        if value != defaults[name] and (name in _SHAPING_DATA or not name.startswith("data.")):
            is_path = name in _FILES or (name in _CHECKPOINTS and Path(value).expanduser().exists())
            found[name] = f"<set {name} again>" if is_path else value
    return found


def restricted(model: ConfigDict | FrozenConfigDict) -> bool:
    """Whether this `model` section is restricted BERT."""
    return model.encoder == "bert" and model.restricted


def hiding(config: ConfigDict) -> bool:
    """Whether attention on the impermissible tokens is penalised."""
    return bool(config.deception.weight) and config.deception.penalty == "mass"


def supervised(config: ConfigDict) -> bool:
    """Whether keywords supervise the attention."""
    trained = config.model.pooling in ("as", "labelwise", "das") and config.loss.supervision_weight
    return bool(trained) and not (restricted(config.model) or config.fast)


def flatten(values: ConfigDict | Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Converts nested values to a dict with dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        nested = isinstance(value, ConfigDict | Mapping)
        flat |= flatten(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat


def field_named(name: str) -> Field:
    """Looks a field up by its dotted name, and suggests others if there is none."""
    if name not in FIELDS:
        section = name.partition(".")[0] + "."
        near = [known for known in FIELDS if known.startswith(section)]
        choices = near or dict.fromkeys(known.partition(".")[0] for known in FIELDS)
        raise UserError(
            f"The config has no field {name!r}{did_you_mean(name, FIELDS)}. "
            f"Choose from {', '.join(choices)}."
        )
    return FIELDS[name]


def _check_fast(config: ConfigDict) -> None:
    for_network = {
        "model.encoder": config.model.encoder not in _DEFAULT_ENCODERS,
        "reading": config.reading != FIELDS["reading"].default,
        "ngrams.enabled": config.ngrams.enabled is False,
        "deception.weight": config.deception.weight,
        "keywords.file": config.keywords.file,
    }
    for name, is_set in for_network.items():
        if config.fast and is_set:
            raise UserError(
                f"--fast trains the n-gram term alone, and {name} asks for a network. To leave "
                "out only the pretrained term, give --config.pretrained.enabled=false instead."
            )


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
        if path.stem not in known or path not in (
            Path(path.stem),
            Path("configs", f"{path.stem}.py"),
        ):
            raise UserError(
                f"There is no config file {name!r}. Give a .py file, or one of {', '.join(known)}."
            )
        path = known[path.stem]
    if path.suffix != ".py":
        raise UserError(f"{path} is no Python file. Give a .py file like those in configs/.")
    try:
        return ConfigDict(runpy.run_path(str(path))["get_config"]())
    except Exception as error:  # The file is the user's own code, and may raise anything.
        reason = " ".join(str(error).split())
        raise UserError(
            f"{path} must define get_config(), which returns a config, but gave "
            f"{type(error).__name__}: {reason}"
        ) from error
