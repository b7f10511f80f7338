"""The two papers' studies, in which people rate blinded highlights.

python -m experiments.rating export study --data=test.jsonl --models ATT=DIR AS=DIR DAS=DIR
python -m experiments.rating export study --form=questions --data=test.txt --models A=DIR B=DIR
python -m experiments.rating score study ratings-*.json

Raters get study/rate.html and nothing else: study/key.json says which method is which.
"""

import argparse
from pathlib import Path

from das_jax.inference import folder
from das_jax.support.errors import UserError, reported
from experiments import splits
from experiments.rating import choice, questions, study


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(dest="command", required=True)
    exporting, scoring = commands.add_parser("export"), commands.add_parser("score")
    for command in exporting, scoring:
        command.add_argument("study", type=Path, help="The study's folder.")
    exporting.add_argument("--form", default="choice", choices=["choice", "questions"])
    exporting.add_argument("--attribute", default="the person's gender", help="Of question 1.")
    exporting.add_argument("--data", type=Path, required=True, help="Labelled texts.")
    exporting.add_argument("--models", nargs="+", required=True, metavar="NAME=DIR")
    exporting.add_argument("--cases", type=int, default=500)
    exporting.add_argument("--seed", type=int, default=0, help="Of the sample of cases.")
    scoring.add_argument("ratings", type=Path, nargs="+", help="The files that raters saved.")
    flags = parser.parse_args(arguments)
    if flags.command == "score":
        key = study.read_key(flags.study)
        return (questions if "owners" in key else choice).score(flags.study, key, flags.ratings)
    named = dict(given.partition("=")[::2] for given in flags.models)
    if len(named) < len(flags.models) or not all(named.values()) or flags.cases < 1:
        raise UserError("Give --models as NAME=DIR, each under its own name, and --cases from 1.")
    models = {name: folder.load(path) for name, path in named.items()}
    examples = splits.read(flags.data)
    known = [e for e in examples if all(m.labels.number(e.label) >= 0 for m in models.values())]
    if len(models) < 2 or not known:
        raise UserError("A study needs two models or more, and texts with labels that all know.")
    chosen = splits.sample(known, flags.cases, flags.seed)
    if flags.form == "questions":
        return questions.export(models, chosen, flags.study, flags.attribute)
    return choice.export(models, chosen, flags.study)


if __name__ == "__main__":
    with reported():
        main()
