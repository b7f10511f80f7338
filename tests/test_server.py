import anyio
import httpx
import pytest
from conftest import HOSTILE, demo_rows, read_jsonl, write_rows
from fastapi import Response

from das_jax import DASClassifier, main
from das_jax.server import Admission
from das_jax.support import limits
from das_jax.support.errors import UserError
from experiments import jobs
from experiments.stress import clients

TEXTS = [row["text"] for row in demo_rows(100)] + ["", "a wallet 👩‍⚕️ 点火"]


@pytest.fixture(scope="module")
def server(trained):
    with (
        jobs.serving(trained) as (address, _),
        httpx.Client(base_url=f"http://{address}", trust_env=False, timeout=60) as client,
    ):
        yield client


def test_it_is_ready_on_loopback_and_describes_itself(server, trained):
    assert server.base_url.host == "127.0.0.1"
    assert server.get("/health").json() == {"status": "ready"}
    assert set(server.get("/openapi.json").json()["paths"]) == {"/predict", "/explain", "/health"}
    assert server.get("/docs").status_code == 404
    assert server.get("/health", headers={"Host": "other.example"}).status_code == 400
    with pytest.raises(UserError, match="Choose another --port"):
        main.main(["serve", f"--model={trained}", f"--port={server.base_url.port}"])


def test_all_interfaces_agree_alone_and_in_a_batch(server, trained, tmp_path):
    data = write_rows(tmp_path / "in.jsonl", [{"text": text} for text in TEXTS])
    main.main(["explain", f"--model={trained}", f"--data={data}", f"--out={tmp_path / 'o.jsonl'}"])
    estimator = DASClassifier.load(trained)

    def post(path, texts):
        return server.post(path, json={"texts": texts}).json()["results"]

    for rows in (
        read_jsonl(tmp_path / "o.jsonl"),
        post("/predict", TEXTS),
        post("/explain", TEXTS),
        [post("/predict", [text])[0] for text in TEXTS],
    ):
        assert [row["prediction"] for row in rows] == list(estimator.predict(TEXTS))
        assert [row["abstain"] for row in rows] == list(estimator.abstains(TEXTS))
        expected = estimator.predict_proba(TEXTS).max(1)
        assert [row["probability"] for row in rows] == pytest.approx(expected, abs=1e-5)
    assert post("/predict", []) == []


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ("{", 422, "JSON"),
        ('{"text": "x"}', 422, "texts"),
        ('{"texts": [1]}', 422, "texts.0"),
        ('{"texts": ["\\ud83d"]}', 422, "texts.0"),
        ('{"texts": ["x"], "label": "\\ud83d"}', 422, "label"),
        ('{"texts": ["x"], "label": "nope"}', 422, "no label 'nope'"),
        ('{"texts": ["' + "x" * (limits.TEXT_CHARACTERS + 1) + '"]}', 422, "250000"),
        ('{"texts": [' + '"x",' * limits.REQUEST_TEXTS + '"x"]}', 422, "1000"),
        (" " * (limits.REQUEST_BYTES + 1), 413, "Too Large"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_requests_get_a_short_refusal(server, body, status, message):
    reply = server.post("/explain", content=body, headers={"Content-Type": "application/json"})
    assert reply.status_code == status
    assert message in reply.text and len(reply.text) < 400


@pytest.mark.parametrize("kind", ["application/x-www-form-urlencoded", "text/plain"])
def test_json_under_another_content_type_is_told_its_header(server, kind):
    reply = server.post("/predict", content='{"texts": ["x"]}', headers={"Content-Type": kind})
    assert reply.status_code == 422 and "Content-Type: application/json" in reply.text


def test_a_large_request_gets_the_answers_of_small_ones(server):
    texts = [text * 40 for text in TEXTS] * 12
    assert sum(map(len, texts)) > 200_000  # More than one turn.
    whole = server.post("/predict", json={"texts": texts}).json()["results"]
    alone = [server.post("/predict", json={"texts": [x]}).json()["results"][0] for x in texts[:12]]
    assert [row["prediction"] for row in whole[:12]] == [row["prediction"] for row in alone]
    assert len(whole) == len(texts) and whole[-1]["reason"] == whole[len(TEXTS) - 1]["reason"]


def test_large_requests_past_the_limit_are_refused_and_small_ones_are_not():
    async def crowd():
        release, statuses = anyio.Event(), []

        async def app(scope, receive, send):
            if scope["path"] == "/slow":
                await release.wait()
            await Response()(scope, receive, send)

        transport = httpx.ASGITransport(Admission(app))
        client = httpx.AsyncClient(transport=transport, base_url="http://localhost")

        async def post(path, size):
            statuses.append((await client.post(path, content=b" " * size)).status_code)

        async with anyio.create_task_group() as tasks:
            for _ in range(limits.LARGE_REQUESTS + 2):
                tasks.start_soon(post, "/slow", limits.SMALL_REQUEST_BYTES + 1)
            await anyio.wait_all_tasks_blocked()
            await post("/", 10)
            release.set()
        await post("/", limits.SMALL_REQUEST_BYTES + 1)
        return statuses

    assert anyio.run(crowd) == [429, 429, 200, *[200] * limits.LARGE_REQUESTS, 200]


def test_the_page_explains_a_pasted_text(server, page):
    page.goto(str(server.base_url))
    page.fill("#text", HOSTILE)
    page.click("#classify")
    assert page.text_content(".das-card .text") == HOSTILE
    assert page.text_content(".das-card .outcome bdi") == "<b>odd</b>"


@pytest.mark.experiment
def test_many_clients_get_their_own_answers(trained):
    found = clients.run(trained, [row["text"] for row in demo_rows()], 1000, 32)
    assert found["wrong"] == found["5xx"] == 0 and found["right"] > 800 and found["refused"] > 50
