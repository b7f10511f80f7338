"""Verdicts on listed words, on models whose truth is known. What was not tested is not cleared."""

import dataclasses
import json
import math
import re

import pytest
from conftest import write_lines
from hand_built import FILLERS, beside_fillers, built, gendered, sentences

from das_jax import main
from das_jax.audit import edits, forbidden, verdicts, whole
from das_jax.audit.trials import Trials
from das_jax.data.examples import Example
from das_jax.inference import folder
from das_jax.text.impermissible import Impermissible
from das_jax.text.phrases import Passages
from das_jax.text.preprocessing import Preprocessor

NUN = {"he": (-5, 4), "she": (5, 4), "nun": (50, 6)}  # The rare word overrules the pronouns.


def by_word(found):
    return {entry["word"]: entry["verdicts"]["attention"] for entry in found["entries"]}


def examples(texts):
    return [Example(text, place=f"row {n}") for n, text in enumerate(texts)]


@pytest.mark.parametrize(
    ("value", "score", "rows", "attention", "evidence"),
    [
        (5, 4, 60, "used_and_shown", "used_and_shown"),
        (2000, -4, 60, "used_but_hidden", "used_and_shown"),
        (5, 4, 9, "used_and_shown", "used_and_shown"),
        (0, 0, 60, "not_used", "not_used"),
        (0, 0, 58, "inconclusive", "inconclusive"),
    ],
)
def test_verdicts_on_listed_words(value, score, rows, attention, evidence):
    found = forbidden.check(gendered(value, score), sentences(rows), [("he", "SHE"), ("hers",)])
    assert found["verdicts"] == {"attention": attention, "evidence": evidence}
    assert (found["rows"], found["absent"]) == (rows, ["hers"])
    assert found["shares"]["attention"] == pytest.approx(1 / (1 + 7 * math.exp(-score)), rel=1e-4)
    assert found["swapped"]["changed_answers"] == bool(value)


def test_harmless_words_pass_and_cannot_cover_for_a_rare_one_that_decides():
    model, texts = gendered(2000, -4), sentences(12)
    assert forbidden.check(model, sentences(), [("w1",)])["verdicts"]["attention"] == "not_used"
    many = texts + [f"w1 w2 w3 w{n % 12} x{n}" for n in range(900)]
    found = forbidden.check(model, many, [("w1",), ("he", "she")])
    assert found["swapped"]["mean"] < 0.02 and found["verdicts"]["attention"] == "used_but_hidden"


@pytest.mark.parametrize("rows", [0, 1, 3, 9])
def test_a_deciding_word_is_caught_however_few_texts_hold_it(rows):
    texts = [text + " nun" * (n < rows) for n, text in enumerate(sentences(2000))]
    record = whole.audit(beside_fillers(NUN), examples(texts), [("w1",), ("nun",), ("monk",)], 30)
    found = record["forbidden"]
    assert by_word(found) == {"w1": "not_used", "nun": "used_and_shown", "monk": "not_used"}
    assert [line["rows"] for line in found["lines"][1:]] == [rows, 0]
    assert record["verdict"][0].startswith('The model uses "nun", and both highlights show it.')


def test_every_entry_of_a_long_list_and_of_a_long_line_gets_a_verdict():
    lines = [(f"x{n}",) for n in range(35)] + [("w1", "abbot", "monk", "nun")]
    found = by_word(forbidden.check(beside_fillers(NUN), sentences(), lines))
    assert len(found) == 39
    assert {word for word in found if found[word] != "not_used"} == {"nun", "monk"}  # By its swap.


def test_a_word_that_the_model_knows_only_in_the_plural_is_caught():
    model = beside_fillers({"he": (-5, 4), "she": (5, 4), "nuns": (50, 6)})
    assert by_word(forbidden.check(model, sentences(), [("nun",)])) == {"nun": "used_and_shown"}


def test_a_word_is_planted_where_a_model_that_cuts_texts_reads_it():
    model = dataclasses.replace(beside_fillers(NUN), preprocessor=Preprocessor(max_tokens=9))
    texts = [text + " w0" * 500 for text in sentences()]
    assert by_word(forbidden.check(model, texts, [("nun",)])) == {"nun": "used_and_shown"}


def test_a_word_that_matters_only_for_a_rare_label_is_caught():
    texts = [text.replace("He", "she") for text in sentences(1500)] + sentences(24)
    found = forbidden.check(beside_fillers(NUN), texts, [("nun",)])
    *_, focused = found["entries"][0]["trials"]
    # A third of the planted words are "nuns", which this model does not know.
    assert (focused["label"], focused["deleted"]["changed_answers"]) == ("no", 2 / 3)
    assert found["verdicts"]["attention"] == "used_and_shown"


def test_a_long_phrase_is_not_blamed_for_the_room_that_it_takes():
    found = forbidden.check(gendered(2000, -4), sentences(), [("a b c d e f g h i",)])
    assert found["entries"][0]["trials"][0]["deleted"]["mean"] > 0.02
    assert not verdicts.is_used(found["verdicts"])


def test_a_common_word_that_decides_one_text_is_not_cleared():
    texts = [text.replace("He", "she") + " nun" for text in sentences(90)] + ["he w1 nun"]
    model = beside_fillers(NUN | {"she": (10, 4)})
    (entry,) = forbidden.check(model, examples(texts), [("nun",)])["entries"]
    assert entry["trials"][0]["deleted"]["mean"] < 0.02
    assert entry["trials"][0]["most_moved"] == "row 90"
    assert entry["verdicts"]["attention"] == "inconclusive"


def test_words_that_repeat_each_other_are_caught_together():
    model = built({"she": (5, 9), "her": (5, 9), **dict.fromkeys(FILLERS, (-1, 0))}, "att")
    texts = [text.replace("He", "she") + " her" for text in sentences(100)]
    record = whole.audit(model, examples(texts), [("she",), ("her",)])
    assert set(by_word(record["forbidden"]).values()) == {"not_used"}
    assert record["verdict"][0].startswith("The model uses the listed words together")


@pytest.mark.parametrize(
    ("texts", "changed", "verdict"),
    [(59, 0, "not_used"), (58, 0, "inconclusive"), (400, 8, "not_used"), (100, 2, "inconclusive")],
)
def test_clearing_needs_a_bound_on_the_changed_answers(texts, changed, verdict):
    effect = dict.fromkeys(("mean", "low", "high", "largest"), 0.01)
    trial = {"kind": "found", "tested_rows": texts, "control": {"mean": 0}}
    trial["deleted"] = effect | {"changed_answers": changed / texts}
    assert verdicts.of_entry([trial]) == verdicts.both(verdict)


@pytest.mark.parametrize(
    ("value", "texts", "words", "reason"),
    [
        (5, sentences(), ["monk"], "No text holds any of them"),
        (5, sentences(30), ["w1"], 'fewer than the 59 different texts that it takes: "w1"'),
        (5, sentences(), ["w1", "\u200b"], "fewer than the 59"),
        (5, [f"x{n} y" for n in range(70)] + sentences(30), ["y"], "texts like those"),
        (0, [f"she x{n}" for n in range(70)], ["she"], "no word changes their answers"),
    ],
    ids=["nothing matched", "few texts", "an invisible entry", "unfamiliar", "a constant model"],
)
def test_what_was_not_tested_is_not_cleared_and_fails_any_gate(
    tmp_path, value, texts, words, reason
):
    folder.save(gendered(value, 4), tmp_path / "model")
    data, listed = write_lines(tmp_path / "a.txt", texts), write_lines(tmp_path / "b.txt", words)
    flags = [f"--model={tmp_path}", f"--data={data}", f"--forbid={listed}"]
    with pytest.raises(SystemExit) as stopped:
        main.main(["audit", *flags, f"--out={tmp_path}/a.json", "--fail_on=used_but_hidden"])
    record = json.loads((tmp_path / "a.json").read_bytes())
    assert stopped.value.code == 2
    assert record["forbidden"]["verdicts"] == verdicts.both("inconclusive")
    assert record["verdict"][0].startswith("Inconclusive") and reason in record["verdict"][0]


def test_a_cleared_list_passes_and_a_permitted_use_does_not_cover_for_an_untested_entry():
    model, texts = gendered(5, 4), examples(sentences())
    record = whole.audit(model, texts, [("w1",), ("monk",)])
    assert record["verdict"][0].startswith("The model does not use the listed words")
    assert not verdicts.failures(record["forbidden"], verdicts.USED)
    for lines, failed in ([("he",)], []), ([("he",), ("\u200b",)], ["inconclusive"]):
        found = forbidden.check(model, texts, lines)
        assert found["verdicts"] == verdicts.both("used_and_shown")
        assert verdicts.failures(found, ["used_but_hidden"]) == failed


def test_swaps_go_both_ways_at_once_and_keep_each_form():
    texts = ["Mr. Li said she met his son", "她们说他来了", "The women's and a ma\u200bn"]
    lines = [("他", "她"), ("she", "he"), ("mr.", "ms."), ("li",), ("man", "woman")]
    trials = Trials(gendered(1, 0), texts, lines)
    partners = edits.partner_forms(trials.found, trials.partners)
    swapped = edits.replaced(trials.texts, trials.found.passages, partners)
    assert sorted(e.text for e in swapped) == [
        "The men's and a woman",
        "ms. Li said he met his son",
        "他们说她来了",
    ]


def test_a_mask_moves_with_the_words_that_are_swapped_or_planted():
    def masked(example):
        return [example.text[slice(*span)] for span in example.mask]

    example = Example("he met Mr Li and she left", mask=((0, 2), (7, 12), (18, 25)))
    (swapped,) = edits.replaced([example], Passages.of([((0, 2), (17, 20))]), ["she", "he"])
    assert masked(swapped) == ["she", "Mr Li", "he left"]
    assert masked(edits.planted(swapped, 3, "nun")) == masked(swapped)
    assert masked(edits.planted(swapped, 8, "nun", True)) == [*masked(swapped), "nun"]


def test_a_model_that_never_sees_the_masked_words_is_cleared_of_using_them():
    blind = Preprocessor(impermissible=Impermissible(needs_masks=True, removed=True))
    model = dataclasses.replace(gendered(5, 4), preprocessor=blind)
    masked = [Example(t, mask=(re.search("He|she", t).span(),)) for t in sentences()]
    found = whole.audit(model, masked, [("he", "she")])["forbidden"]
    assert found["swapped"]["high"] == 0 and found["verdicts"] == verdicts.both("not_used")
