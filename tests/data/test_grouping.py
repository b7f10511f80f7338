"""Copies, groups and times: rows that belong together stay on one side of every split."""

import collections

import numpy as np
import pytest
from builders import invented
from conftest import write_rows

from das_jax import config as configs
from das_jax.data import near_copies
from das_jax.data.corpus import load_corpus
from das_jax.support.errors import UserError

PAIRS = invented(300)
TEXTS = [text for text, _ in PAIRS]


def clusters(texts):
    return near_copies.clusters(near_copies.sketch(texts))


def chinese(text):
    return "".join(
        chr(0x4E00 + ord(a) * 128 + ord(b)) for a, b in zip(text[::2], text[1::2], strict=False)
    )


def load(tmp_path, rows, **fields):
    path = write_rows(tmp_path / "rows.csv", rows)
    return load_corpus(configs.load({"data": {"path": path, **fields}}))


def with_column(name, value):
    return [{"text": text, "label": label, name: value(n)} for n, (text, label) in enumerate(PAIRS)]


def homes(corpus):
    """Each text's split, or its fold."""
    found = {text: name for name, split in corpus.splits.items() for text in split.texts}
    if corpus.folds is not None:
        found |= dict(zip(corpus.train.texts, corpus.folds.tolist(), strict=True))
    return found


@pytest.mark.parametrize(
    ("texts", "changes"),
    [
        (TEXTS, ["Hi, {} Ticket 10{n}", "Good morning team! {} (ref. #7{n})", "{} thanks"]),
        (TEXTS, ["{}", "{} xq{n}z", "  {}!!"]),
        ([*map(chinese, TEXTS)], ["医生您好，{}谢谢", "请问{}，单号{n}", "{}？"]),
    ],
    ids=["greetings", "codes", "chinese"],
)
def test_near_copies_cluster_and_other_texts_do_not(texts, changes):
    copies = [change.format(text, n=n) for n, text in enumerate(texts) for change in changes]
    found = clusters(copies).reshape(-1, 3)
    assert (found == found[:, :1]).all() and len(set(found[:, 0])) == len(texts)


def test_a_shared_template_does_not_join_texts_that_differ():
    template = "The court finds that on the said day the defendant {}, as the evidence shows. " * 2
    found = clusters([template.format(text, "acted so") for text in TEXTS])
    assert len(set(found)) == len(TEXTS)


@pytest.mark.parametrize("folds", [0, 5])
def test_near_copies_share_a_side_and_count_once(tmp_path, folds):
    greetings = "Hello", "Dear sir", "Good evening"
    rows = [{"text": f"{x} {text}", "label": label} for text, label in PAIRS for x in greetings]
    corpus = load(tmp_path, rows, folds=folds)
    home = homes(corpus)
    assert all(len({home[f"{x} {text}"] for x in greetings}) == 1 for text in TEXTS)
    assert len(set(home.values())) == (folds or 3)
    assert sum(split.once().sum() for split in corpus.splits.values()) == len(TEXTS)


@pytest.mark.parametrize("folds", [0, 5])
@pytest.mark.parametrize(
    ("name", "form", "fields"),
    [
        ("PatientID", "{}", {}),
        ("案号", "（2020）刑初{}号", {}),
        ("ref", "DOC-{:04}", {}),
        ("ward", "{}", {"group_column": "Ward"}),
    ],
)
def test_a_group_stays_on_one_side_and_the_run_says_so(tmp_path, name, form, fields, folds):
    corpus = load(tmp_path, with_column(name, lambda n: form.format(n // 5)), folds=folds, **fields)
    home = homes(corpus)
    assert all(home[text] == home[TEXTS[n - n % 5]] for n, text in enumerate(TEXTS))
    assert len(set(home.values())) == (folds or 3)
    assert any(
        "are kept apart" in note and name in note.replace("Ward", name) for note in corpus.notes
    )


@pytest.mark.parametrize(
    ("name", "value", "fields"),
    [
        ("id", lambda n: n, {}),
        ("source", lambda n: n % 3, {}),
        ("team", lambda n: ("training", "testing", "sales")[n % 3], {}),
        ("label_id", lambda n: PAIRS[n][1][1], {}),
        ("patient", lambda n: n // 5, {"group_column": "none"}),
    ],
)
def test_row_numbers_and_categories_are_no_groups(tmp_path, name, value, fields):
    corpus = load(tmp_path, with_column(name, value), **fields)
    assert len(set(corpus.train.groups)) == len(TEXTS)


def test_a_column_that_plainly_is_the_split_is_used(tmp_path):
    rows = with_column("Fold", lambda n: ("Train", "train", "DEV", "test")[n % 4])
    home = homes(load(tmp_path, rows, folds=0))
    assert [home[text] for text in TEXTS] == ["train", "train", "valid", "test"] * 75
    with pytest.raises(UserError, match=r"row \d+.*'tset'.*train, valid or test"):
        load(tmp_path, with_column("split", lambda n: "tset" if n == 9 else "train"))


def test_the_latest_rows_are_the_test(tmp_path):
    days = np.datetime64("2023-06-01") + np.random.default_rng(0).permutation(len(TEXTS))
    rows = with_column("day", lambda n: f"{days[n].item():%Y/%m/%d}".replace("/0", "/"))
    home = homes(load(tmp_path, rows, time_column="day"))
    in_order = [home[TEXTS[n]] for n in np.argsort(days)]
    assert in_order == ["train"] * 180 + ["valid"] * 60 + ["test"] * 60
    with pytest.raises(UserError, match="year first"):
        load(tmp_path, with_column("day", lambda n: "03/04/2024"), time_column="day")
    with pytest.raises(UserError, match="--time_column"):
        load(tmp_path, rows, time_column="date")


def test_few_rows_are_all_trained_on_in_even_folds(tmp_path):
    corpus = load(tmp_path, with_column("note", lambda n: ""))
    assert (len(corpus.train), len(corpus.valid), len(corpus.test)) == (300, 0, 0)
    sizes = collections.Counter(zip(corpus.train.labels, corpus.folds, strict=True))
    assert np.bincount(corpus.folds).tolist() == [30] * 10
    assert all(abs(n - corpus.train.counts()[label] / 10) < 1 for (label, _), n in sizes.items())
