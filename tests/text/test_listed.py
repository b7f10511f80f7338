"""Which written forms a listed word matches, in the audit and in training."""

import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from das_jax.classifier.prepare import absent_words
from das_jax.data.examples import Example, Examples
from das_jax.text import listed
from das_jax.text.impermissible import Impermissible
from das_jax.text.preprocessing import Preprocessor
from das_jax.text.tokens import Tokenizer

# An entry, and a text with brackets around each match.
CASES = [
    ("muslim", "[Muslims], a [Muslim's], the [Muslims’] and [muslimʼs] non-[muslim] muslin"),
    ("woman", "[women], [Women's] and [WOMAN] womanly"),
    ("women", "a [woman] and an omen"),
    ("lady", "[ladies] laden"),
    ("church", "[churches] Churchill"),
    ("child", "[children's] childish"),
    ("midwife", "[midwives]"),
    ("jews", "a [Jew] with jewels"),
    ("he", "[he's] [he'll] the hen her [ｈｅ] t\u00adhe"),
    ("mr", "[Mr]. and Mrs."),
    ("i", "[I'm] here, as it is"),
    ("m", "I'm [M]"),
    ("new", "[new] news"),
    ("news", "new [news]"),
    ("plan", "[plans] planes"),
    ("don", "[Don] don't"),
    ("homme", "l'[homme]"),
    ("5", "[5] 3.5 55"),
    ("therapist", "the rapist, [therapists]"),
    ("new york", "[New\nYork's] [new-york] [new\u200byork] new, york"),
    ("african-american", "[African Americans]"),
    ("alzheimer's disease", "[Alzheimer’s disease]"),
    ("she", "[s\u200bhe] [s\u200dh\u2060e] [sh\u00ade\u200c] said\u200b[s\ufeffhe] s he"),
    ("s\u200bhe", "[she]"),
    ("josé", unicodedata.normalize("NFD", "[José] Jose")),
    ("strasse", "die [Straße] da"),
    ("青禾镇", "在[青禾镇]上 [青\u200b禾 镇] 青禾，镇"),
    ("他", "[他]们和其他人弹吉他，尤其[他]"),
    ("b", "做[B]超 b12"),
    ("ผู้หญิง", "เขาเป็น[ผู้หญิง]ไทย [ผ\u200bู้\u200bหญิง]"),
    ("ชา", "ดื่ม[ชา] เชา"),
    ("หม", "หมู หมา"),
    ("おんな", "その[おんな]のひと"),
    ("か", "が[か]"),
    ("ムスリム", "彼は[ムスリム]です[ﾑｽﾘﾑ]コミュニティ"),
    ("タイ", "[タイ]人のタイムとネクタイ"),
    ("여성", "[여성이] [여성들은] 여성복"),
    ("\u200b", "a \u200b b"),
]


def unbracketed(marked):
    return marked.replace("[", "").replace("]", "")


@pytest.mark.parametrize(("entry", "marked"), CASES)
def test_an_entry_matches_its_forms_and_no_other_word(entry, marked):
    text = unbracketed(marked)
    _, starts, ends = listed.find([text], [entry]).passages
    for start, end in zip(starts[::-1], ends[::-1], strict=True):
        text = f"{text[:start]}[{text[start:end]}]{text[end:]}"
    assert text == marked


@pytest.mark.parametrize(("entry", "marked"), CASES)
def test_training_blanks_the_same_forms(entry, marked):
    parts = marked.replace("]", "[").split("[")
    expected = "".join(" " * len(part) if n % 2 else part for n, part in enumerate(parts))
    blind = Preprocessor(impermissible=Impermissible((entry,), removed=True))
    assert blind([unbracketed(marked)]).texts == [expected]


def test_a_listed_form_belongs_to_its_own_entry():
    found = listed.find(["hers", "her", "wives'"], ["her", "hers", "wife"])
    assert [list(values) for values in found[1:]] == [[1, 0, 2], [0, 0, 1], ["", "", "'"]]


def test_the_penalty_marks_plurals_too():
    marking = Preprocessor(impermissible=Impermissible(("nun",)))
    assert marking(["two nuns sang"]).marked.tolist() == [False, True, False]


def test_training_finds_a_word_that_stands_only_in_the_plural():
    marking = Preprocessor(impermissible=Impermissible(("nun", "monk")))
    assert absent_words(Examples.of([Example("two nuns sang")]), marking) == ["monk"]


def test_a_model_of_the_first_rules_blanks_what_it_always_did():
    blind = Preprocessor(Tokenizer(rules=1), 0, Impermissible(("nun", "他"), removed=True))
    assert blind(["nuns nun's n\u200bun 其他"]).texts == ["nuns    's n\u200bun 其 "]


def test_blanking_does_not_expose_an_address_and_covers_a_listed_number():
    blind = Preprocessor(impermissible=Impermissible(("church", "90210"), removed=True))
    assert blind(["ann@church.org 90210 a"]).texts == ["xxx@xxxxxx.xxx       a"]
    marking = Preprocessor(impermissible=Impermissible(("90210",)))
    assert marking(["in 90210"]).marked.tolist() == [False, True]


@given(st.text(max_size=12), st.text(max_size=12))
def test_any_entry_is_found_between_spaces_with_offsets_inside_the_text(entry, other):
    text = f"{other} . {entry} ."
    _, starts, ends = listed.find([text], [entry]).passages
    assert bool(len(starts)) == bool(listed.key(entry))
    assert all(0 <= start < end <= len(text) for start, end in zip(starts, ends, strict=True))
