"""Files that give a text several labels by repeating it: one row for each text and label."""

import numpy as np

from das_jax.data.examples import Examples, label_set
from das_jax.data.splits import copies

_LEAST_TEXTS = 5
_SHARE_ADJACENT, _SHARE_APART = 0.03, 0.06  # Fewer texts under several labels are conflicts.


def texts_with_several(keys: np.ndarray, codes: np.ndarray) -> int:
    """Counts the texts under several labels, or gives 0 if those are rather disagreements.

    Where people label the same text twice, they mostly agree, so its row stands twice. A file with
    one row for each text and label has no reason to repeat a row.
    """
    distinct, text = np.unique(keys, return_inverse=True)
    labels = int(codes.max(initial=0)) + 1
    pairs, rows = np.unique(text * labels + codes, return_counts=True)
    sizes = np.bincount(pairs // labels)
    several, agreed = int((sizes > 1).sum()), len(np.unique(pairs[rows > 1] // labels))
    adjacent = 2 * ((np.diff(text) == 0) & (np.diff(codes) != 0)).sum() > len(pairs) - len(distinct)
    share = _SHARE_ADJACENT if adjacent else _SHARE_APART
    return several * (
        labels > 2 and several >= max(_LEAST_TEXTS, share * len(distinct), 2 * agreed)
    )


def gathered(examples: Examples) -> tuple[Examples, list[str]]:
    """Makes one row of each text, if labels are sets and yet no row lists more than one."""
    if not examples.several or examples.by_label(len).max(initial=0) > 1:
        return examples, []
    rows, bounds = copies(examples.keys)
    codes = examples.codes[rows]
    if (codes == np.repeat(codes[bounds[:-1]], np.diff(bounds))).all():
        return examples, []
    sets = [
        label_set(label for code in own.tolist() for label in examples.names[code])
        for own in np.split(codes, bounds[1:-1])
    ]
    note = f"One row for each text and label: {len(examples):,} rows hold {len(sets):,} texts."
    return examples[rows[bounds[:-1]]].labelled(sets), [note]
