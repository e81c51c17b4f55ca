"""The API in this process, on tiny models."""

import asyncio
import json
import socket
import sys
from contextlib import ExitStack

import pytest
import tiny
import torch
from starlette.testclient import TestClient

import essay_tat
from essay_tat.server import middleware
from essay_tat.server.application import create_application
from essay_tat.services import shared_scoring
from essay_tat.services.shared_scoring import SharedScoringService
from essays_tat import TokenizedEssay

SECRET_TEXT = "My private story"
ESSAY = {"id": "a1", "text": tiny.generate_essay()}
JSON_HEADERS = {"Content-Type": "application/json"}
HANDOUT = "Directions: describe a harbour that you know, and explain why you remember it."
WORKS_CITED = "\n\nWorks Cited\nQuill, Nora. Harbours. Lantern Press, 2019."


@pytest.fixture(scope="module")
def any_prompt_scorer(any_prompt_checkpoint):
    return essay_tat.load(any_prompt_checkpoint)


@pytest.fixture
def create_client(any_prompt_scorer):
    with ExitStack() as stack:

        def create_test_client(scorer=any_prompt_scorer, api_key=None, max_bytes=2_000_000):
            application = create_application(stack.enter_context(SharedScoringService(scorer)), api_key, 40, max_bytes)
            return stack.enter_context(TestClient(application, base_url="http://127.0.0.1"))

        yield create_test_client


@pytest.fixture
def client(create_client):
    return create_client()


def post_essays(client, essays, **options):
    response = client.post("/v1/score", content=json.dumps({"essays": essays, **options}), headers=JSON_HEADERS)
    assert response.status_code == 200, response.text
    return response.json()


@pytest.mark.parametrize(
    ("options", "arguments"),
    [
        ({}, ["score"]),
        ({"expected_length": 900}, ["score", "--expected-length", 900]),  # a mismatch, which removes the intervals
        ({"feedback": True, "expected_length": 70}, ["feedback", "--expected-length", 70]),
        ({"method": "evidence"}, ["explain", "--method", "evidence"]),
        ({"method": "attention"}, ["explain", "--method", "attention"]),
    ],
)
def test_records_equal_those_of_the_command(
    client, tat, tmp_path, any_prompt_checkpoint, error_detector, two_threads, options, arguments
):
    texts = [f"{HANDOUT}\n{tiny.generate_essay(seed=seed)}" for seed in range(8)]
    texts += [ESSAY["text"] + WORKS_CITED, f"<p>{ESSAY['text']}</p>", f"\ud83d {ESSAY['text']}", "", "12", HANDOUT]
    essays = [{"id": f"é{index}", "text": text} for index, text in enumerate(texts)]
    (path := tmp_path / "essays.jsonl").write_text("".join(json.dumps(essay) + "\n" for essay in essays))
    output = tat(arguments[0], path, "--model", any_prompt_checkpoint, "--output", "-", *arguments[1:]).out
    body = post_essays(client, essays, **options)
    assert list(body) == ["records"]
    assert [json.dumps(record) for record in body["records"]] == output.splitlines()
    assert ["error" in record for record in body["records"]] == [False] * 11 + [True] * 3


def test_nulls_numbers_and_paragraphs_give_the_records_of_the_command(client, tat, tmp_path, any_prompt_checkpoint):
    texts = [ESSAY["text"], None, float("nan"), 12, [], [tiny.generate_essay(seed=1), tiny.generate_essay(seed=2)]]
    essays = [{"id": essay_id, "text": text} for essay_id, text in zip(["a", 2, 3.0, "d", "e", 6], texts, strict=True)]
    (path := tmp_path / "essays.jsonl").write_text("".join(json.dumps(essay) + "\n" for essay in essays))
    records = post_essays(client, essays)["records"]
    output = tat("score", path, "--model", any_prompt_checkpoint, "--output", "-").out
    assert [json.dumps(record) for record in records] == output.splitlines()
    assert [record["id"] for record in records if "error" in record] == ["2", "3", "d", "e"]
    assert records[1] == post_essays(client, [{"id": "2", "text": ""}])["records"][0]


@pytest.mark.parametrize("options", [{}, {"feedback": True, "method": "evidence"}])
@pytest.mark.parametrize("field", ["id", "text"])
def test_value_of_another_type_fails_only_its_essay(client, error_detector, field, options):
    values = [False, {"body": SECRET_TEXT}, [SECRET_TEXT, None]]
    essays = [*(ESSAY | {field: value} for value in values), ESSAY | {"id": None}]
    *failed_records, record = post_essays(client, essays, **options)["records"]
    assert record == post_essays(client, [ESSAY], **options)["records"][0] | {"id": ""}
    assert [failed["scores"] for failed in failed_records] == [None] * 3
    assert all(f"{field} must be" in failed["error"] for failed in failed_records)
    assert SECRET_TEXT not in json.dumps(failed_records)


def test_expected_length_applies_to_one_request(client):
    records = [post_essays(client, [ESSAY], expected_length=length)["records"][0] for length in (None, 30, None)]
    assert [record["expected_length"] for record in records] == [50, 30, 50]
    assert records[0] == records[2]
    assert records[0]["scores"] != records[1]["scores"]


def test_template_is_left_out_and_noted(client):
    body = post_essays(client, [{"id": "a1", "text": f"{HANDOUT}\n{ESSAY['text']}"}], template=HANDOUT, notes=True)
    assert body["records"] == post_essays(client, [ESSAY])["records"]
    assert body["notes"] == ["Left out the text of the handout from 1 essay."]


@pytest.mark.parametrize("template", ["", " \n", "..."])
def test_blank_template_still_removes_shared_paragraphs(client, template):
    texts = [f"{HANDOUT}\n\n{tiny.generate_essay(sentences=5 + index)}" for index in range(5)]
    essays = [{"id": "a1", "text": text} for text in texts]
    expected = post_essays(client, essays, method="attention")
    assert not any(HANDOUT in record["text"] for record in expected["records"])
    assert post_essays(client, essays, method="attention", template=template) == expected


def test_request_accepts_the_expected_length_from_health(client):
    expected_length = client.get("/health").json()["expected_length"]
    assert post_essays(client, [ESSAY], expected_length=expected_length) == post_essays(client, [ESSAY])


def test_health_gives_503_while_the_device_fails(client, any_prompt_scorer, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(any_prompt_scorer, "device", torch.device("meta"))  # it computes no values
        assert "error" in post_essays(client, [ESSAY])["records"][0]
        assert [client.get("/health").status_code for _ in range(2)] == [503, 503]
    assert client.get("/health").status_code == 200


def test_health_names_the_model_and_the_limits(client):
    health, [record] = client.get("/health").json(), post_essays(client, [ESSAY])["records"]
    assert (health["model"], health["revision"]) == ("any-prompt", record["revision"])
    assert (health["queued_essays"], health["max_request_essays"], health["max_request_bytes"]) == (0, 20, 1_000_000)


@pytest.fixture
def enable_batches(monkeypatch):
    """Run the path of a GPU on the CPU."""
    monkeypatch.setattr("backends_tat.UNBATCHED_DEVICE_TYPES", ())


def test_concurrent_requests_share_a_batch_and_get_their_own_records(any_prompt_scorer, enable_batches, monkeypatch):
    texts, batch_sizes = [tiny.generate_essay(1 + index % 5, sentences=2 + index) for index in range(6)], []
    score_essays = shared_scoring.score_essays

    def score_and_count(scorer, essays, *arguments, **options):
        batch_sizes.append(len(essays))
        return score_essays(scorer, essays, *arguments, **options)

    async def score_texts(service):
        options = shared_scoring.ScoringOptions()
        requests = asyncio.gather(*(service.score_texts([("a1", text)], options, None, print) for text in texts))
        while len(service._scheduler._jobs) < len(texts):  # as if they arrived during an earlier batch
            await asyncio.sleep(0.01)
        with service:
            return await requests

    monkeypatch.setattr(shared_scoring, "score_essays", score_and_count)
    responses = asyncio.run(score_texts(SharedScoringService(any_prompt_scorer)))
    assert batch_sizes == [6]
    for text, ([record], _) in zip(texts, responses, strict=True):
        expected_score = any_prompt_scorer(text)["scores"]["Ideas"]["raw"]
        assert record["scores"]["Ideas"]["raw"] == pytest.approx(expected_score, abs=0.001)


def test_essay_that_raises_fails_alone_and_is_not_logged(any_prompt_scorer, enable_batches, monkeypatch, caplog):
    tokenize = TokenizedEssay.from_texts

    def tokenize_or_raise(tokenizer, texts):
        if SECRET_TEXT in texts:
            raise KeyError(texts)
        return tokenize(tokenizer, texts)

    async def score_texts(service):
        texts = [("a", ESSAY["text"]), ("b", SECRET_TEXT), ("c", "word " * 60_000), ("d", ESSAY["text"])]
        return await service.score_texts(texts, shared_scoring.ScoringOptions(), None, lambda _: None)

    monkeypatch.setattr(TokenizedEssay, "from_texts", tokenize_or_raise)
    with SharedScoringService(any_prompt_scorer) as service:
        records, _ = asyncio.run(score_texts(service))
    assert [(record["id"], "error" in record) for record in records] == list(zip("abcd", (0, 1, 1, 0), strict=True))
    assert "KeyError" in caplog.text
    assert "tokenize_or_raise" in caplog.text
    assert SECRET_TEXT not in caplog.text + json.dumps(records)


def test_unexpected_error_gives_500_without_its_message(client, monkeypatch, caplog):
    monkeypatch.setattr(shared_scoring, "remove_boilerplate", lambda essays, _: {}[essays[0].text])
    response = client.post("/v1/score", json={"essays": [{"id": "a1", "text": SECRET_TEXT}]})
    assert response.status_code == 500
    assert "KeyError" in caplog.text
    assert SECRET_TEXT not in caplog.text + response.text
    assert client.get("/health").json()["queued_essays"] == 0


@pytest.mark.parametrize(
    ("body", "expected_detail"),
    [
        ({"essays": [{"text": SECRET_TEXT}]}, "essays.0.id: Field required."),
        ({"essays": [{"id": "a1", "txet": SECRET_TEXT}]}, "essays.0.text: Field required."),
        ({"essays": [SECRET_TEXT]}, "essays.0: "),
        ({"essays": []}, "at least 1"),
        ({"essays": [ESSAY], SECRET_TEXT: 1}, "?: Extra"),
        ({"essays": [ESSAY], "expected_lenght": 300}, "expected_lenght: Extra"),
        ({"essays": [ESSAY], "expected_length": float("nan")}, "expected_length: "),
        ({"essays": [ESSAY], "method": SECRET_TEXT}, "'evidence' or 'attention'"),
        ({"essays": [ESSAY], "feedback": "no"}, "feedback: "),
        (f'{{"essays": "{SECRET_TEXT}'.encode(), "not valid JSON, at character"),
        (SECRET_TEXT.encode() + b"\xff", "UTF-8"),
        pytest.param(b"[" * 900_000, "not valid JSON", id="nesting"),
        (b"", "body: Field required."),
    ],
)
def test_invalid_body_gives_422_without_essay_text(client, body, expected_detail):
    content = body if isinstance(body, bytes) else json.dumps(body)
    response = client.post("/v1/score", content=content, headers=JSON_HEADERS)
    assert response.status_code == 422
    assert expected_detail in response.json()["detail"]
    assert SECRET_TEXT not in response.text


def test_option_that_the_model_does_not_take_gives_422(create_client, scorer):
    response = create_client(scorer).post("/v1/score", json={"essays": [ESSAY], "expected_length": 300})
    assert response.status_code == 422
    assert "takes no expected length" in response.json()["detail"]


def test_request_that_cannot_fit_gives_413(create_client):
    client, long_essay = create_client(max_bytes=40_000), {"id": "a1", "text": "harbour " * 400}
    for body, limit in (
        ({"essays": [ESSAY] * 21}, "20 essays"),
        ({"essays": [long_essay] * 7}, "20,000 bytes"),
        ({"essays": [long_essay], "method": "evidence"}, "2,500 bytes"),
    ):
        response = client.post("/v1/score", json=body)
        assert response.status_code == 413
        assert limit in response.json()["detail"]
    assert len(post_essays(client, [ESSAY] * 20)["records"]) == 20


def test_unavailable_feedback_gives_503_and_scoring_continues(client):
    response = client.post("/v1/score", json={"essays": [ESSAY], "feedback": True})  # the cache has no encoder
    assert response.status_code == 503
    assert "roberta-base" in response.json()["detail"]
    assert post_essays(client, [ESSAY])["records"][0]["scores"]


@pytest.mark.parametrize(
    ("headers", "status_code"),
    [
        ({"Host": "elsewhere.invalid"}, 400),
        ({"Host": "127.0.0.1.elsewhere.invalid"}, 400),
        ({"Origin": "https://elsewhere.invalid"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Content-Type": "text/plain"}, 422),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "localhost:8000"}, 200),
    ],
)
def test_web_page_cannot_use_a_keyless_server(client, headers, status_code):
    response = client.post("/v1/score", json={"essays": [ESSAY]}, headers=headers)
    assert response.status_code == status_code
    assert response.headers["Cache-Control"] == "no-store"
    assert "Access-Control-Allow-Origin" not in response.headers


def test_scoring_needs_the_key_and_health_does_not(create_client):
    client = create_client(api_key="key")
    client.headers["Host"] = "scoring.invalid"  # as behind a load balancer
    for authorization in (b"", b"key", b"Bearer", b"Bearer ke", b"Bearer keys", b"Basic key", "Bearer é".encode()):
        response = client.post("/v1/score", content=b"{", headers={"Authorization": authorization})
        assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert client.get("/health").status_code == 200
    assert client.get("/openapi.json").json()["paths"]["/v1/score"]["post"]["security"]
    client.headers["Authorization"] = "bearer key"
    assert post_essays(client, [ESSAY])["records"][0]["scores"]


def test_stalled_upload_gives_408_and_releases_its_bytes(client, monkeypatch):
    monkeypatch.setattr(middleware, "BODY_TIMEOUT_SECONDS", 0.01)
    incoming_messages, sent_messages = asyncio.Queue(), asyncio.Queue()
    incoming_messages.put_nowait({"type": "http.request", "body": b"{", "more_body": True})
    scope = {"type": "http", "method": "POST", "path": "/v1/score", "query_string": b""}
    asyncio.run(client.app(scope | {"headers": [(b"host", b"localhost")]}, incoming_messages.get, sent_messages.put))
    assert sent_messages.get_nowait()["status"] == 408
    assert client.app.state.byte_capacity.reserved_amount == 0


def test_docs_page_shows_every_schema_and_loads_nothing(client):
    response, schemas = client.get("/docs"), client.get("/openapi.json").json()["components"]["schemas"]
    assert {"ScoreRequest", "Record", "TraitScore", "Explanation", "Feedback", "CommentRecord"} <= set(schemas)
    assert all(f'id="{name}"' in response.text for name in schemas)
    assert not any(text in response.text for text in ("<script", "<link", "src=", "://"))
    assert response.headers["Content-Security-Policy"].startswith("default-src 'none'")


@pytest.mark.parametrize("api_key", [None, " "])
@pytest.mark.parametrize("host", ["0.0.0.0", "::", "0"])
def test_other_address_is_refused_without_a_key(tat, monkeypatch, api_key, host):
    monkeypatch.delenv("TAT_API_KEY", raising=False)
    if api_key:
        monkeypatch.setenv("TAT_API_KEY", api_key)
    monkeypatch.delattr(socket, "create_server")  # so that this test can never open a port
    result = tat("serve", "--host", host)
    assert result.status == 2
    assert f"--host {host} " in result.err
    assert "TAT_API_KEY" in result.err


def test_startup_errors_name_their_cause(tat, monkeypatch):
    monkeypatch.delenv("TAT_API_KEY", raising=False)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        arguments = "serve", "--port", listener.getsockname()[1]
        results = {"in use or not allowed. Choose another with --port": tat(*arguments)}
        results["Unknown model"] = tat("serve", "--port", 0, "--model", "missing")
        monkeypatch.setenv("TAT_API_KEY", "é")
        results["printable ASCII"] = tat(*arguments)
        monkeypatch.setitem(sys.modules, "uvicorn", None)
        results['pip install ".[serve]"'] = tat(*arguments)
    for message, result in results.items():
        assert result.status == 2
        assert message in result.err
