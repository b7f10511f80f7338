"""Packed files give the same rows as plain ones, up to a limit."""

import gzip
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from reading import ROWS, read, zipped

from das_jax.data import writers
from das_jax.support import limits
from das_jax.support.errors import UserError

pytestmark = pytest.mark.usefixtures("in_tmp_path")


@pytest.mark.parametrize("ending", ["csv", "jsonl", "xlsx", "parquet"])
def test_any_format_may_be_packed(tmp_path, ending):
    records, path = [{"text": x, "label": y} for x, y in ROWS], tmp_path / f"a.{ending}"
    if ending == "parquet":
        pq.write_table(pa.Table.from_pylist(records), path)
    else:
        writers.write_records(path, lambda: records[0], records)
    content = path.read_bytes()
    (tmp_path / f"a.{ending}.gz").write_bytes(gzip.compress(content))
    zipped("one.zip", {path.name: content, "readme": "About", "__MACOSX/._a": "x"})
    zipped("two.zip", {f"set/{name}.{ending}": content for name in ("train", "test", "extra")})
    assert read(f"a.{ending}.gz")[0] == read("one.zip")[0] == read("two.zip", "test")[0] == ROWS
    assert f"Not read, in two.zip: 'set/extra.{ending}'" in read("two.zip", "train")[1]


def test_a_zip_of_label_folders_with_names_as_windows_writes_them(tmp_path):
    labels = {"A" * 16: "交通事故责任纠纷", "B" * 16: "民间借贷合同纠纷"}
    members = {f"set/{name}/{n}.txt": ROWS[n][0] for n, name in enumerate(labels)}
    content = zipped(tmp_path / "a.zip", members | {"set/a.pdf": "x"}).read_bytes()
    for name, label in labels.items():
        content = content.replace(name.encode(), label.encode("gbk"))
    (tmp_path / "a.zip").write_bytes(content)
    rows, said = read("a.zip")
    assert rows == [(ROWS[n][0], label) for n, label in enumerate(labels.values())]
    assert "(no plain text file): 1 (a.pdf)" in said


def test_an_archive_that_unpacks_to_too_much_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 1 << 20)
    block = b"a" * (1 << 23)
    # 8 GB: reading it to its end would take far longer than this test allows.
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(block) * 1024)
    zipped("a.zip", {"a.csv": block})
    zipped("a.xlsx", {"xl/sharedStrings.xml": block})
    started = time.process_time()
    for name in "a.csv.gz", "a.zip", "a.xlsx":
        with pytest.raises(UserError, match=f"{name} unpacks to more than"):
            read(name)
    assert time.process_time() - started < 3
