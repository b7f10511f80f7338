"""Decides from a whole label column how it writes its labels, and whether they are sets."""

import collections
import dataclasses
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from das_jax.data.label_cells import (
    LOOSE_SEPARATORS,
    SEPARATORS,
    Label,
    LabelStyle,
    label_key,
    split,
    written_list,
)
from das_jax.data.rows import is_blank
from das_jax.support.errors import listing

_LEAST_ROWS, _LEAST_SHARE = 2, 0.005  # Fewer rows with several labels are taken for slips.
_LONGEST_CELL, _MOST_CELLS = 2000, 5000  # Of the cells that a separator is judged by.
_SAMPLED_TEXTS, _SAMPLED_CHARACTERS = 1000, 500
_UNFINISHED_ROWS = 50
_CATCH_ALL = {
    "other",
    "others",
    "misc",
    "general",
    "其他",
    "其它",
}  # Every level of a path has one.
_HALVES = re.compile(r"\d+,(0|00|5|50|25|75)")


class Asked(NamedTuple):
    """What the user said: the config's `label_separator`, `several_labels` and `empty_labels`."""

    separator: str = ""
    several: str = "auto"
    empty: str = "auto"


class Survey:
    """Counts a column's distinct cells, and samples the texts with and without a label."""

    def __init__(self) -> None:
        self.cells: collections.Counter[Any] = collections.Counter()  # A blank is None.
        self.texts: dict[bool, list[str]] = {True: [], False: []}  # By whether the cell is empty.
        self.exhaustive = False  # Whether cells answer for every label, so that () is no gap.
        self.repeated = 0  # Texts that have several labels in a row each.
        self.empty_at_end = 0  # Rows after the last one with a label.
        self._seen = dict.fromkeys(self.texts, 0)

    def add(self, value: Any, text: str) -> None:
        """Records one row's cell: a string, a number, a list or a blank."""
        listed = isinstance(value, list)
        cell = None if is_blank(value) else tuple(map(str, value)) if listed else str(value).strip()
        self.cells[cell] += 1
        empty = cell in (None, (), "[]")
        self.empty_at_end = (self.empty_at_end + 1) * empty
        self._seen[empty] += 1
        seen, sample = self._seen[empty], self.texts[empty]
        if len(sample) < _SAMPLED_TEXTS:
            sample.append(text[:_SAMPLED_CHARACTERS])
        elif (slot := hash((seen, 0)) % seen) < _SAMPLED_TEXTS:  # Reservoir sampling.
            sample[slot] = text[:_SAMPLED_CHARACTERS]


def decided(survey: Survey, asked: Asked) -> tuple[LabelStyle, list[str]]:
    """Chooses a column's style, and says what was chosen and how to overrule it."""
    style = _cell_style(survey.cells, asked.separator)
    sizes: collections.Counter[int | None] = collections.Counter()
    as_sets = dataclasses.replace(style, several=True)
    for cell, count in survey.cells.items():
        labels = as_sets.labels_in(list(cell) if isinstance(cell, tuple) else cell)
        sizes[None if labels is None else len(set(map(label_key, labels)))] += count
    blank, empty = sizes.pop(None, 0), sizes[0]
    many = sizes.total() - empty - sizes[1]
    notes = _on_cells(style, asked)

    enough = many + survey.exhaustive * empty + survey.repeated >= max(
        _LEAST_ROWS, _LEAST_SHARE * sizes.total()
    )
    given = many and asked.separator not in ("", "none")
    if asked.several == "drop" or not (enough or given or "keep" in (asked.several, asked.empty)):
        kept = (
            f"One label a text: the {many:,} rows with several are left out. To train on them, add "
            "--config.data.several_labels=keep."
        )
        return style, notes + [kept] * bool(many)

    notes.append(
        f"Several labels a text: {many or survey.repeated:,} texts have more than one. For one "
        "label a text, add --config.data.several_labels=drop."
    )
    empty_is_none = blank_is_none = asked.empty == "keep"
    if asked.empty == "auto":
        # A labelling tool also writes [] for the rows after the last one that anybody has seen.
        unfinished = survey.empty_at_end >= max(_UNFINISHED_ROWS, empty / 2)
        empty_is_none = not (empty and unfinished) or _empty_texts_differ(survey.texts)
        # A file that can write an empty list has no need of a blank for it.
        blank_is_none = bool(blank) and not empty and _empty_texts_differ(survey.texts)
    none = empty * empty_is_none + blank * blank_is_none
    if none:
        notes.append(
            f"{none:,} rows have no label, which is read as: none applies. If they are only not "
            "labelled yet, add --empty_labels=drop."
        )
    if (waiting := empty + blank - none) and asked.empty == "auto":
        notes.append(
            f"{waiting:,} rows have a blank label, which is read as: not labelled yet. If it means "
            "that none applies, add --empty_labels=keep."
        )
    return dataclasses.replace(as_sets, none_applies=bool(none), blank_is_none=blank_is_none), notes


def for_model(
    trained: LabelStyle, names: Sequence[Label], asked: Asked, cells: Iterable[Any] = ()
) -> LabelStyle:
    """The style in which to read any file for a model, whose label names settle most doubts.

    Its label `cells` show what a blank is: no gap only beside names, where no list could be empty.
    """
    blank_is_none = asked.empty == "keep"
    if asked.empty == "auto" and trained.none_applies:
        first: Any = next((cell for cell in cells if not is_blank(cell)), [])
        blank_is_none = not isinstance(first, list) and written_list(str(first).strip()) is None
    separator = asked.separator or trained.separator
    return LabelStyle(
        several=trained.several,
        separator="" if separator == "none" else separator,
        lists=separator != "none",
        whole=tuple(map(str, names)),
        guess=trained.several and not asked.separator,
        none_applies=trained.several and asked.empty != "drop",
        blank_is_none=trained.several and blank_is_none,
    )


def _on_cells(style: LabelStyle, asked: Asked) -> list[str]:
    if not style.separator or asked.separator:
        return []
    but = f", except inside {listing(style.whole, 3)}" * bool(style.whole)
    return [
        f"Label cells are split at {style.separator!r}{but}. To change that, add "
        "--label_separator=CHAR, or --label_separator=none."
    ]


def _cell_style(cells: collections.Counter[Any], separator: str) -> LabelStyle:
    if separator == "none":
        return LabelStyle()
    strings = {cell: count for cell, count in cells.most_common() if isinstance(cell, str)}
    lists = {cell: found for cell in strings if (found := written_list(cell)) is not None}
    # Brackets alone also make names, such as [urgent] and the range [0, 10].
    unlike = len(set(map(len, lists.values()))) > 1
    if not (unlike or any(re.search("""['"]|, .*, """, cell) for cell in lists)):
        lists = {}
    if separator:
        return LabelStyle(separator=separator, lists=bool(lists))
    rest = [cell for cell in strings if cell not in lists and len(cell) <= _LONGEST_CELL]
    judged = {cell: strings[cell] for cell in rest[:_MOST_CELLS]}
    listed = [x for own in (*lists.values(), *cells) if isinstance(own, list | tuple) for x in own]
    trials = [_tried(judged, listed, each) for each in (*SEPARATORS, *LOOSE_SEPARATORS)]
    _, best = max(trials, key=lambda trial: trial[0])
    return dataclasses.replace(best, lists=bool(lists))


def _tried(
    cells: Mapping[str, int], listed: Iterable[Label], separator: str
) -> tuple[int, LabelStyle]:
    """Counts the cells that show a separator to join labels; 0 if too few do.

    They show it when each of their parts is seen to be a name of its own: it fills some cell alone,
    or begins one cell and ends another. The parts of a compound name, or of a path such as
    `billing|refund`, keep their places.
    """
    parts = {cell: split(cell, separator) for cell in cells}
    joined = {cell: list(map(label_key, own)) for cell, own in parts.items() if len(own) > 1}
    if not joined or (all(map(_HALVES.fullmatch, joined)) and "5" in "".join(joined)):
        return 0, LabelStyle()  # The latter are decimal commas.
    firsts, lasts = ({own[at] for own in joined.values()} for at in (0, -1))
    alone = {label_key(own[0]) for own in parts.values() if len(own) == 1}
    alone.update(map(label_key, listed))
    loose = separator in LOOSE_SEPARATORS
    names = alone if loose else alone | (firsts & lasts)
    whole = _compound_names({cell: cells[cell] for cell in joined}, separator, names)
    kept = set(map(label_key, whole))
    names = names | (kept & set(map(label_key, cells)))
    sets = ({*map(label_key, split(cell, separator, kept))} for cell in joined)
    shown = sum(len(own) > 1 and own <= names - _CATCH_ALL for own in sets)
    enough = shown >= (max(3, len(joined) / 4) if loose else len(joined) / 5)
    # Few rows leave most cells with a rare part. Then it is enough that parts change places.
    later = {piece for own in joined.values() for piece in own[1:]}
    moving = len((firsts | alone) & later - _CATCH_ALL)
    mixed = len(joined) > 1 and moving >= max(len(later) / 5, min(2, len(later) / 2))
    if enough or (mixed and not loose):
        return max(shown, 1), LabelStyle(separator=separator, whole=whole)
    return 0, LabelStyle()


def _compound_names(cells: Mapping[str, int], separator: str, names: set[str]) -> tuple[str, ...]:
    """Finds the names that hold the separator: runs of parts of which none is a name itself.

    Only 、 and a comma before a space are written inside names often enough to look for that.
    """
    whole: dict[str, str] = {}
    for cell in sorted(cells, key=len) if separator in ("、", ",") else ():
        run: list[str] = []
        for part in (*split(cell, separator, whole), ""):
            if part and label_key(part) not in names and label_key(part) not in whole:
                run.append(part)
                continue
            name = ("、" if separator == "、" else ", ").join(run)
            likely = name == cell and cells[cell] > 2
            if len(run) > 1 and (likely or (separator == "、" and not run[0].isascii())):
                whole[label_key(name)] = name
            run = []
    return tuple(whole.values())


def _empty_texts_differ(texts: Mapping[bool, list[str]]) -> bool:
    """Whether the texts with an empty label cell can be told from the others.

    Texts to which no label applies can; those that nobody has labelled yet are like the rest.
    """
    from scipy.stats import mannwhitneyu
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import RidgeClassifier
    from sklearn.model_selection import cross_val_predict

    blank_of = {text: blank for blank, own in texts.items() for text in own if text.strip()}
    blank = np.array(list(blank_of.values()), bool)
    if min(blank.sum(), (~blank).sum()) < 5:
        return False
    vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 3), sublinear_tf=True)
    features, ridge = vectorizer.fit_transform(blank_of), RidgeClassifier(class_weight="balanced")
    scores = cross_val_predict(ridge, features, blank, cv=5, method="decision_function")
    test = mannwhitneyu(scores[blank], scores[~blank], alternative="greater")
    area_under_roc = test.statistic / (blank.sum() * (~blank).sum())
    return bool(area_under_roc > 0.75 and test.pvalue < 0.001)
