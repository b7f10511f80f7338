"""A study's folder: the page for raters, the key that unblinds it, and the files they save."""

import json
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from das_jax.data.rows import plain
from das_jax.support import files
from das_jax.support.errors import UserError
from experiments import highlights


def write(out: Path, template: str, key: dict[str, Any], cases: list[Any], **values: Any) -> None:
    if (out / "key.json").exists():
        raise UserError(f"{out} holds a study, whose ratings need its key. Choose another folder.")
    key = {"study": secrets.token_hex(8), **key}
    page = highlights.render(template, study=key["study"], cases=cases, **values)
    files.write_text(out / "rate.html", page, 0o600)
    files.write_json(out / "key.json", key, 0o600)
    print(f"Wrote {len(cases)} cases to {out / 'rate.html'}. Give raters that file alone.")


def read_key(study: Path) -> dict[str, Any]:
    return json.loads(files.existing(study / "key.json").read_bytes())


def collect(key: Mapping[str, Any], paths: Sequence[Path], options: Sequence[int]) -> np.ndarray:
    """[raters, questions]: the place of each answer among that many `options`; -1 for none."""
    raters: dict[str, Path] = {}
    answers = []
    for path in paths:
        try:
            saved = json.loads(files.existing(path).read_bytes())
            if saved["study"] != key["study"]:
                raise UserError(f"{path} belongs to another study. Leave it out.")
            if (rater := plain(saved["rater"])) in raters:
                raise UserError(f"{raters[rater]} and {path} are by one rater. Keep the later.")
            raters[rater] = path
            given = zip(saved["choices"], options, strict=True)
            answers.append([-1 if c is None else range(count).index(c) for c, count in given])
        except UserError:
            raise
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{path} is not as the page saves it. Have it saved again.") from error
    return np.array(answers)


def agreement(answers: np.ndarray) -> tuple[int, float | None]:
    """Of answers [raters, cases]: how many cases all rated, and Fleiss' kappa on those."""
    raters, complete = len(answers), answers[:, (answers >= 0).all(axis=0)]
    if raters < 2 or len(np.unique(complete)) < 2:  # Chance alone would give full agreement.
        return complete.shape[1], None
    votes = (complete[..., None] == np.unique(complete)).sum(axis=0)
    observed = ((votes * (votes - 1)).sum(axis=1) / (raters * (raters - 1))).mean()
    chance = ((votes.sum(axis=0) / votes.sum()) ** 2).sum()
    return len(votes), round(float((observed - chance) / (1 - chance)), 3)
