"""The model folder: JSON and safetensors, so that opening one runs no code."""

import dataclasses
import json
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict
from ml_collections import ConfigDict, FrozenConfigDict

from das_jax import __version__
from das_jax.classifier.calibration import Calibration
from das_jax.classifier.model import Cases, Model
from das_jax.classifier.ngrams.term import NgramTerm
from das_jax.data.columns import Columns
from das_jax.seq2seq.translator import Translator
from das_jax.support import files
from das_jax.support.errors import UserError
from das_jax.text.impermissible import Impermissible
from das_jax.text.ngrams import NgramIndex
from das_jax.text.tokens import Tokenizer
from das_jax.text.vocabulary import Vocabulary
from das_jax.text.word_pieces import WordPieces

FORMAT_VERSION = 2
MANIFEST = "model.json"

Stored = TypeVar("Stored")


def save(model: Model, path: Path) -> None:
    arrays = flatten_dict({"params": model.params}, sep="/")
    settings = {
        "model": model.config.to_dict(),
        "labels": model.labels,
        "train_counts": model.train_counts,
        "max_tokens": model.max_tokens,
        "subwords": model.vocabulary.subwords,
        "dictionary": model.tokenizer.dictionary,
        "calibration": dataclasses.asdict(model.calibration),
        "columns": model.columns and dataclasses.asdict(model.columns),
        "impermissible": dataclasses.asdict(model.impermissible),
        "highlight": model.highlight,
    }
    documents: dict[str, Any] = {"settings.json": settings, "pieces.json": model.vocabulary.pieces}
    if term := model.ngrams:
        arrays["ngrams/buckets"], arrays["ngrams/idf"] = term.index.buckets, term.index.idf
        arrays["ngrams/weights"], arrays["ngrams/bias"] = term.weights.astype(np.float16), term.bias
    if cases := model.cases:
        documents["cases.json"] = cases.texts
        arrays["cases/labels"], arrays["cases/summaries"] = cases.labels, cases.summaries
    contents = {name: files.JSON_ENCODER.encode(value) for name, value in documents.items()}
    if model.word_pieces:
        contents["tokenizer.json"] = model.word_pieces.definition.encode()
    _write(path, contents, arrays, private=bool(model.cases))


def save_translator(model: Translator, path: Path) -> None:
    settings = {
        name: getattr(model, name) for name in ("attention", "source_words", "target_words")
    }
    document = files.JSON_ENCODER.encode(settings | {"config": model.config.to_dict()})
    _write(path, {"translator.json": document}, flatten_dict(model.params, sep="/"), private=False)


def _write(path: Path, contents: dict[str, bytes], arrays: Any, private: bool) -> None:
    if path.exists() and (path.is_file() or any(path.iterdir())):
        raise UserError(f"{path} exists and is not an empty folder. Choose another, or remove it.")
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    contents["weights.safetensors"] = safetensors.numpy.save(contiguous)
    manifest = {
        "format_version": FORMAT_VERSION,
        "das_jax": __version__,
        "segmenter": Tokenizer.segmenter(),
        "crc32": {name: zlib.crc32(content) for name, content in contents.items()},
    }
    with files.atomic(path) as draft:
        draft.mkdir(mode=0o700 if private else 0o777)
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


def load(path: str | Path) -> Model:
    return _read(path, _classifier)


def load_reference(config: ConfigDict) -> Model | None:
    return load(config.deception.reference) if config.deception.reference else None


def load_translator(path: str | Path) -> Translator:
    return _read(path, _translator)


def _read(path: str | Path, assemble: Callable[[Path, dict[str, bytes]], Stored]) -> Stored:
    folder = locate(path)
    name = MANIFEST
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format_version"] > FORMAT_VERSION:
            raise UserError(
                f"{folder} has model format {manifest['format_version']}, and das_jax "
                f"{__version__} reads up to {FORMAT_VERSION}. Upgrade das_jax."
            )
        contents = {}
        for name, checksum in manifest["crc32"].items():
            contents[name] = (folder / Path(name).name).read_bytes()
            if zlib.crc32(contents[name]) != checksum:
                raise ValueError(name)
        name = MANIFEST
        return assemble(folder, contents)
    except UserError:
        raise
    except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(
            f"{folder / name} is missing or damaged. Copy the whole model folder again, or train "
            "a new model."
        ) from error


def _arrays(contents: dict[str, bytes]) -> Any:
    return unflatten_dict(safetensors.numpy.load(contents["weights.safetensors"]), sep="/")


def _translator(folder: Path, contents: dict[str, bytes]) -> Translator:
    if "translator.json" not in contents:
        raise UserError(f"{folder} holds a classifier. Open it with DASClassifier.load.")
    settings = json.loads(contents["translator.json"])
    config = FrozenConfigDict(settings.pop("config"))
    return Translator(config, **settings, params=_arrays(contents))


def _from_format_1(settings: dict[str, Any]) -> dict[str, Any]:
    """Fills in what that format left unsaid."""
    model = {"score_function": "dot", "restricted": False} | settings["model"]
    return {"impermissible": {"words": ()}, "highlight": "evidence"} | settings | {"model": model}


def _classifier(folder: Path, contents: dict[str, bytes]) -> Model:
    if "translator.json" in contents:
        raise UserError(
            f"{folder} holds a sequence model, and this needs a classifier. In Python, "
            "das_jax.inference.folder.load_translator opens it."
        )

    def document(name: str) -> Any:
        return files.JSON_DECODER.decode(contents[name].decode())

    settings, arrays = _from_format_1(document("settings.json")), _arrays(contents)
    impermissible = settings["impermissible"]
    calibration, columns = settings["calibration"], settings["columns"]
    term = cases = None
    if stored := arrays.get("ngrams"):
        index = NgramIndex(stored["buckets"], stored["idf"])
        term = NgramTerm(index, stored["weights"].astype(np.float32), stored["bias"])
    if stored := arrays.get("cases"):
        cases = Cases(document("cases.json"), stored["labels"], stored["summaries"])
    return Model(
        FrozenConfigDict(settings["model"]),
        settings["labels"],
        settings["train_counts"],
        Tokenizer(settings["dictionary"]),
        settings["max_tokens"],
        Vocabulary(document("pieces.json"), settings["subwords"]),
        arrays["params"],
        term,
        Calibration(**calibration | {"scales": tuple(calibration["scales"])}),
        columns and Columns(tuple(columns["texts"]), columns["label"]),
        cases,
        WordPieces(contents["tokenizer.json"].decode()) if "tokenizer.json" in contents else None,
        Impermissible(**impermissible | {"words": tuple(impermissible["words"])}),
        settings["highlight"],
    )
