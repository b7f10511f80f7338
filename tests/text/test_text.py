import gzip
import sys
import unicodedata

import numpy as np
import pytest
from builders import awkward_texts as texts
from conftest import SKIPGRAM
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from das_jax.data.examples import Example, Examples
from das_jax.keywords import Keyword, lists, signal
from das_jax.support.errors import UserError
from das_jax.text import batches, ngrams, vectors
from das_jax.text.tokens import Tokenizer, normalise
from das_jax.text.vocabulary import build_vocabulary

tokenize = Tokenizer()


def words(text, tokenizer=tokenize):
    return tokenizer([text]).words_of(0)


def test_chinese_and_other_scripts_in_one_text():
    assert words("被告人盗窃iPhone 13，Don’t say Привет 3.5mg café中国 👩‍⚕️") == [
        *("被告人", "盗窃", "iphone", "13", ",", "don't", "say", "привет", "3.5mg", "café"),
        *("中国", "👩⚕"),
    ]


def test_forms_of_one_word_give_one_token():
    assert words("ＣＡＦÉ cafe\u0301 Ca\u00adfé") == ["café"] * 3
    assert words("被告⼈做Ｂ超") == words("被告人做b超")


@given(st.lists(texts, max_size=4))
def test_offsets_point_into_the_original_and_miss_nothing(batch):
    tokens = tokenize(batch)
    for row, text in enumerate(batch):
        own, done = slice(*tokens.bounds[row : row + 2]), 0
        assert tokens.words_of(row) == words(text)
        for start, end, word in zip(tokens.starts[own], tokens.ends[own], words(text), strict=True):
            assert done <= start < end <= len(text)
            assert all(unicodedata.category(c)[0] in "ZC" for c in text[done:start])
            assert normalise(normalise(text[start:end])) == normalise(word)
            done = end
        assert all(unicodedata.category(c)[0] in "ZC" for c in text[done:])


def test_a_user_dictionary_is_private_to_its_tokenizer(tmp_path):
    path = tmp_path / "words.txt"
    path.write_bytes("甲基苯丙胺片剂 50 n\r\n\r\n持械聚众\r\n二型糖尿病患者 n\r\n".encode("utf-16"))
    dictionary = lists.read_dictionary(path)
    assert dictionary == [("甲基苯丙胺片剂", 50), ("持械聚众", None), ("二型糖尿病患者", None)]
    assert "持械聚众" in words("他持械聚众闹事", Tokenizer(dictionary))
    assert "持械聚众" not in words("他持械聚众闹事")


def test_words_of_letters_and_chinese_stay_whole_in_any_case():
    assert words("做B超和x光") == ["做", "b超", "和", "x光"]
    assert "ct检查" in words("做了Ct检查", Tokenizer([("ct检查", None)]))


def test_dictionary_entries_with_signs_match_as_whole_tokens():
    entries = ["COVID-19", "C++", "C++17", ".NET", "クレジットの", "บัตร"]
    own = Tokenizer([(word, None) for word in entries])
    assert words("感染ｃｏｖｉｄ-19后 c++17, C++ abc++ covid-190 .net", own) == [
        *("感染", "covid-19", "后", "c++17", ",", "c++", "abc", "+", "+"),
        *("covid", "-", "190", ".net"),
    ]
    assert words("บัตรหาย クレジットの", own) == ["บัตร", "หา", "ย", "クレジットの"]


def test_scripts_without_spaces_fall_into_their_parts():
    assert words("カードをなくした") == ["カード", "を", "な", "く", "し", "た"]
    assert words("เงินหายไปok") == ["เงิ", "น", "หา", "ย", "ไป", "ok"]
    assert words("ខ្មែរ") == ["ខ្មែ", "រ"]


def test_the_first_rules_give_the_tokens_of_stored_models():
    old = Tokenizer([("C++", None)], rules=1)
    assert words("做B超 c++ カードをなくした เงินหาย", old) == [
        *("做", "b", "超", "c", "+", "+", "カードをなくした", "เงินหาย")
    ]


def test_a_word_list_that_is_not_utf8_shows_how_it_was_read(tmp_path, caplog):
    (tmp_path / "w.txt").write_bytes("男性\n女性\n少数民族\n".encode("gb18030"))
    assert lists.read_words(tmp_path / "w.txt") == ("男性", "女性", "少数民族")
    assert "read as GB18030: '男性'" in caplog.text


def test_vocabulary_counts_texts_and_composes_unknown_words():
    tokens = tokenize(["secret secret secret cat 盗窃 ,", "cat 盗走 ,", "cats"])
    vocabulary = build_vocabulary(tokens, subwords=True, min_documents=2, max_size=99)
    assert all(map(vocabulary.number, ("cat", "c 盗")))
    assert not any(map(vocabulary.number, ("secret", "p sec", "盗窃", "c 窃")))
    ids, known = vocabulary.encode(["cat", "catalogue", "强盗", ",", "zzz"])
    assert ids.any(axis=1).tolist() == [True, True, True, True, False]
    assert known.tolist() == [True, False, True, False, False]


def test_the_signal_follows_each_texts_label():
    tokens = tokenize(["a b c", "a b c"])
    found = signal.from_keywords(tokens, ["x", "y"], [Keyword("a", "x"), Keyword("c")])
    assert found.tolist() == [1, 0, 1, 0, 0, 1]
    marked = signal.with_rationales(
        found, tokens, Examples.of([Example("", "", "", x) for x in (((2, 3),), ())])
    )
    assert marked.tolist() == [0, 1, 0, 0, 0, 1]


def test_typed_keywords_match_phrases_in_any_case_and_segmentation():
    tokens = tokenize(["A party for Modern Art", "被告人醉酒驾驶机动车"])
    phrases = [Keyword("modern ART"), Keyword("par"), Keyword("酒驾", "y"), Keyword("party", "y")]
    found, matched = signal.from_phrases(tokens, ["x", "y"], phrases, tokenize)
    assert [tokens.words[i] for i in tokens.ids[found]] == ["modern", "art", "醉酒", "驾驶"]
    assert matched.tolist() == [0, 2]


@pytest.mark.parametrize("method", sorted({"lsa", SKIPGRAM}))
def test_word_vectors_repeat_and_group_words_by_their_company(method):
    rng = np.random.default_rng(0)
    topics = [[f"{letter}{n}" for n in range(30)] for letter in "ab"]
    tokens = tokenize([" ".join(rng.choice(topics[n % 2], 40)) for n in range(300)])
    vocabulary = build_vocabulary(tokens, False, 1, 99)
    table, again = (vectors.METHODS[method](tokens, vocabulary, 4, 0) for _ in range(2))
    assert (table == again).all()
    a, b = (vectors.standardised(table)[[vocabulary.number(w) for w in topic]] for topic in topics)
    assert (a @ a.T).mean() > 0 > (a @ b.T).mean()


def test_without_gensim_the_message_names_a_way_out(monkeypatch):
    monkeypatch.setitem(sys.modules, "gensim", None)
    with pytest.raises(UserError, match=r"skipgram needs gensim.*text\.vectors=lsa"):
        vectors.skipgram(tokenize(["a"]), build_vocabulary(tokenize(["a"]), False, 1, 9), 4, 0)


def test_vector_files_as_published(tmp_path):
    vocabulary = build_vocabulary(tokenize(["盗窃 cat dog"]), False, 1, 99)
    text, binary = tmp_path / "v.txt", tmp_path / "v.bin"
    text.write_text("999 2\n\u3000 7 7\n盗窃 1 2 \nCat 3 4\ncat 5 6\n", encoding="utf-8")
    binary.write_bytes(b"1 2\ncat " + np.float32([3, 4]).tobytes())
    rows = [vocabulary.number(word) for word in ("盗窃", "cat", "dog")]
    assert vectors.from_file(text, vocabulary)[rows].tolist() == [[1, 2], [3, 4], [0, 0]]
    if SKIPGRAM == "skipgram":
        assert vectors.from_file(binary, vocabulary)[rows].tolist() == [[0, 0], [3, 4], [0, 0]]
    text.write_text("bird 1 2\nfish 1 3\n")
    with pytest.raises(UserError, match="no word2vec vectors for these texts"):
        vectors.from_file(text, vocabulary)


def test_a_gzipped_vector_file_loses_only_its_bad_lines(tmp_path, caplog):
    vocabulary = build_vocabulary(tokenize(["cat dog new eel"]), False, 1, 99)
    lines = "5 2\nnew york 7 7\ncat 1 2\ndog nan 1\neel 3 4\ndog 5\n"
    (tmp_path / "v.txt.gz").write_bytes(gzip.compress(lines.encode()))
    table = vectors.from_file(tmp_path / "v.txt.gz", vocabulary)
    assert table[[vocabulary.number("cat"), vocabulary.number("eel")]].tolist() == [[1, 2], [3, 4]]
    assert table.sum() == 10
    assert "3 (line 2, line 4, line 6)" in caplog.text


@given(st.lists(st.integers(0, 3000), min_size=1, max_size=50), st.sampled_from([0, 1e3, 1e9]))
def test_batches_hold_every_token_once(lengths, cost):
    lengths = np.array(lengths)
    bounds, edges = np.cumsum([0, *lengths]), batches.choose_lengths(lengths, cost)
    slots = list(batches.plan(lengths, np.arange(len(lengths)), edges, 4, 2048))
    assert sorted(np.concatenate([slot.texts for slot in slots])) == list(range(len(lengths)))
    seen = np.concatenate([at[mask] for at, mask in (batches.positions(bounds, s) for s in slots)])
    assert (np.sort(seen) == np.arange(bounds[-1])).all()
    assert all(slot.rows == 1 or slot.rows * slot.length <= 2048 for slot in slots)


def test_ngram_values_match_scikit_learn_on_chinese_characters():
    from sklearn.feature_extraction.text import TfidfVectorizer

    corpus = ["被告人盗窃盗窃钱包", "被告人醉酒驾驶", "钱包被盗", "醉酒的人"]
    tokens = tokenize(corpus)
    index = ngrams.build_index(tokens, 1, 999)
    starts = ngrams.find(tokens).pairs[tokens.bounds[:-1]]  # scikit-learn has no such feature.
    index.idf[np.isin(index.buckets, starts)] = 0
    ours = index.features(tokens).values.toarray()
    theirs = TfidfVectorizer(analyzer="char", ngram_range=(1, 2), sublinear_tf=True)
    theirs = theirs.fit_transform(corpus).toarray()
    assert_allclose(ours @ ours.T, theirs @ theirs.T, atol=1e-6)


def test_the_ngram_index_keeps_no_word_order_or_long_number_of_one_text():
    def listed(text):
        return ngrams.build_index(tokenize([text, "other"]), 2, 999).buckets.tolist()

    assert listed("alice met bob 盗窃 钱包 13912345678") == listed(
        "钱包 bob 10000000000 盗窃 met alice"
    )


@given(st.lists(texts, min_size=1, max_size=3))
def test_ngram_amounts_are_shared_out_whole(batch):
    tokens = tokenize(batch)
    features = ngrams.build_index(tokens, 1, 999).features(tokens)
    shares = ngrams.split_over_tokens(tokens, features, features.values.data)
    assert_allclose(
        np.bincount(tokens.owners, shares, len(batch)), features.values.sum(1), atol=1e-4
    )
