"""The learning curve: the default model beside an SVM, a frozen encoder and SetFit.

python -m experiments.few_rows --data DIR [--rows 100 1000] [--draws 3] [--systems ours setfit]

`--rows 0` trains on a whole set, with the pretrained term forced on.
"""

import collections
import functools
from pathlib import Path
from typing import Any

import numpy as np

from das_jax import config as configs
from das_jax.data import loading
from das_jax.data.examples import Example
from das_jax.support.store import TEMPORARY
from experiments import sweep
from experiments.few_rows import encoded, systems

SYSTEMS = {
    "svm": systems.ngram_svm,
    "frozen": systems.frozen,
    "setfit": systems.setfit,
    "ours": systems.ours,
}
_TUNING_ROWS = 500


@functools.cache
def shuffled(path: Path) -> list[list[Example]]:
    """A set's training and test rows, in a fixed random order."""
    parts = loading.load(configs.load({"data.path": path}), TEMPORARY).parts
    rng = np.random.default_rng(0)
    return [[*parts[name][rng.permutation(len(parts[name]))]] for name in ("train", "test")]


def draw(
    path: Path, rows: int, number: int, test_rows: int | None, unlabelled: int, unused: bool
) -> systems.Draw:
    """Random training rows, so some labels may have none. A draw's smaller sizes lie within it."""
    train, test = shuffled(path)
    tuning, pool = train[:_TUNING_ROWS], train[_TUNING_ROWS:]
    pool = [pool[row] for row in np.random.default_rng(number).permutation(len(pool))]
    more = [example.text for example in pool[rows : rows + unlabelled]]
    test = pool[rows + unlabelled :] if unused else test
    return systems.Draw(pool[:rows] if rows else train, tuning, test[:test_rows], number, more)


def main(arguments: list[str] | None = None) -> None:
    parser = sweep.parser(__doc__, ["banking77", "clinc150", "cmedtc", "legal"])
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 200, 500, 1000, 4000])
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--test_rows", type=int, help="Score a sample of the test split.")
    parser.add_argument("--unlabelled", type=int, default=0, help="More rows, without labels.")
    parser.add_argument("--systems", nargs="*", choices=SYSTEMS, default=["svm", "frozen", "ours"])
    parser.add_argument("--unused", action="store_true", help="Score unused training rows.")
    parser.add_argument("--earlier", type=Path, help="A checkout of a release to train too.")
    flags = parser.parse_args(arguments)
    if flags.unused and 0 in flags.rows:
        parser.error("--rows 0 leaves no row for --unused.")
    options = flags.test_rows, flags.unlabelled, flags.unused
    chosen = [*flags.systems, *([str(flags.earlier)] if flags.earlier else [])]

    def work(name: str, rows: int, number: int, system: str, folder: Path) -> systems.Scores:
        drawn = draw(flags.data / name, rows, number, *options)
        if system not in SYSTEMS:
            return systems.earlier(drawn, flags.earlier, folder)
        with encoded.kept_in(flags.out / "vectors" / name):
            return SYSTEMS[system](drawn) if rows else systems.ours(drawn, forced=True)

    cases = [
        (name, rows, number, system)
        for number in range(flags.draws)
        for name in flags.sets
        for rows in flags.rows
        for system in (chosen if rows else ["ours"])
    ]
    jobs = [
        sweep.Job(f"few_rows {case}", [*case, *options], functools.partial(work, *case))
        for case in cases
    ]
    found: dict[Any, Any] = collections.defaultdict(lambda: collections.defaultdict(list))
    for case, done in zip(cases, sweep.run(jobs, flags), strict=True):
        for column, scores in done.result.items():
            found[case[:2]][column].append(scores)
    for (name, rows), columns in found.items():
        print(f"{name}, {rows or 'all'} rows")
        for column, results in columns.items():
            print(f"  {column}: {_summary(results)}")


def _summary(results: list[dict[str, Any]]) -> str:
    parts = []
    for name in "accuracy", "macro_f1", "answered":
        if values := [100 * result[name] for result in results if name in result]:
            spread = f" ± {np.std(values, ddof=1):.1f}" if len(values) > 1 else ""
            parts.append(f"{name} {np.mean(values):.1f}{spread}")
    if answered := sum(result.get("answered_rows", 0) for result in results):
        parts.append(f"{sum(x['answered_right'] for x in results) / answered:.1%} of those right")
    parts += [result["choice"]["outcome"] for result in results if result.get("choice")]
    parts += [f"{x['cpu_seconds']:.0f} CPU s" for x in results if "cpu_seconds" in x]
    return ", ".join(parts)


if __name__ == "__main__":
    main()
