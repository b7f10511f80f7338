import collections
import dataclasses
import functools
import hashlib
import http.server
import json
import socket
import threading
import zipfile

import pytest
from conftest import biographies, write_rows
from hypothesis import given
from hypothesis import strategies as st

from das_jax import config as configs
from das_jax.data import checks, published, splits
from das_jax.data.corpus import load_corpus
from das_jax.data.examples import Example, Examples
from das_jax.support import limits
from das_jax.support.errors import UserError


def load(path, **fields):
    return load_corpus(configs.load({"data": {"path": path, **fields}}))


def rows(*pairs):
    return [{"text": text, "label": label} for text, label in pairs]


def everything(corpus):
    return sorted(e[:2] for split in corpus.splits.values() for e in split)


def test_a_single_file_is_split_by_label():
    examples = [Example(f"text {n}", "a" if n < 900 else "b") for n in range(1000)]
    parts = splits.split(Examples.of(examples), {"valid": 0.1, "test": 0.1}, seed=0)
    counts = [collections.Counter(e.label for e in part) for part in parts.values()]
    assert counts == [{"a": 720, "b": 80}, {"a": 90, "b": 10}, {"a": 90, "b": 10}]
    assert parts != splits.split(Examples.of(examples), {"valid": 0.1, "test": 0.1}, seed=1)


@given(
    st.lists(
        st.tuples(st.integers(0, 40), st.sampled_from(["a b", "A  B", "ａb"]), st.integers(0, 5))
    )
)
def test_splits_lose_nothing_keep_copies_together_and_train_every_label(drawn):
    examples = [Example(f"{number} {form}", label) for number, form, label in drawn]
    parts = splits.split(Examples.of(examples), {"valid": 0.2, "test": 0.2}, seed=0)
    assert sorted(e for part in parts.values() for e in part) == sorted(examples)
    homes = {(e.text.split()[0], name) for name, part in parts.items() for e in part}
    assert len(homes) == len({number for number, _, _ in drawn})
    assert {e.label for e in parts["train"]} == {e.label for e in examples}


def test_spellings_merge_and_dropped_rows_are_counted(tmp_path):
    pairs = [
        ("1", "Theft"),
        ("2", " th eft. "),
        ("3", "Theft"),
        ("4", "NA"),
        ("5", ""),
        (" ", "NA"),
    ]
    corpus = load(write_rows(tmp_path / "a.csv", rows(*pairs)))
    assert everything(corpus) == [("1", "Theft"), ("2", "Theft"), ("3", "Theft"), ("4", "NA")]
    places = {why: [place[-5:] for place in found] for why, found in corpus.dropped.items()}
    assert places == {"no label": ["row 6"], "no text": ["row 7"]}


def test_findings_and_table_2(tmp_path):
    write_rows(tmp_path / "Train.csv", rows(("x", "a"), ("X ", "b"), ("y", "a"), ("z", "a")))
    write_rows(tmp_path / "dev.jsonl", rows(("z", "a"), ("v", "a")))
    write_rows(tmp_path / "test.jsonl", rows(("y", "a"), ("w", "c")))
    corpus = load(tmp_path)
    assert [e.text for e in corpus.valid] == ["v"]
    assert {finding.kind: finding.count for finding in checks.findings(corpus)} == {
        **{"dropped": 1, "duplicates": 2, "conflicts": 1},
        **{"overlap": 1, "rare_labels": 2, "unseen_labels": 1},
    }
    # Counts 5, 1 and 1: the pairs differ by 16 in all, and 16 / (2 * 3 * 7) = 8 / 21.
    assert checks.statistics(corpus, 14) == pytest.approx(
        {
            "samples": 7,
            "labels": 3,
            "gini": 8 / 21,
            "mean_tokens": 2,
            "train": 4,
            "valid": 1,
            "test": 2,
        }
    )


def test_corpora_that_cannot_be_used(tmp_path, monkeypatch):
    path = write_rows(tmp_path / "train.csv", rows(("x", "a"), ("y", "A")))
    with pytest.raises(UserError, match="only one label, 'a'"):
        load(path)
    write_rows(tmp_path / "train.jsonl", rows(("x", "a")))
    with pytest.raises(UserError, match="several train files"):
        load(tmp_path)
    monkeypatch.setattr(limits, "TRAINING_BYTES", 10)
    with pytest.raises(UserError, match="Give a sample"):
        load(path)


def test_rationales_are_read_and_checked(tmp_path):
    records = [{"text": "abc", "label": label, "rationale": "[[0, 2]]"} for label in "ab"]
    config = configs.load({"data.path": tmp_path / "a.csv", "keywords.use_rationales": True})
    write_rows(tmp_path / "a.csv", records)
    assert load_corpus(config).train[0].rationale == ((0, 2),)
    write_rows(tmp_path / "a.csv", [records[0] | {"rationale": "[[0, 9]]"}])
    with pytest.raises(UserError, match="row 2: 'rationale'"):
        load_corpus(config)


def cail_lines(split, count):
    charges = [["[生产、销售][有毒、有害]食品"], ["盗窃"]] * count + [["盗窃", "诈骗"], ["放火"]]
    cases = ({"fact": f"{split}{n}", "meta": {"accusation": c}} for n, c in enumerate(charges))
    return "\n".join(json.dumps(case, ensure_ascii=False) for case in cases)


def point_at(monkeypatch, port):
    for name, source in published.SOURCES.items():
        local = dataclasses.replace(source, base_url=f"http://127.0.0.1:{port}/")
        monkeypatch.setitem(published.SOURCES, name, local)


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A folder that a loopback server offers in place of the public hosts."""
    monkeypatch.setenv("DAS_JAX_CACHE", str(tmp_path / "cache"))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        point_at(monkeypatch, server.server_port)
        yield tmp_path
        server.shutdown()


def test_the_legal_config_downloads_cail_once(mirror):
    archive = mirror / "CAIL2018_ALL_DATA.zip"
    archive.write_text("a login page")
    with pytest.raises(UserError, match="Could not download"):
        load_corpus(configs.load("legal"))
    with zipfile.ZipFile(archive, "w") as file:
        for split, count in ("train", 100), ("valid", 2), ("test", 3):
            file.writestr(
                f"final_all_data/exercise_contest/data_{split}.json", cail_lines(split, count)
            )
    corpus = load_corpus(configs.load("legal"))
    assert corpus.labels == ["生产、销售有毒、有害食品", "盗窃"]
    assert [len(split) for split in corpus.splits.values()] == [200, 4, 6]
    dropped = {why: len(places) for why, places in corpus.dropped.items()}
    assert dropped == {"several labels": 3, "label with fewer than 100 rows": 3}
    archive.unlink()
    extracted = next((mirror / "cache").rglob("data_train.json"))
    extracted.write_bytes(extracted.read_bytes()[:1000])  # As a kill in 0.2.0 could leave it.
    assert load_corpus(configs.load("legal")) == corpus


def test_the_medical_config_downloads_six_files_and_never_reads_the_answer(mirror):
    for number, name in enumerate(published.SOURCES["medical_dialogue"].downloads):
        lines = [
            f"{'内外'[n % 2]}科,高血压怎么治疗{number},最近总是头晕{n},建议多休息"
            for n in range(40)
        ]
        (mirror / name).parent.mkdir(parents=True)
        text = "\r\n".join(["department,title,ask,answer", *lines, "内科,多,了,一,列"])
        (mirror / name).write_bytes(text.encode("gb18030"))
    corpus = load_corpus(configs.load("medical"))
    assert len(everything(corpus)) == 240
    assert everything(corpus)[0] == ("高血压怎么治疗0\n最近总是头晕0", "内科")
    assert [len(places) for places in corpus.dropped.values()] == [6]
    by_hand = load_corpus(configs.load("medical", {"data.path": mirror / "Data_数据"}))
    assert everything(by_hand) == everything(corpus)


def test_the_occupation_files_are_checked_pooled_and_marked_so(mirror, monkeypatch):
    biographies(mirror)
    source = published.SOURCES["occupation"]
    with pytest.raises(UserError, match=r"dev\.txt \(wrong checksum\)"):
        load_corpus(configs.load("occupation"))
    sums = {n: hashlib.sha256((mirror / n).read_bytes()).hexdigest() for n in source.downloads}
    own = dataclasses.replace(source, downloads=sums, min_label_count=1)
    monkeypatch.setitem(published.SOURCES, "occupation", own)
    corpus = load_corpus(configs.load("occupation"))
    assert len(everything(corpus)) == 200 and "split anew" in corpus.name
    assert {e.text[slice(*e.mask[0])] for e in corpus.test} == {"he", "She"}
    whole = load_corpus(configs.load("occupation", {"data.path": mirror}))
    assert len(whole.train) == 640 and "split anew" not in whole.name


def test_offline_the_message_shows_how_to_give_a_path(tmp_path, monkeypatch):
    monkeypatch.setenv("DAS_JAX_CACHE", str(tmp_path))
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        point_at(monkeypatch, deaf.getsockname()[1])
        with pytest.raises(UserError, match=r"offline.*--data=FILE_OR_FOLDER"):
            load_corpus(configs.load("legal"))


@pytest.mark.parametrize(
    ("body", "promised"), [(b"department,title,ask\n", 1000), (b"<html>Log in</html>", 19)]
)
def test_a_broken_download_is_an_error_and_is_not_kept(tmp_path, monkeypatch, body, promised):
    class Broken(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", promised)
            self.end_headers()
            self.wfile.write(body)

    monkeypatch.setenv("DAS_JAX_CACHE", str(tmp_path))
    with http.server.HTTPServer(("127.0.0.1", 0), Broken) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        point_at(monkeypatch, server.server_port)
        with pytest.raises(UserError, match=r"Could not download.*Repeat the command"):
            load_corpus(configs.load("medical"))
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []
