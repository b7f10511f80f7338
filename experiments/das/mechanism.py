"""The two biases that DAS should remove, planted in real text so that their size is known.

    python -m experiments.das.mechanism --data=FOLDER --sets clinc150

Labels are thinned to a Gini coefficient. A made-up word goes with the commonest labels in training,
and with every label in the test. Each seed draws the labels' order and the planting anew.
"""

import dataclasses
import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
import scipy.stats

from das_jax.data.checks import gini
from das_jax.data.corpus import Corpus
from das_jax.data.examples import Example, Examples
from das_jax.support.errors import reported
from experiments import runs, scoring, splits
from experiments.das import curves, settings
from experiments.das.claims import verdict
from experiments.tables import Interval, Spread, Table

WORD = "zorp"
GINIS = (0.1, 0.35, 0.6)
_IN_HEAD, _ELSEWHERE = 0.9, 0.05  # The share of training texts that get the word.
_FEWEST = 3
MEASURES = "Tail F1 without the word", "Tail F1 with the word", "Attention on the word"


def thinned_sizes(available: np.ndarray, wanted: float) -> np.ndarray:
    """Rows for each label, falling geometrically from the first, as near the Gini as they come."""

    def sizes(decay: float) -> np.ndarray:
        falling = np.median(available) * np.exp(-decay * np.linspace(0, 1, len(available)))
        return np.minimum(falling.round().clip(_FEWEST), available).astype(int)

    return min(map(sizes, np.linspace(0, 12, 601)), key=lambda x: abs(gini(x.tolist()) - wanted))


def biased(corpus: Corpus, wanted: float, seed: int) -> Corpus:
    """The test split has every text as it is, and then every text with the word."""
    rng, counts = np.random.default_rng(seed), corpus.train.counts()
    labels = [corpus.labels[n] for n in rng.permutation(len(counts))]
    sizes = thinned_sizes(np.array([counts[label] for label in labels]), wanted)
    head, left, kept = (
        set(labels[: -(-len(labels) // 4)]),
        dict(zip(labels, sizes, strict=True)),
        [],
    )
    for example in splits.sample(corpus.train, len(corpus.train), seed):
        left[example.label] -= 1
        kept += [example] * int(left[example.label] >= 0)

    def planted(example: Example) -> Example:
        words = example.text.split(" ")
        words.insert(rng.integers(len(words) + 1), WORD)
        return Example(" ".join(words), example.label)

    def with_head(examples: Iterable[Example]) -> Examples:
        chances = ((e, _IN_HEAD if e.label in head else _ELSEWHERE) for e in examples)
        return Examples.of([planted(e) if rng.random() < chance else e for e, chance in chances])

    test = Examples.of([*corpus.test, *map(planted, corpus.test)])
    return dataclasses.replace(
        corpus, train=with_head(kept), valid=with_head(corpus.valid), test=test
    )


def _measured(corpus: Corpus, result: dict[str, Any]) -> list[float]:
    half = len(corpus.test) // 2
    judge, answers = scoring.Judge(corpus.test[:half], corpus.train), result["predictions"]
    return [*judge.scores([answers[:half], answers[half:]], "tail_f1"), result["attention"][0]]


def _paired(gaps: np.ndarray) -> Interval:
    """Student's 95% interval over the seeds."""
    reach = scipy.stats.t.ppf(0.975, len(gaps) - 1) * scipy.stats.sem(gaps)
    return Interval(*(gaps.mean() + np.array([0, -reach, reach])).tolist())


def verdicts(name: str, found: np.ndarray) -> Table:
    """`found` is [Ginis, seeds, methods, measures]. DAS should raise F1 and lower attention."""
    rows: list[list[Any]] = []
    for (k, measure), (n, wanted) in itertools.product(enumerate(MEASURES), enumerate(GINIS)):
        rows.append([measure, wanted])
        for other in range(len(settings.MAIN) - 1):
            gaps = found[n, :, -1, k] - found[n, :, other, k]
            rows[-1] += [
                _paired(gaps),
                verdict(_paired(-gaps if measure == MEASURES[-1] else gaps)),
            ]
    header = [x for m in settings.MAIN[:-1] for x in (f"DAS less {m}", f"Better than {m}")]
    return Table(f"The mechanism, {name}", ["Measure", "Gini", *header], rows)


def main(arguments: list[str] | None = None) -> None:
    parser = settings.parser(__doc__, ["clinc150"])
    parser.add_argument("--seeds", type=int, default=5, choices=range(2, 101), metavar="N")
    flags = parser.parse_args(arguments)
    planned = []
    for name in flags.sets:
        whole = splits.load(flags.data, name)
        for wanted, seed in itertools.product(GINIS, range(flags.seeds)):
            corpus = biased(whole, wanted, seed)
            for method in settings.MAIN:
                config = settings.config(name, method, flags, {}, {"seed": seed})
                config = settings.for_share(config, len(whole.train), len(corpus.train))
                called = f"{name}: {method}, Gini {wanted}, seed {seed}"
                planned.append(runs.Run(called, corpus, config, watched=[[WORD]]))
    done = runs.results(planned, flags)
    measured = [_measured(run.corpus, each.result) for run, each in zip(planned, done, strict=True)]
    shape = len(flags.sets), len(GINIS), flags.seeds, len(settings.MAIN), len(MEASURES)
    for name, found in zip(flags.sets, np.reshape(measured, shape), strict=True):
        tables = []
        for k, measure in enumerate(MEASURES):
            rows = [[g, *map(Spread.of, found[n, ..., k].T)] for n, g in enumerate(GINIS)]
            tables.append(Table(f"{name}, {measure}", ["Gini", *settings.MAIN], rows))
            tables[-1].write(flags.out / f"mechanism-{name}-{k + 1}")
        units = ["%", "%", "% of an even share"]
        curves.plot(tables, units, flags.out / f"mechanism-{name}.png")
        verdicts(name, found).write(flags.out / f"mechanism-{name}")


if __name__ == "__main__":
    with reported():
        main()
