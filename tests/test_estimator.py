import copy
import gc

import jax
import numpy as np
import pandas as pd
import pytest
from conftest import HOSTILE, TINY, demo_rows
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from das_jax import DASClassifier

FRAME = pd.DataFrame(demo_rows(3))
CODES = FRAME.label.factorize()[0]


@pytest.mark.parametrize(
    "labels",
    [
        FRAME.label.astype("category"),
        (CODES * 5 - 2).astype(np.int16),
        list(CODES > 0),
        CODES + 0.5,
    ],
    ids=["category", "int16", "bool", "float"],
)
def test_labels_keep_their_type_also_through_a_save(tmp_path, labels):
    fitted = DASClassifier(TINY).fit(FRAME.text.to_numpy(), labels)
    predicted, labels = fitted.predict(FRAME[["text"]]), np.asarray(labels)
    assert predicted.dtype == labels.dtype and (predicted == labels).mean() > 0.95
    assert (fitted.classes_ == np.unique(labels)).all()
    fitted.save(tmp_path / "model")
    for other in DASClassifier.load(tmp_path / "model"), copy.deepcopy(fitted):
        assert (other.predict_proba(FRAME.text) == fitted.predict_proba(list(FRAME.text))).all()
        assert other.classes_.dtype.kind == labels.dtype.kind
        assert (other.predict(FRAME.text) == predicted).all()
    with pytest.raises(ValueError, match="not an empty folder"):
        fitted.save(tmp_path / "model")


@pytest.mark.experiment
def test_pipelines_cross_validation_and_searches():
    pipeline = make_pipeline(FunctionTransformer(lambda frame: frame.text), DASClassifier(TINY))
    assert cross_val_score(pipeline, FRAME, FRAME.label, cv=2, scoring="f1_macro").min() > 0.6
    grid = {"config__text__max_tokens": [1, 0]}  # The first word tells nothing.
    search = GridSearchCV(DASClassifier(TINY), grid, cv=2, scoring="neg_log_loss", refit=False)
    assert search.fit(FRAME.text, FRAME.label).best_params_ == {"config__text__max_tokens": 0}
    assert "text.max_tokens" not in TINY


def test_a_long_search_does_not_pile_up_compiled_programs():
    def programs_after_a_fit():
        DASClassifier(TINY).fit(FRAME.text[::4], FRAME.label[::4])
        gc.collect()
        return len(jax.devices()[0].client.live_executables())

    assert programs_after_a_fit() >= programs_after_a_fit()


def test_explanations_are_rows_that_draw_themselves(trained):
    loaded = DASClassifier.load(trained)
    texts = pd.Series([HOSTILE, None, "醉酒驾驶轿车"], index=[7, 3, 5], dtype="string")
    found = loaded.explain(texts)
    assert [row["prediction"] for row in found] == list(loaded.predict(texts))
    assert_allclose(
        [row["probability"] for row in found], loaded.predict_proba(texts).max(1), atol=1e-5
    )
    assert list(found[2]["tokens"][0]) == ["start", "end", "attention", "evidence"]
    assert loaded.abstains(texts)[1] and found[1]["tokens"] == []
    for drawn in found, found[:1], found[0]:
        html = drawn._repr_html_()
        assert "<mark" in html and "<script" not in html and "<img" not in html
    assert loaded.predict_proba([]).shape == (0, 7) and loaded.explain([]) == []


def test_misuse_is_explained(trained):
    with pytest.raises(NotFittedError):
        DASClassifier().predict(["x"])
    loaded = DASClassifier.load(trained)
    for texts, message in ("one text", r"pass \[text\]"), (FRAME, "one column"), ([3], "strings"):
        with pytest.raises(ValueError, match=message):
            loaded.predict(texts)
    with pytest.raises(ValueError, match="no label 'thef'"):
        loaded.explain(["x"], label="thef")
    for labels, message in (
        (["a"], "1 labels"),
        (["a", 1], "all strings"),
        (["a", None], "one label"),
    ):
        with pytest.raises(ValueError, match=message):
            DASClassifier().fit(["x", "y"], labels)
