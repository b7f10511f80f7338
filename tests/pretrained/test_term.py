"""The pretrained term in a model: its evidence, its choice, and its download."""

import dataclasses
import pickle
import shutil
import types

import huggingface_hub
import numpy as np
import pytest
import scipy.sparse
from builders import awkward_texts
from conftest import TINY, TINY_BERT, demo_rows, load, write_rows
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression

from das_jax import DASClassifier
from das_jax import config as configs
from das_jax.classifier.gate import Gate
from das_jax.classifier.held_out import Calibrated
from das_jax.classifier.prepare import prepare
from das_jax.classifier.pretrained import choice, head
from das_jax.classifier.pretrained.term import PretrainedTerm
from das_jax.classifier.term import NOTHING, Contrast
from das_jax.cli import flags, train
from das_jax.config import encoders
from das_jax.data.corpus import load_corpus
from das_jax.inference import folder
from das_jax.pretrained import hub, sentences
from das_jax.support.errors import UserError

TEXTS, LABELS = zip(*(row.values() for row in demo_rows(4)), strict=True)


@pytest.fixture(scope="module", autouse=True)
def in_float32():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sentences, "has_fast_bfloat16", lambda: False)
        yield


@pytest.fixture(scope="module")
def run(tmp_path_factory, in_float32):
    """A cross-fitted run whose encoder has since been removed, and the lines that it said."""
    root, said = tmp_path_factory.mktemp("term"), []
    fields = {
        "data": {"path": write_rows(root / "rows.jsonl", demo_rows(4)), "folds": 2},
        "pretrained": {"enabled": True, "encoder": shutil.copytree(TINY_BERT, root / "encoder")},
    }
    path = train.train(configs.load(TINY, fields), root / "run", say=said.append)
    shutil.rmtree(root / "encoder")
    return path, said


@pytest.fixture(scope="module")
def forced(run):
    return folder.load(run[0])


@pytest.fixture
def mock_hub(tmp_path, monkeypatch):
    """A hub that has the tiny BERT under every name, and the list of its downloads."""
    cache, downloads = tmp_path / "hub", []

    def cached(name, file, revision):
        path = cache / name.replace("/", "--") / "snapshots" / revision / file
        return str(path) if path.is_file() else path

    def download(name, file, revision):
        if not isinstance(path := cached(name, file, revision), str):
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(TINY_BERT / file, path)
            downloads.append((file, revision))
        return path

    def metadata(url, timeout):
        if not url.endswith(hub.FILES):
            error = OSError()
            error.response = types.SimpleNamespace(status_code=404)
            raise error
        return types.SimpleNamespace(size=91e6)

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", cached)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", metadata)
    return downloads


def considered(config, **fields):
    config = configs.load(config, fields)
    corpus = load_corpus(config)
    return choice.with_encoder(corpus, prepare(corpus, config))


def test_the_run_says_what_the_term_gained_and_cost(run, forced):
    recorded = load(run[0], "metrics.json")["valid"]["pretrained"]
    assert recorded["outcome"] == "forced"
    (line,) = (line for line in run[1] if line.startswith("Pretrained term"))
    assert f"{recorded['accuracy']:.1%} with it and {recorded['accuracy_without']:.1%} " in line
    assert "times as long" in line
    chosen = forced.terms["pretrained"].logits(forced.preprocessor(TEXTS)).argmax(1)
    assert np.mean([forced.labels[n] for n in chosen] == np.array(LABELS)) > 0.45  # Of 6 labels.
    assert not any(str(run[0].parent).encode() in x.read_bytes() for x in run[0].glob("model/*"))


@given(awkward_texts)
def test_evidence_sums_to_the_score(forced, text):
    alone = dataclasses.replace(forced, scales={"network": 0, "ngrams": 0, "pretrained": 1})
    texts = [text, "robbed a shop " * 30 + text]
    for found in alone.explain(texts), alone.explain(texts, 1, 2):
        summed = np.bincount(found.tokens.owners, found.evidence, 2)
        assert_allclose(found.bias + summed, found.score, atol=1e-4)


def test_evidence_points_at_the_words_whose_deletion_matters(forced):
    term, texts = forced.terms["pretrained"], forced.preprocessor(TEXTS[:40])
    contrast = Contrast(term.logits(texts).argmax(1), np.full(40, -1))
    split, tokens = term.split(texts, contrast), texts.tokens

    def after_deleting(pick):
        own = np.split(split.evidence, tokens.bounds[1:-1])
        kept = np.delete(np.arange(len(tokens.ids)), np.add(tokens.bounds[:-1], [*map(pick, own)]))
        return contrast.of(term.logits(texts.keep(np.arange(40), kept, tokens.lengths - 1))).mean()

    assert after_deleting(np.argmax) + 0.3 < after_deleting(np.argmin)
    gradients = term.gradients(texts, contrast)
    assert_allclose(np.bincount(tokens.owners, gradients.integrated), gradients.change, atol=0.02)


def test_each_text_is_encoded_once_and_saving_changes_no_answer(tmp_path, monkeypatch):
    encoded, pooled = [], sentences.SentenceEncoder.pooled

    def counted(self, inputs):
        encoded.append((len(inputs.bounds) - 1) * (self.memory is not None))
        return pooled(self, inputs)

    monkeypatch.setattr(sentences.SentenceEncoder, "pooled", counted)
    monkeypatch.setattr("das_jax.audit.faithfulness.with_best_highlight", lambda x, _: (x, {}))
    fields = {"data.folds": 2, "pretrained": {"enabled": True, "encoder": TINY_BERT}}
    fitted = DASClassifier(TINY | fields).fit(TEXTS, LABELS)
    assert len(TEXTS) / 2 < sum(encoded) <= len(TEXTS) + len(set(LABELS))
    assert fitted.model_.terms["pretrained"].encoder.memory is None
    fitted.save(tmp_path / "model")
    for copy in DASClassifier.load(tmp_path / "model"), pickle.loads(pickle.dumps(fitted)):
        assert_array_equal(copy.predict_proba(TEXTS), fitted.predict_proba(TEXTS))


@pytest.mark.parametrize("several", [False, True])
def test_the_head_is_weighted_logistic_regression(several):
    rng = np.random.default_rng(0)
    vectors, weights = np.float32(rng.normal(size=(90, 5)) / 2), rng.uniform(0.5, 2, 90)
    gold = (vectors[:, :3] + rng.normal(size=(90, 3)) / 2).argmax(1)
    targets = scipy.sparse.csr_array(np.eye(3)[gold])
    found = head.solve(vectors, targets, weights, np.zeros(3), several)
    reference = LogisticRegression(C=20, fit_intercept=False, tol=1e-8)
    expected = reference.fit(vectors, gold == 0 if several else gold, weights).coef_.T
    assert_allclose(found[:, : expected.shape[1]], expected, atol=0.06)


@pytest.mark.parametrize(
    ("lead", "rows", "outcome"), [(3, 200, "kept"), (0.02, 200, "dropped"), (3, 1, "dropped")]
)
def test_the_term_is_kept_only_for_a_clear_gain(forced, lead, rows, outcome):
    rng = np.random.default_rng(0)
    gold, logits = rng.integers(6, size=rows), rng.normal(size=(rows, 6))
    better, plain = (
        Calibrated(
            {"sum": 1}, forced.rule, None, None, {"sum": logits + gain * np.eye(6)[gold]}, gold, []
        )
        for gain in (1 + lead, 1)
    )
    assert choice.judged(choice.Choice("kept", "x"), better, plain).outcome == outcome
    assert choice.judged(choice.Choice("forced", "x"), plain, better).is_used


def test_self_training_averages_away_the_noise_of_few_rows():
    rng = np.random.default_rng(0)
    gold = np.arange(1000) % 2
    cloud = np.float32(rng.normal(size=(1000, 40)) + np.outer(5 * gold - 2.5, np.eye(40)[0])) / 7
    labelled = cloud[:4], scipy.sparse.csr_array(np.eye(2)[gold[:4]]), np.ones(4)
    before = head.solve(*labelled, np.zeros(2), False)
    after = head.self_trained(before, np.zeros(2), labelled, cloud[4:500])
    errors = [np.mean((cloud[500:] @ each).argmax(1) != gold[500:]) for each in (before, after)]
    assert errors[1] < 0.85 * errors[0]


def test_unlabelled_rows_are_used_unless_they_copy_a_labelled_one(config, tmp_path):
    new = ["a barn by the river", "the old mill was sold", "a barn by the river"]
    blank = [{"text": text, "label": ""} for text in (*new, TEXTS[0].upper())]
    config.data.path = str(write_rows(tmp_path / "some.csv", demo_rows(4) + blank))
    data, chosen = considered(config, pretrained={"enabled": True, "encoder": TINY_BERT})
    assert "learned from 2 rows without a label" in chosen.note
    alone = dataclasses.replace(data, unlabelled=None)
    assert np.abs(PretrainedTerm.fit(data).weights - PretrainedTerm.fit(alone).weights).max() > 0.01


def test_the_term_serves_several_labels_a_text():
    strings, labels = zip(*(row.values() for row in demo_rows(7)), strict=True)
    is_english = [text.isascii() for text in strings]
    sets = [[label, *["English"] * more] for label, more in zip(labels, is_english, strict=True)]
    fields = {"pretrained": {"enabled": True, "encoder": TINY_BERT}}
    model = DASClassifier(TINY | fields).fit(strings, sets).model_
    term, texts = model.terms["pretrained"], model.preprocessor(strings)
    label = model.labels.number("English")
    split = term.split(
        texts, Contrast(np.full(len(strings), label), np.full(len(strings), NOTHING))
    )
    summed = term.bias[label] + np.bincount(texts.tokens.owners, split.evidence)
    assert_allclose(summed, split.logits[:, label], atol=1e-4)
    assert 0.3 < np.mean(is_english) < 0.7 and np.mean((summed > 0) == is_english) > 0.9


def test_the_download_is_announced_pinned_and_made_once(config, mock_hub, capsys):
    config.data.folds = 2
    data, chosen = considered(config)
    revision = encoders.REVISIONS[chosen.encoder]
    assert data.encoder and chosen.revision == revision
    assert mock_hub == [(file, revision) for file in hub.FILES]
    assert f"{chosen.encoder} (91 MB, revision {revision[:7]})" in capsys.readouterr().err
    assert considered(config)[1] == chosen
    assert len(mock_hub) == 3 and not capsys.readouterr().err


@pytest.mark.parametrize(
    "fields",
    [
        flags.parse(["--fast", "--config.pretrained.enabled"])[2],
        {"pretrained.enabled": False},
        {"reading": "printed"},
        {"data.path": "", "data.source": "demo"},
    ],
)
def test_nothing_is_fetched_for_a_run_without_the_term(config, mock_hub, fields):
    config.data.folds = 2
    data, chosen = considered(config, **fields)
    assert (data.encoder, chosen, mock_hub) == (None, None, [])


def test_many_rows_or_tokens_leave_the_term_out(config, mock_hub, monkeypatch):
    config.data.folds = 2
    monkeypatch.setattr(choice, "_MOST_TOKENS", dict.fromkeys(choice._MOST_TOKENS, 100))
    assert "not tried, as the texts have over 100 tokens" in considered(config)[1].note
    monkeypatch.setattr(choice, "_FEW_ROWS", 50)
    monkeypatch.setattr(choice, "_FEW_A_LABEL", 5)
    assert considered(config)[1] is None and not mock_hub


def test_a_failing_network_does_not_pass_for_a_model_without_pooling(mock_hub, monkeypatch):
    def timed_out(url, timeout):
        raise TimeoutError

    checkpoint = hub.Checkpoint("some/model@abc")
    assert checkpoint.optional("modules.json") is None
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", timed_out)
    with pytest.raises(hub.Unreachable, match="TimeoutError"):
        checkpoint.optional("modules.json")


def test_offline_the_default_goes_on_and_a_request_fails():
    with pytest.warns(UserWarning, match="left out, as .* could not be downloaded"):
        fitted = DASClassifier(TINY | {"data.folds": 2}).fit(TEXTS, LABELS)
    assert list(fitted.model_.terms) == ["network", "ngrams"]
    with pytest.raises(UserError, match="offline, give a folder"):
        DASClassifier(TINY | {"pretrained.enabled": True}).fit(TEXTS, LABELS)


@pytest.mark.parametrize(
    ("text", "encoder"),
    [
        ("Where is my card? It was due on Friday at the café.", encoders.SENTENCES_ENGLISH),
        ("Wo ist meine Karte? Sie sollte am Freitag kommen.", encoders.SENTENCES_MULTILINGUAL),
        ("患者 CT of the head 显示正常", encoders.SENTENCES_MULTILINGUAL),
    ],
)
def test_the_encoder_follows_the_language(forced, text, encoder):
    assert choice.usual_encoder(forced.preprocessor([text]).tokens) == encoder


@pytest.mark.parametrize("margin", [0, 1, np.inf])
def test_the_term_behind_a_gate_that_settles_all_some_or_no_texts(forced, margin):
    model = dataclasses.replace(forced, gate=Gate(margin, 2, 0.5))
    texts = model.preprocessor([*(row["text"] for row in demo_rows(200)), "a shop", ""])
    found = model.explain(texts)
    assert_allclose(found.answers.probabilities, model.predict(texts).probabilities, atol=1e-4)
    totals = np.bincount(found.tokens.owners, found.evidence, len(texts))
    assert_allclose(found.bias + totals, found.score, atol=1e-3)
    if not margin:
        assert_allclose(model.gradients(texts, found.label).integrated, found.evidence, atol=1e-5)
