"""The comparison with peers on several labels a text."""

from builders import tickets

from das_jax.data.corpus import make_corpus
from das_jax.data.examples import Example
from experiments import several_labels


def test_a_peer_is_tuned_on_validation_rows_alone(tmp_path):
    train, valid, test = (
        [Example(text, tuple(labels)) for text, labels in tickets(80, seed)] for seed in range(3)
    )
    right, wrong = (
        several_labels.peer(
            "svm", make_corpus("", {"train": train, "valid": valid, "test": rows}, 0), 1, tmp_path
        )["tuned"][0]
        for rows in (test, [example._replace(label=("login",)) for example in test])
    )
    assert right["choice"] == wrong["choice"]
    assert right["micro_f1"] > 0.9 > 0.5 > wrong["micro_f1"]
