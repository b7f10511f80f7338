"""The classification table and the sequence table, with the paper's figures beside ours."""

from collections.abc import Sequence
from typing import Any

from experiments.deception import settings
from experiments.deception.study import Study
from experiments.tables import Spread, Table


class Mass(Spread):
    """The smallest masses are the point, so they keep their digits."""

    def __str__(self) -> str:
        if self.mean >= 0.5:
            return super().__str__()
        return f"{self.mean:.1g}" + ("" if self.sd is None else f" ± {self.sd:.1g}")


def _percent(results: Sequence[dict], name: str, kind: type[Spread] = Spread) -> Spread | None:
    values = [100 * result[name] for result in results if result.get(name) is not None]
    return kind.of(values) if values else None


def classification(study: Study) -> Table:
    rows: list[list[Any]] = []
    for model, setting in study.rows:
        results = study.results(model, setting)
        seen = results if setting != settings.REMOVED else []
        masses = (_percent(seen, name, Mass) for name in ("attention_mass", "attention_mass_max"))
        short = sum(result["fell_short"] for result in results)
        rows.append(
            [
                *(model, setting + " *" * bool(short), len(results)),
                *(_percent(results, "accuracy"), *masses, _percent(seen, "muted_accuracy")),
                settings.PUBLISHED[study.name][model].get(setting),
            ]
        )
    header = [
        "Model",
        "Setting",
        "Seeds",
        "Accuracy",
        "Mass",
        "Largest head",
        "Muted",
        "The paper's",
    ]
    resplit = " (dev and test, split anew)" * study.data.name.endswith("anew)")
    return Table(f"Classification, {study.name}{resplit}", header, rows)


def sequences(study: Study) -> Table:
    score, title = ("accuracy", "Token accuracy") if study.data.generated else ("bleu", "BLEU")
    rows = []
    for model, setting in study.rows:
        results = study.results(model, setting)
        scores = _percent(results, score), _percent(results, "attention_mass", Mass)
        published = settings.PUBLISHED[study.name][model].get(setting)
        rows.append([setting, len(results), *scores, published])
    marks = ["generated"] * study.data.generated + [study.flags.preset]
    header = ["Setting", "Seeds", title, "Mass", "Published"]
    return Table(f"Sequences, {study.name} ({', '.join(marks)})", header, rows)
