"""The model folder: JSON and safetensors, so that opening one runs no code."""

import functools
import json
import os
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.numpy
from ml_collections import ConfigDict

from das_jax import __version__
from das_jax.classifier import storage
from das_jax.classifier.model import Model
from das_jax.data.trained_rows import TrainedRows
from das_jax.inference import migrations
from das_jax.support import files
from das_jax.support.errors import UserError
from das_jax.text.tokens import Tokenizer
from das_jax.training.run_folder import TRAINED_ROWS

if TYPE_CHECKING:
    from das_jax.seq2seq.translator import Translator

FORMAT_VERSION = 5
MANIFEST, _WEIGHTS = "model.json", "weights.safetensors"


def check_new(path: Path) -> None:
    """Refuses a path where a new folder would replace something, or lie inside a model."""
    if (path.resolve().parent / MANIFEST).exists():
        raise UserError(f"{path} is inside a model folder. Choose another place.")
    if path.exists() and (path.is_file() or any(path.iterdir())):
        raise UserError(f"{path} exists and is not an empty folder. Choose another, or remove it.")


def save(model: "Model | Translator", path: Path) -> None:
    """Writes a model folder at `path`, which must be new or empty."""
    from flax.traverse_util import flatten_dict

    check_new(path)
    documents, arrays = storage.store(model) if isinstance(model, Model) else model.store()
    contents = {f"{name}.json": files.JSON_ENCODER.encode(x) for name, x in documents.items()}
    flat = {name: np.ascontiguousarray(x) for name, x in flatten_dict(arrays, sep="/").items()}
    contents[_WEIGHTS] = safetensors.numpy.save(flat)
    manifest = {
        "format_version": FORMAT_VERSION,
        "das_jax": __version__,
        "segmenter": Tokenizer.segmenter(),
        "crc32": {name: zlib.crc32(content) for name, content in contents.items()},
    }
    with files.atomic(path) as draft:
        draft.mkdir(mode=0o700 if "cases" in documents else 0o777)
        for name, content in contents.items():
            (draft / name).write_bytes(content)
        files.write_json(draft / MANIFEST, manifest)


def locate(path: str | Path) -> Path:
    """The model folder, given itself or the run folder that holds it."""
    path = files.existing(path)
    for folder in path, path / "model":
        if (folder / MANIFEST).is_file():
            return folder
    raise UserError(
        f"{path} holds no {MANIFEST}, so it is not a whole model. Give a finished run's folder or "
        "its model/ folder; an unfinished run goes on when its train command is run again."
    )


def trained_rows(path: str | Path) -> TrainedRows | None:
    """Opens the record in the model's run folder, if that is at hand and the user may read it."""
    own = locate(path).resolve()
    record = own.parent / TRAINED_ROWS
    return TrainedRows.load(record) if own.name == "model" and os.access(record, os.R_OK) else None


def load(path: str | Path) -> Model:
    """Opens the classifier in a model folder or a run folder."""
    if isinstance(model := _read(path), Model):
        return model
    raise UserError(
        f"{path} holds a sequence model, and this needs a classifier. The commands predict and "
        "evaluate take it, and in Python das_jax.inference.folder.load_translator opens it."
    )


def holds_translator(path: str | Path) -> bool:
    """Whether a model folder or a run folder holds a sequence model."""
    return (locate(path) / "translator.json").is_file()


def load_translator(path: str | Path) -> "Translator":
    """Opens the sequence model in a model folder or a run folder."""
    if not isinstance(model := _read(path), Model):
        return model
    raise UserError(f"{path} holds a classifier. Open it with DASClassifier.load.")


def load_reference(config: ConfigDict) -> Model | None:
    """Opens the model that `deception.reference` names, if it names one."""
    return load(config.deception.reference) if config.deception.reference else None


def _nested(flat: dict[str, np.ndarray]) -> dict[str, Any]:
    """Flax's `unflatten_dict`, which would import JAX."""
    nested: dict[str, Any] = {}
    for name, array in flat.items():
        *parents, leaf = name.split("/")
        functools.reduce(lambda own, key: own.setdefault(key, {}), parents, nested)[leaf] = array
    return nested


def _read(path: str | Path) -> "Model | Translator":
    folder, name = locate(path), MANIFEST
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if (version := manifest["format_version"]) > FORMAT_VERSION:
            raise UserError(
                f"{folder} has model format {version}, and das_jax {__version__} reads up to "
                f"{FORMAT_VERSION}. Upgrade das_jax."
            )
        contents = {}
        for name, checksum in manifest["crc32"].items():
            contents[name] = (folder / Path(name).name).read_bytes()
            if zlib.crc32(contents[name]) != checksum:
                raise ValueError(name)
        name = MANIFEST
        arrays = _nested(safetensors.numpy.load(contents.pop(_WEIGHTS)))
        documents = {Path(file).stem: json.loads(content) for file, content in contents.items()}
        if "translator" in documents:
            from das_jax.seq2seq.translator import Translator

            return Translator.restore(documents, arrays)
        typed = files.JSON_DECODER.decode(contents["settings.json"].decode())
        documents["settings"]["labels"] = typed["labels"]  # The label 1.10 is not 1.1.
        return storage.restore(*migrations.to_current(version, documents, arrays))
    except UserError:
        raise
    except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(
            f"{folder / name} is missing or damaged. Copy the whole model folder again, or train "
            "a new model."
        ) from error
