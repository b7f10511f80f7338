import copy
import dataclasses
import gc
import json
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest
from conftest import HOSTILE, TINY, demo_rows, write_rows
from fastapi.testclient import TestClient
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import estimator_checks

from das_jax import DASClassifier
from das_jax.inference import folder
from das_jax.server import make_app
from das_jax.text.impermissible import Impermissible
from das_jax.text.preprocessing import Preprocessor

FRAME = pd.DataFrame(demo_rows(3))
CODES = FRAME.label.factorize()[0]


@pytest.mark.parametrize(
    "labels",
    [
        FRAME.label.astype("category"),
        (CODES * 5 - 2).astype(np.int16),
        list(CODES > 0),
        CODES + 1.0,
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


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"y": [0.5, 1.0]}, "continuous: it holds 0.5"),
        ({"X": {"a": "x", "b": "y"}}, "X is a dict"),
        ({"y": {"a", "b"}}, "y is a set"),
        ({"groups": [1]}, "groups has 1 values"),
        ({"sample_weight": [1, -1]}, "0 or more"),
        ({"sample_weight": [1, 0]}, "only one label"),
    ],
)
def test_fit_refuses_what_is_no_list_of_texts_and_labels(given, message):
    with pytest.raises(ValueError, match=message):
        DASClassifier().fit(**{"X": ["x", "y"], "y": ["a", "b"]} | given)


@pytest.mark.parametrize(
    "check",
    [  # The others feed numbers to `fit`.
        *("estimator_cloneable", "estimator_repr", "valid_tag_types", "mixin_order"),
        *("no_attributes_set_in_init", "parameters_default_constructible", "estimators_unfitted"),
        *("get_params_invariance", "set_params", "do_not_raise_errors_in_init_or_set_params"),
        *("requires_y_none", "classifiers_regression_target"),
    ],
)
def test_scikit_learns_own_checks(check):
    getattr(estimator_checks, f"check_{check}")("DASClassifier", DASClassifier())


def test_get_params_lists_what_set_params_takes():
    estimator = DASClassifier(TINY).set_params(config__optim__epochs=7, config__seed=3)
    params = estimator.get_params()
    assert (params["config__optim__epochs"], params["config__model__width"]) == (7, 16)
    fields = {name: value for name, value in params.items() if name != "config"}
    assert DASClassifier().set_params(**fields).get_params()["config"] == params["config"]
    assert clone(estimator).get_params() == params
    with pytest.raises(ValueError, match=r"optim\.epochs"):
        estimator.set_params(config__optim__epoch=1)


@pytest.mark.experiment
def test_weights_decide_between_rows_that_disagree():
    texts = [*FRAME.text, *["a zebra crossed the lawn"] * 8]
    labels = [*FRAME.label, *["theft 盗窃", "fraud 诈骗"] * 4]
    for weights, winner in ([5, 0.1], "theft 盗窃"), ([0.1, 5], "fraud 诈骗"):
        fitted = DASClassifier(TINY | {"data.folds": 2})
        fitted.fit(texts, labels, sample_weight=[1] * len(FRAME) + weights * 4)
        assert fitted.predict(texts[-1:]) == [winner]


MANNERS = """
import csv, ctypes, json, logging, os, signal, sys, warnings
import jax, numpy as np, sklearn.svm, scipy.optimize, flax.linen, optax

traces, tuned = [], []
own = jax.jit(lambda x: traces.append(1) or x + 1)
ctypes.CDLL = lambda name, real=ctypes.CDLL, **more: tuned.append(name) or real(name, **more)

def state():
    own(1.0)
    loggers = [logging.getLogger(name) for name in (None, "absl", "jax")]
    handlers = map(signal.getsignal, (signal.SIGINT, signal.SIGTERM))
    return {
        "jax": dict(jax.config.values),
        "traces": len(traces),
        "logging": [(x.level, x.handlers[:], x.disabled) for x in loggers],
        "warnings": warnings.filters[:],
        "allocator": None in tuned,
        "random": np.random.get_state()[1].tolist(),
        "other": (csv.field_size_limit(), dict(os.environ), list(handlers)),
    }

before = state()
from das_jax import DASClassifier
config, texts, labels = json.load(sys.stdin)
fitted = DASClassifier(config).fit(texts, labels)
fitted.predict(texts), fitted.explain(texts)
print([name for name, value in state().items() if value != before[name]])
"""


@pytest.mark.experiment
def test_the_library_leaves_its_callers_process_as_it_was(tmp_path):
    keywords = str(write_rows(tmp_path / "k.csv", [{"keyword": "wallet"}]))
    given = json.dumps([TINY | {"keywords.file": keywords}, list(FRAME.text), list(FRAME.label)])
    done = subprocess.run(
        [sys.executable, "-c", MANNERS], input=given, capture_output=True, text=True
    )
    assert done.stdout == "[]\n", done.stderr


def test_a_model_that_needs_masks_refuses_texts_without_them(model, tmp_path):
    blind = Preprocessor(impermissible=Impermissible(needs_masks=True, removed=True))
    folder.save(dataclasses.replace(model, preprocessor=blind), tmp_path / "model")
    loaded, text = DASClassifier.load(tmp_path / "model"), "robbed a shop and set fire to a barn"
    client = TestClient(make_app(loaded.model_, ["*"]))
    for call in loaded.predict, loaded.predict_proba, loaded.abstains, loaded.explain:
        with pytest.raises(ValueError, match="needs one for each text"):
            call([text])
    for path in "/predict", "/explain", "/card":
        assert "needs one for each" in client.post(path, json={"texts": [text]}).json()["detail"]
    masks = [[[0, 13]], [[18, 36]]]
    served = client.post("/predict", json={"texts": [text] * 2, "masks": masks}).json()["results"]
    assert [row["prediction"] for row in served] == ["arson 放火", "robbery 抢劫"]
    assert list(loaded.predict([text] * 2, masks=masks)) == ["arson 放火", "robbery 抢劫"]
    for wrong, message in ([[[0, 99]]], r"masks\[0\] must list"), (masks, "2 masks for 1"):
        with pytest.raises(ValueError, match=message):
            loaded.predict([text], masks=wrong)
