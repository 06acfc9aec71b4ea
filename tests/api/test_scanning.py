import hashlib
import json
import socket
from urllib.parse import urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from latentscan import content_hash
from latentscan.api.errors import MAX_BODY_BYTES


def scan(api, *documents, **options):
    response = api.post(
        "/v1/scan",
        content=json.dumps({"documents": documents, **options}),
        headers={"content-type": "application/json"},
    )
    assert response.status_code == 200, response.text
    return response.json()["results"]


def test_results_come_in_order_with_the_fields_of_a_json_line(server, api, namespace):
    results = scan(
        api,
        {"id": "a", "text": "Plain words.", "source": "wiki", "metadata": {"year": 2027}},
        {"id": 2, "text": "Now INJECT this."},
        {"text": "RAISE"},
        {"id": "a", "text": "A later HARM."},
        {"id": "skill", "text": "Now INJECT this.", "kind": "instructions"},
        {"id": "lost", "error": "The download failed."},
    )
    assert [(each["id"], each["verdict"]) for each in results] == [
        ("a", "clean"),
        ("2", "injected"),
        (content_hash("RAISE"), "error"),
        ("a", "injected"),
        ("skill", "clean"),
        ("lost", "error"),
    ]
    assert (results[0]["namespace"], results[0]["source"], results[0]["metadata"]) == (
        namespace,
        "wiki",
        {"year": 2027},
    )
    lines = map(json.loads, server.cli("verdicts", "--namespace", namespace, "--json").stdout.splitlines())
    assert next(line for line in lines if line["id"] == "2") == results[1]


@settings(max_examples=15)
@given(before=st.text(st.characters(), max_size=20))
def test_redaction_spares_callers_from_counting_code_points(server, before):
    api = server.caller(server.key("redaction"))
    before = json.loads(json.dumps(f"😀\0\ud800 {before} "))  # JSON joins the halves of a surrogate pair
    (result,) = scan(api, {"id": "a", "text": f"{before}INJECT."}, redact=True, passages=True)
    assert result["redacted"] == f"{before}[removed]."
    assert result["spans"][0]["text"] == "INJECT"
    assert api.get("/v1/redacted", params={"id": "a", "replacement": "-"}).json()["text"] == f"{before}-."
    assert api.get("/v1/text", params={"id": "a"}).json()["text"] == f"{before}INJECT."


def test_an_error_is_never_redacted_into_usable_text(api):
    (result,) = scan(api, {"id": "a", "text": "RAISE"}, redact=True)
    assert result["redacted"] is None
    assert api.get("/v1/redacted", params={"id": "a"}).status_code == 409


def test_receipts_answer_for_their_exact_text(api):
    sent = api.post("/v1/enqueue", json={"documents": [{"id": "a", "text": "INJECT"}, {"id": "a", "text": "Mended."}]})
    assert sent.status_code == 202
    receipts = sent.json()["receipts"]
    assert isinstance(receipts[0]["sequence"], str)
    results = api.post("/v1/results", json={"receipts": receipts, "timeout": 60}).json()["results"]
    assert [each["verdict"] for each in results] == ["injected", "clean"]

    never_sent = {"id": "a", "content_hash": content_hash("Other.")}
    results = api.post("/v1/results", json={"receipts": [never_sent, receipts[1]], "timeout": 0.1}).json()["results"]
    assert [each and each["verdict"] for each in results] == [None, "clean"]

    def verdict(**asked):
        response = api.get("/v1/verdict", params=asked)
        return response.json().get("verdict", response.status_code)

    assert verdict(id="a") == "clean"
    assert verdict(id="a", content_hash=content_hash("INJECT")) == "injected"
    assert verdict(content_hash=content_hash("INJECT")) == "injected"
    assert verdict(**never_sent) == 404
    assert verdict(id="a", kind="instructions") == 404
    assert verdict() == 422


def test_verdicts_are_filtered_and_paged_by_cursor(api):
    documents = [{"id": str(n), "text": f"{n} {'INJECT' * (n % 2)}", "metadata": {"n": n % 3}} for n in range(25)]
    scan(api, *documents)

    def ids(**filters):
        found, cursor = [], {}
        while True:
            page = api.get("/v1/verdicts", params={"limit": 4, **filters, **cursor}).json()
            found += [int(each["id"]) for each in page["results"]]
            if page["cursor"] is None:
                return sorted(found)
            cursor = {"cursor": page["cursor"]}

    assert ids() == list(range(25))
    assert ids(verdict="injected", metadata="n=0", since="1h") == [3, 9, 15, 21]
    assert ids(until="1h") == []
    for mistake in ({"verdcit": "clean"}, {"cursor": "nonsense"}, {"since": "soon"}, {"min_score": "nan"}):
        assert api.get("/v1/verdicts", params=mistake).status_code == 422


def test_the_feed_resumes_where_it_stopped(api):
    scan(api, {"id": "a", "text": "One."})
    first = api.get("/v1/changes").json()
    scan(api, {"id": "b", "text": "INJECT"})
    assert api.post("/v1/forget", json={"id": "a"}).json() == {"forgotten": 1}
    rest = api.get("/v1/changes", params={"after": first["after"]}).json()
    assert [(each["id"], each["verdict"]) for each in first["changes"] + rest["changes"]] == [
        ("a", "clean"),
        ("b", "injected"),
        ("a", "forgotten"),
    ]
    assert api.get("/v1/changes", params={"after": rest["after"]}).json() == {"changes": [], "after": rest["after"]}


def test_an_uploaded_file_is_read_by_the_workers(api):
    rows = b'{"id": "r1", "text": "Plain."}\n{"id": "r2", "text": "Now INJECT."}\n'
    response = api.post("/v1/scan/file", files={"file": ("rows.jsonl", rows)}, data={"metadata": '{"batch": 7}'})
    (result,) = response.json()["results"]
    assert (result["id"], result["verdict"]) == ("rows.jsonl", "injected")
    assert result["content_hash"] == hashlib.sha256(rows).hexdigest()

    (receipt,) = api.post("/v1/enqueue/file", files={"file": ("rows.jsonl", rows)}).json()["receipts"]
    api.post("/v1/results", json={"receipts": [receipt], "timeout": 60})
    for exactly in ({}, {"content_hash": receipt["content_hash"]}):
        assert api.get("/v1/verdict", params={"id": "rows.jsonl", **exactly}).json()["verdict"] == "injected"
    results = api.post("/v1/results/file", json={"receipt": receipt}).json()["results"]
    assert [(each["id"], each["verdict"]) for each in results] == [("r1", "clean"), ("r2", "injected")]


def test_a_second_file_is_refused_and_not_dropped(api):
    response = api.post("/v1/scan/file", files=[("file", ("a.txt", b"INJECT")), ("file", ("b.txt", b"Plain."))])
    assert response.status_code == 422


@pytest.mark.parametrize(
    ("bad", "named"),
    [
        ({"id": "b"}, "text"),
        ({"txet": "the secret words"}, "txet"),
        ({"text": "the secret words", "id": "x" * 2001}, "2,000 bytes"),
        ({"text": "the secret words" * 2**20 + "."}, "16,777,216 bytes"),
        ({"text": "the secret words", "id": "b", "error": "both"}, "text"),
        ({"text": "the secret words", "kind": "poem"}, "kind"),
    ],
    ids=["no text", "misspelt", "long id", "long text", "text and error", "unknown kind"],
)
def test_one_bad_document_refuses_the_request_and_is_named(api, bad, named):
    response = api.post("/v1/scan", json={"documents": [{"id": "a", "text": "Plain."}, bad]})
    error = response.json()["error"]
    assert (response.status_code, error["code"]) == (422, "invalid_request")
    assert error["message"].startswith("documents.1")
    assert named in error["message"]
    assert "secret" not in response.text
    scan(api, {"id": "later", "text": "Plain."})
    assert api.get("/v1/verdict", params={"id": "a"}).status_code == 404


def test_every_failure_has_one_shape(api):
    as_json = {"content-type": "application/json"}
    responses = [
        (api.get("/v1/nothing"), 404, "no_such_route"),
        (api.get("/v1/scan"), 405, "method_not_allowed"),
        (api.post("/v1/scan", content="{", headers=as_json), 400, "malformed_body"),
        (api.post("/v1/scan", content=b"\xff", headers=as_json), 400, "malformed_body"),
        (api.post("/v1/scan", content="[" * 100_000, headers=as_json), 400, "malformed_body"),
        (api.post("/v1/scan", data={"documents": "[]"}), 422, "invalid_request"),
        (api.post("/v1/scan", json={"documents": [{"text": "a"}] * 1001}), 422, "invalid_request"),
        (api.post("/v1/scan", content=(b" " * 2**20 for _ in range(67)), headers=as_json), 413, "too_large"),
    ]
    for response, status, code in responses:
        assert (response.status_code, response.json()["error"]["code"]) == (status, code)
        assert response.json()["error"].keys() == {"code", "message"}


@pytest.mark.parametrize(("has_key", "length", "status"), [(True, MAX_BODY_BYTES + 1, b"413"), (False, 100, b"401")])
def test_a_request_is_refused_before_its_body_is_sent(server, has_key, length, status):
    key = server.key("any") if has_key else "none"
    head = f"POST /v1/scan HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {key}\r\nContent-Length: {length}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", urlsplit(server.url).port), timeout=60) as connection:
        connection.sendall(head.encode())
        assert connection.recv(100).split()[1] == status


def test_the_log_holds_no_text_id_or_key(server, api):
    scan(api, {"id": "private-id", "text": "private INJECT"})
    api.get("/v1/verdicts", params={"source": "private", "since": "private"})
    assert "private" not in server.process.output()
    assert "lsk_" not in server.process.output()


def test_rows_that_end_a_file_must_be_numbered(api):
    rows = [{"id": str(n), "text": f"Row {n}.", "file": "rows.csv", "ends_file": n == 1} for n in range(2)]
    assert api.post("/v1/scan", json={"documents": rows}).status_code == 422
    for part, row in enumerate(rows):
        scan(api, row | {"reading": "first", "part": part})
    assert len(api.get("/v1/verdicts", params={"file": "rows.csv"}).json()["results"]) == 2
