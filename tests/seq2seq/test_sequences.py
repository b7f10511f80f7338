import json

import jax
import numpy as np
import pytest
from browsing import check, said
from conftest import HOSTILE, ROOT, read_table, write_lines, write_rows
from ml_collections import FrozenConfigDict
from numpy.testing import assert_allclose

from das_jax import config as configs
from das_jax import main
from das_jax.cli import train
from das_jax.inference import folder
from das_jax.seq2seq import fit
from das_jax.seq2seq.pairs import Pair, load_pairs
from das_jax.seq2seq.translator import Translator
from das_jax.support.errors import UserError

TINY = {"sequences": {"examples": 1500, "types": 8, "length": 6}, "model.hidden": 32}


def test_generated_tasks():
    for preset, expected in (
        ("bigram_flip", [1, 0, 3, 2]),
        ("sequence_copy", [0, 1, 2, 3]),
        ("sequence_reverse", [3, 2, 1, 0]),
    ):
        pairs = load_pairs(configs.load(preset, TINY))
        source, target, links = next(
            pair for pair in pairs.train if len(set(pair.source)) == 4 == len(pair.source)
        )
        assert [source.index(word) for word in target] == expected == [i for i, _ in links]
        everything = pairs.train + pairs.valid + pairs.test
        assert len(set(everything)) == len(everything) and len(pairs.test) == 150


def write_pairs(root, source, target, links):
    for split in "train", "Dev", "test":
        for ending, lines in ("src", source), ("trg", target), ("align", links):
            write_lines(root / f"{split}.en-de.{ending}", lines)
    return configs.load("en_de", {"data.path": root})


def test_files_split_at_ascii_spaces_and_their_faults_are_named(tmp_path):
    config = write_pairs(tmp_path, ["a \u00a0 b", "c", ""], ["x y", "z", ""], ["2-0 0-0", "", ""])
    expected = [Pair(("a", "\u00a0", "b"), ("x", "y"), ((2, 0), (0, 0))), Pair(("c",), ("z",), ())]
    assert load_pairs(config).valid == expected
    for files, message in (
        ((["a", "b"], ["x"], ["0-0", "0-0"]), r"train.en-de.trg, line 2 is missing"),
        ((["a", "b"], ["x", "y"], ["0-0"]), r"train.en-de.align, line 2 is missing"),
        ((["a"], ["x"], ["1-0"]), r"align, line 1 must hold pairs"),
        ((["a"], ["x"], ["0:0"]), r"align, line 1 must hold pairs"),
        ((["a"], ["x"], [""]), "needs alignments"),
        ((["a " * 255], ["x"], ["0-0"]), "over 254 tokens"),
    ):
        with pytest.raises(UserError, match=message):
            load_pairs(write_pairs(tmp_path, *files))
    write_pairs(tmp_path, ["a"], ["x"], ["0-0"])
    (tmp_path / "test.en-de.src").unlink()
    with pytest.raises(UserError, match=r"such as test\.src, and has 0"):
        load_pairs(config)


def untrained(attention, function="mlp"):
    config = FrozenConfigDict({"width": 4, "hidden": 6, "dropout": 0, "score_function": function})
    words = list("abcdef")
    module, ones = Translator(config, attention, words, words).module, np.ones((1, 1), np.int32)
    params = jax.jit(module.init)(jax.random.key(0), ones, ones)["params"]
    return Translator(config, attention, words, words, params)


@pytest.mark.parametrize("function", ["dot", "mlp"])
def test_decoding_is_the_training_pass_on_its_own_words_whatever_the_batch(function):
    model = untrained("learned", function)
    (alone,), together = model.translate(["b a d"]), model.translate(["f e e d a", "b a d", ""])
    assert alone.words == together[1].words and alone.words
    _, arrays = model.encode([Pair(("b", "a", "d"), tuple(alone.words), ())])
    given = arrays["source"][None, :5], arrays["target"][None, : len(alone.attention)]
    _, log_attention = model.module.apply({"params": model.params}, *given)
    assert_allclose(np.exp(log_attention[0]), together[1].attention, atol=1e-5)


def test_mass_is_the_mean_over_the_steps_that_have_aligned_inputs():
    pairs = [Pair(("a", "b"), ("c", "d", "e"), ((0, 0), (1, 0), (1, 2)))]
    masses = [untrained(kind).evaluate(pairs)["attention_mass"] for kind in ("uniform", "none")]
    assert masses == pytest.approx([(2 / 4 + 1 / 4) / 2, 0])


@pytest.mark.experiment
def test_a_run_copies_without_looking_and_is_stored_whole(tmp_path):
    config = configs.load("sequence_copy", TINY | {"optim": {"epochs": 10, "batch_size": 32}})
    path = train.train(config, tmp_path / "run")
    scores = json.loads((path / "metrics.json").read_bytes())["test"]
    assert scores["accuracy"] > 0.95 and scores["bleu"] > 0.9 and scores["attention_mass"] < 0.08
    model = folder.load_translator(path)
    assert model.evaluate(load_pairs(config).test) == scores
    assert model.translate(["t3 t1 t4"])[0].words == ["t3", "t1", "t4"]
    with pytest.raises(UserError, match="holds a sequence model"):
        folder.load(path)


def test_the_stored_sequence_model_gives_its_answer():
    path = ROOT / "tests/stored/format-2/sequences"
    expected = json.loads((path / "expected.json").read_bytes())
    (found,) = folder.load_translator(path).translate([expected["text"]])
    assert found.words == expected["words"]
    assert_allclose(found.attention, expected["attention"], atol=1e-4)


@pytest.mark.experiment
def test_the_report_shows_users_words_as_text(tmp_path, page):
    config = write_pairs(tmp_path / "data", [HOSTILE], [HOSTILE], ["0-0"])
    fields = {"text.min_documents": 1, "model": {"width": 8, "hidden": 8}, "optim.epochs": 1}
    page.goto(
        (train.train(configs.load(config, fields), tmp_path / "run") / "report.html").as_uri()
    )
    assert page.locator(".input").all_inner_texts()[1:-1] == HOSTILE.split()
    assert "of words right" in said(page, "#quality")
    check(page)


@pytest.mark.experiment
def test_bfloat16_and_micro_batches_train_as_float32_does():
    def losses(**optim):
        small = {"sequences": {"examples": 200}, "model": {"width": 8, "hidden": 8}}
        given = configs.load(configs.load("sequence_copy", TINY), small)
        config = configs.resolve(configs.load(given, {"optim": {"epochs": 1, **optim}}), 1)
        return fit.fit(load_pairs(config), config)[1][0]

    exact = losses()
    assert exact != losses(precision="bfloat16", micro_batches=2) == pytest.approx(exact, abs=0.02)


def test_predict_and_evaluate_take_a_sequence_model(tmp_path, capsys):
    path = ROOT / "tests/stored/format-2/sequences"
    expected = json.loads((path / "expected.json").read_bytes())
    text, output = expected["text"], " ".join(expected["words"])

    def run(command, data, out):
        main.main([command, f"--model={path}", f"--data={data}", f"--out={tmp_path / out}"])
        return tmp_path / out

    write_lines(tmp_path / "lines.src", [text, "", "t3 what"])
    rows = read_table(run("predict", tmp_path / "lines.src", "lines.csv"))
    assert [list(row.values()) for row in rows[:2]] == [[text, output, "0"], ["", "", "0"]]
    assert rows[2]["unknown_tokens"] == "1" and "Wrote 3 rows" in capsys.readouterr().out
    table = write_rows(tmp_path / "rows.csv", [{"text": text, "prediction": "theirs"}])
    (row,) = read_table(run("predict", table, "answers.csv"))
    assert (row["input_prediction"], row["prediction"]) == ("theirs", output)

    write_pairs(tmp_path / "data", [text, text], [output, "t0 t0 t0"], ["0-0", "0-0"])
    scores = json.loads(run("evaluate", tmp_path / "data", "folder.json").read_bytes())
    assert (scores["rows"], scores["accuracy"]) == (2, 5 / 8) and 0 < scores["attention_mass"] < 1
    one = run("evaluate", tmp_path / "data/Dev.en-de.src", "file.json")
    assert json.loads(one.read_bytes()) == scores

    write_lines(tmp_path / "long.txt", ["t1", "t1 " * 255])
    for command, data, message in (
        ("predict", "long.txt", "line 2 has over 254 tokens"),
        ("evaluate", "lines.src", r"lines\.trg"),
        ("evaluate", "rows.csv", r"\.src"),
        ("explain", "rows.csv", "holds a sequence model"),
    ):
        with pytest.raises(UserError, match=message):
            run(command, tmp_path / data, "no.json" + "l" * (command != "evaluate"))
