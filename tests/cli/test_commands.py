import csv
import json
import re
import shutil
import subprocess
import sys

import openpyxl
import pytest
from conftest import ROOT, TINY_FLAGS, cli, demo_rows, read_jsonl, write_rows

from das_jax import config as configs
from das_jax import main
from das_jax.cli.flags import FLAGS
from das_jax.inference import folder
from das_jax.support.errors import UserError

THEFT = "On day 3 of month 5, near a school, he stole a parked bicycle. Police arrived that night."
ROWS = [
    {"id": "007", "Text": THEFT, "prediction": "NA"},
    {"id": "1.10", "Text": "", "prediction": ""},
    {"id": "NA", "Text": "=1+1 醉酒驾驶轿车", "prediction": "x"},
]


def call(*arguments, **flags):
    main.main([*arguments, *(f"--{name}={value}" for name, value in flags.items())])


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "xlsx"])
def test_predict_keeps_every_row_and_column(trained, tmp_path, suffix):
    out = tmp_path / f"out.{suffix}"
    call(
        "predict",
        model=trained / "model",
        data=write_rows(tmp_path / "in.csv", ROWS),
        out=out,
        top_k=2,
    )
    if suffix == "xlsx":
        sheet = openpyxl.load_workbook(out).active
        assert sheet["B4"].data_type == "s"
        header, *lines = sheet.values
        rows = [dict(zip(header, line, strict=True)) for line in lines]
    else:
        lines = out.read_text("utf-8-sig").splitlines()
        rows = read_jsonl(out) if suffix == "jsonl" else list(csv.DictReader(lines))
    assert list(rows[0]) == [
        *("id", "Text", "input_prediction", "prediction", "probability", "abstain"),
        *("reason", "prediction_2", "probability_2"),
    ]
    assert [row["id"] for row in rows] == ["007", "1.10", "NA"]
    assert [row["prediction"] for row in rows[::2]] == ["theft 盗窃", "drunk driving 危险驾驶"]
    assert [str(row["abstain"]) for row in rows[:2]] == ["False", "True"]
    assert float(rows[0]["probability"]) > float(rows[0]["probability_2"])
    assert rows[2]["Text"] == "'" * (suffix == "csv") + ROWS[2]["Text"]


def test_fields_that_only_some_json_rows_have_are_kept(trained, tmp_path):
    (tmp_path / "in.jsonl").write_text('{"text": "a"}\n' * 300 + '{"text": "b", "late": 1.10}')
    for name in "out.csv", "out.jsonl":
        call("predict", model=trained, data=tmp_path / "in.jsonl", out=tmp_path / name)
        assert "1.10," in (tmp_path / name).read_text("utf-8").splitlines()[-1]


def test_explain_answers_why_this_label_and_not_that_one(trained, tmp_path):
    data, out = write_rows(tmp_path / "in.csv", ROWS), tmp_path / "out.jsonl"
    call("explain", model=trained, data=data, out=out, label="ARSON 放火", against="theft 盗窃")
    row = read_jsonl(out)[0]
    assert (row["prediction"], row["explained"], row["against"]) == (
        "theft 盗窃",
        "arson 放火",
        "theft 盗窃",
    )
    words_and_signs = re.findall(r"\w+|\S", THEFT)
    assert [THEFT[t["start"] : t["end"]] for t in row["tokens"]] == words_and_signs
    assert row["bias"] + sum(t["evidence"] for t in row["tokens"]) == pytest.approx(
        row["score"], abs=1e-4
    )
    assert row["score"] < 0


def test_evaluate_counts_and_names_an_unseen_label(trained, tmp_path, capsys):
    rows = [{"text": "stole a parked bicycle", "label": x} for x in (" THEFT 盗窃", "piracy", "")]
    call(
        "evaluate",
        model=trained,
        data=write_rows(tmp_path / "in.csv", rows),
        out=tmp_path / "m.json",
    )
    scores = json.loads((tmp_path / "m.json").read_bytes())
    assert (scores["accuracy"], scores["unseen_labels"]) == (0.5, ["piracy"])
    assert scores["dropped"] == {"no label": 1}
    assert "'piracy'" in capsys.readouterr().out


def test_several_files_are_answered_as_one_and_each_is_accounted_for(trained, tmp_path, capsys):
    rows = demo_rows(60)
    first = write_rows(tmp_path / "a.csv", [*rows[:2], {"text": "no label", "label": ""}])
    second = write_rows(
        tmp_path / "b.jsonl", [{"q": x["text"], "label": x["label"]} for x in rows[2:]]
    )
    call("predict", f"--data={first}", data=second, model=trained, out=tmp_path / "out.jsonl")
    texts = [row["text"] for row in rows]
    answered = [row["text"] for row in read_jsonl(tmp_path / "out.jsonl")]
    assert answered == [*texts[:2], "no label", *texts[2:]]
    assert f"{second}: JSON, utf-8. {len(rows) - 2} rows read" in capsys.readouterr().out
    call("evaluate", f"--data={first}", data=second, model=trained)
    assert (
        "3 rows read, 2 kept, 1 left out.\n  Left out (no label): 1 (row 4)"
        in capsys.readouterr().out
    )


def test_evaluate_gives_no_score_for_hidden_labels_or_a_whole_data_folder(trained, tmp_path):
    for name in "train.csv", "test.csv":
        write_rows(tmp_path / name, [{"text": "stole a bicycle", "label": "-1"}])
    with pytest.raises(UserError, match="none of the model's labels: 'label' holds '-1'"):
        call("evaluate", model=trained, data=tmp_path / "test.csv")
    with pytest.raises(UserError, match=r"several splits\. Name one file"):
        call("evaluate", model=trained, data=tmp_path)


def test_a_word_list_whose_bytes_happen_to_be_utf8_is_shown_as_it_was_read(tmp_path):
    (tmp_path / "words.txt").write_bytes("猫".encode("gbk") + b"\n")
    with pytest.raises(UserError, match=r"No entry.*read as 'è'.*UTF-8"):
        call(config="demo", forbid=tmp_path / "words.txt", workdir=tmp_path / "run")


def test_keywords_go_through_excel_and_back_into_training(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows = [{"n": 1, "Facts": row["text"], "Charge": row["label"]} for row in demo_rows(4)]
    columns = {
        "data": write_rows(tmp_path / "cases.csv", rows),
        "text_column": "facts",
        "label_column": "charge",
    }
    call("keywords", out="k.csv", **columns)
    listed = list(csv.reader((tmp_path / "k.csv").read_text("utf-8-sig").splitlines()))
    assert ["arson 放火", "petrol"] in [row[:2] for row in listed]

    edited = [*listed[:60], ["THEFT 盗窃", "parked Bicycle", ""], ["", "unicorn", ""]]
    (tmp_path / "k.csv").write_bytes("\r\n".join(map(";".join, edited)).encode("gb18030"))
    with pytest.raises(UserError, match="may hold edits"):
        call("keywords", out="k.csv", **columns)
    (tmp_path / "words.txt").write_text("醉酒驾驶\n", "utf-8")
    call("--keep_examples", *TINY_FLAGS, keywords="k.csv", dictionary="words.txt", **columns)
    said = capsys.readouterr().out
    assert "Keywords that no training text holds: 1. First: unicorn" in said
    assert "holds the training texts" in said
    assert said.endswith(f"Report: {tmp_path / 'runs/cases/report.html'}\n")

    # The model remembers its dictionary and its columns, and stands alone.
    shutil.move("runs/cases/model", "shared")
    assert "醉酒驾驶" in folder.load("shared").preprocessor.tokenizer(["他醉酒驾驶"]).words
    call("explain", model="shared", data="cases.csv", out="out.jsonl")
    explained = read_jsonl(tmp_path / "out.jsonl")
    assert sum(row["similar"][0]["text"] == row["Facts"] for row in explained) > 0.8 * len(rows)

    (tmp_path / "k.csv").write_text("label,keyword\ntheft,x\n")
    with pytest.raises(UserError, match="row 2: the training data has no label 'theft'"):
        call(keywords="k.csv", **columns)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train --data=absent.csv", "absent.csv does not exist"),
        ("train --data=in.csv --label_column=kind", "no column 'kind'.*--label_column"),
        ("train --data=in.csv", "only one label"),
        ("predict --model=broken --data=in.csv --out=o.csv", "damaged. Copy"),
        ("predict --model=broken --data=in.csv --out=./link.csv", "would overwrite the input"),
        ("train --config=legal --config.optim.epoch=3", "did you mean 'optim.epochs'"),
        ("predict --model=MODEL --data=in.csv --out=in.csv/o.csv", "Check the path"),
    ],
)
def test_a_mistake_gets_one_line_and_loses_nothing(trained, tmp_path, arguments, message):
    data = write_rows(tmp_path / "in.csv", [{"text": "x", "label": "a"}])
    (tmp_path / "link.csv").symlink_to(data)
    write_rows(tmp_path / "broken/model.json", [{}])
    before = sorted(tmp_path.rglob("*")), data.read_bytes()
    done = cli(*(word.replace("MODEL", str(trained)) for word in arguments.split()), cwd=tmp_path)
    assert done.returncode == 1
    assert re.fullmatch(f"das-jax: .*{message}.*\n", done.stderr)
    assert (sorted(tmp_path.rglob("*")), data.read_bytes()) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--config.model.encoder=lstm", "model.encoder is 'lstm'.*one of conv, bilstm"),
        ("--config.model.dropout=1.5", "model.dropout is '1.5'.*from 0 to 0.95"),
        ("--config.optim.epochs=2.5", "optim.epochs is '2.5'.*whole number from 1"),
        ("--config.optim.learning_rate=nan", "optim.learning_rate is 'nan'"),
        ("--config.modle.width=3", "no field 'modle.width'.*model.width"),
        ("--config=legl", "one of .*demo, .*legal, medical"),
        ("--config=legal.yaml", "no config file 'legal.yaml'"),
        ("predict --model=a --model=b --data=d --out=o.csv", "--model is given 2 times"),
        ("audit --model=m --data=d --out=o.json --forbid=a --forbid=b", "--forbid is given 2"),
        ("serve --model=m --port=65536", "port"),
        ("--data=RUN/run.json --separator=ab", "--separator is 'ab'"),
        ("--data=RUN/run.json --header=yes", "--header is 'yes'"),
        ("--data=x --encoding=latin9000", "no encoding"),
        ("train", "Add --data"),
        ("trian", "did you mean 'train'"),
        ("train file.csv", "belongs to no flag"),
        ("predict --model=m --data=d", "predict needs --out"),
        ("predict --model=m --data=d --out=o.txt", r"ends in \.jsonl or \.csv"),
        ("predict --model=m --data=d --out=o.csv --top_k=0", "top_k"),
        ("predict --model=m --data=d --out=o.csv --port=1", "does not take --port"),
        ("evaluate --model=RUN --data=d --out=RUN/metrics.json", "stored run"),
        ("evaluate --model=RUN --data=d --out=RUN/model/terms.json", "stored run"),
    ],
)
def test_wrong_flags_name_the_choices(trained, arguments, message):
    with pytest.raises(UserError, match=message):
        main.main([word.replace("RUN", str(trained)) for word in arguments.split()])


def test_configs_are_typed_locked_and_layered(tmp_path):
    config = configs.load("legal", {"reading": "printed", "model.temperature": "0.3"})
    resolved = configs.resolve(config, 100)
    assert (resolved.model.temperature, resolved.model.scores) == (0.3, "tanh_score")
    assert (resolved.keywords.size, resolved.ngrams.enabled) == (1000, False)
    for typed in "Title, Facts (short)", "('Title', 'Facts (short)')":
        assert configs.load({"data.text_columns": typed}).data.text_columns == (
            "Title",
            "Facts (short)",
        )
    with pytest.raises(AttributeError):
        config.optim.epoch = 3
    with pytest.raises(TypeError):
        config.optim.epochs = "3"
    (tmp_path / "c.py").write_text("def get_config():\n    return {'optim': {'epochs': 0}}")
    with pytest.raises(UserError, match=r"optim\.epochs is 0"):
        configs.load(tmp_path / "c.py")


def test_help_shows_only_this_product_and_imports_nothing_heavy():
    code = "import sys, das_jax.main as m; m.main(['-h']); print({'jax','numpy'} & {*sys.modules})"
    out = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert out.endswith("set()\n")
    assert set(re.findall(r"--(\w+)", out)) == {*FLAGS, "help"}


def test_the_manual_names_every_flag_and_field():
    manual = "".join(path.read_text("utf-8") for path in (ROOT / "docs").glob("*.md"))
    names = [*(f"`--{name}" for name in FLAGS), *(f"`{name}`" for name in configs.FIELDS)]
    assert [name for name in names if name not in manual] == []


@pytest.mark.experiment
def test_the_wheel_carries_presets_and_templates(tmp_path):
    import zipfile

    from hatchling.builders.wheel import WheelBuilder

    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    (tmp_path / "site/das_jax/presets/demo.py").rename(tmp_path / "site/das_jax/presets/moved.py")
    done = cli("--config=moved", *TINY_FLAGS, cwd=tmp_path, PYTHONPATH=str(tmp_path / "site"))
    assert done.returncode == 0, done.stderr
    assert "is generated" in (tmp_path / "runs/moved/report.html").read_text("utf-8")
