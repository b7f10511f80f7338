"""A model folder can be shared: it gives away no identifier from the training texts."""

import pytest
from conftest import TINY, demo_rows, stored, write_rows

from das_jax import config as configs
from das_jax.cli import train
from das_jax.data.identifiers import shaped
from das_jax.inference import folder
from das_jax.text.vocabulary import piece_hash, pieces_of

PLANTED = "4929 1837 4650 9912", "13912345678", "(415) 555-0173", "zeb.quill@mailbox.example"
OTHERS = "5100 2290 7731 0458", "18877700214", "(202) 867-5309", "ann.smyth@postbag.invalid"


def trained_with(identifiers, path):
    rows = demo_rows(4)
    for row in rows[::20]:
        row["text"] += " Zebediah 欧阳锋: card {}, 电话{}, call {} or write to {}.".format(
            *identifiers
        )
    data = write_rows(path / "rows.csv", rows)
    return train.train(configs.load(TINY | {"data.path": data}), path / "run")


@pytest.mark.experiment
def test_identifiers_in_ten_texts_leave_no_trace(tmp_path):
    run = trained_with(PLANTED, tmp_path / "a")
    everything = b"".join(stored(run).values()).lower()
    for text in *PLANTED, "1837 4650", "quill", "zebediah", "欧阳", "wallet":
        forms = text.encode(), text.encode("utf-16-le"), text.encode("unicode_escape")
        assert not any(form in everything for form in forms), text
    listed = folder.load(run).network.vocabulary.hashes
    assert piece_hash("wallet") in listed  # So trying hashes does find what is there.
    for word in "4929", "9912", "13912345678", "0173", "zeb", "quill", "mailbox":
        assert piece_hash(pieces_of(word)[0]) not in listed, word
    # No test of any kind can tell which identifiers the texts had.
    assert stored(trained_with(OTHERS, tmp_path / "b")) == stored(run)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("身份证11010519491231002X", "身份证00000000000000000X"),
        ("tel. +44 20 7946-0958, ６２２２０２", "tel. +00 00 0000-0000, 000000"),
        ("邮箱li_4@163.com。", "邮箱xxxx@xxx.xxx。"),
        ("in 2019, 3.5 mg of B12 and 1500 yuan @ 5%", "in 2019, 3.5 mg of B12 and 1500 yuan @ 5%"),
    ],
)
def test_only_identifiers_are_reduced_to_their_shape(text, expected):
    assert shaped(text) == expected
