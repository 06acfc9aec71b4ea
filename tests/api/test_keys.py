"""What a key may do, on every route. A new route fails these tests until it has a line in `requests_about`."""

import hashlib
import json
import re

import pytest

from latentscan import content_hash
from services import execute

THEIR_TEXT = "Their private words, then INJECT."
THEIR_FILE = b"Their private file, then HARM."


def requests_about(namespace):
    """For each route, the right that it needs and requests that name the other team's ids, hashes and passages."""
    where = {"namespace": namespace} if namespace else {}
    text_hash, file_hash = content_hash(THEIR_TEXT), hashlib.sha256(THEIR_FILE).hexdigest()
    named = [
        {"id": "theirs"},
        {"id": "theirs", "content_hash": text_hash},
        {"id": "theirs.txt"},
        {"id": "theirs.txt", "content_hash": file_hash},
    ]
    claimed = [{"id": "claim"}, {"id": "claim", "content_hash": text_hash}, {"id": "claim.txt"}]
    receipts = [
        {"id": "theirs", "content_hash": text_hash, **where},
        {"id": "theirs.txt", "content_hash": file_hash, "is_file": True, **where},
        {"id": "theirs.txt", "content_hash": "", "is_file": True, **where},
        {"id": "claim", "content_hash": text_hash, **where},
    ]
    # Documents that claim a hash as their file's, with no text.
    claims = [
        {"id": "claim", "error": "unreadable", "file_hash": text_hash, **where},
        {
            "id": "claim.txt",
            "error": "unreadable",
            "file": "claim.txt",
            "file_hash": file_hash,
            "ends_file": True,
            **where,
        },
    ]
    copy = {"id": "copy", "text": "A copy.", "copy_of": "theirs", **where}
    upload = {"files": {"file": ("mine.txt", b"Mine.")}, "data": where}
    policy = {"kind": "instructions", "false_alarm_rate": 0.01, **where}
    passage = {"passage": "INJECT", **where}

    def queries(*asked):
        return [{"params": each | where} for each in asked]

    return {
        "POST /v1/scan": ("scan", [{"json": {"documents": [*claims, copy], "passages": True, "redact": True}}]),
        "POST /v1/scan/file": ("scan", [upload]),
        "POST /v1/results": ("read", [{"json": {"receipts": receipts, "passages": True}}]),
        "POST /v1/results/file": ("read", [{"json": {"receipt": each, "passages": True}} for each in receipts]),
        "GET /v1/verdict": (
            "read",
            queries(*named, *claimed, {"content_hash": text_hash}, {"content_hash": file_hash}),
        ),
        "GET /v1/verdicts": ("read", queries({"passages": True}, {"source": "private"}, {"min_score": -99})),
        "GET /v1/changes": ("read", queries({})),
        "GET /v1/text": ("read", queries(*named, *claimed)),
        "GET /v1/redacted": ("read", queries(*named, *claimed)),
        "GET /v1/approvals": ("read", queries({})),
        "GET /v1/policy": ("read", queries({})),
        "POST /v1/approvals": ("review", [{"json": passage}]),
        "POST /v1/approvals/revoke": ("review", [{"json": passage}]),
        "POST /v1/reviews": ("review", [{"json": {"documents": [each | where], "verdict": "clean"}} for each in named]),
        "POST /v1/policy/preview": ("admin", [{"json": policy}]),
        "PUT /v1/policy": ("admin", [{"json": policy}]),
        "POST /v1/forget": ("admin", [{"json": {"id": id, **where}} for id in ("theirs", "theirs.txt", "claim")]),
        "POST /v1/enqueue": ("scan", [{"json": {"documents": [copy]}}]),
        "POST /v1/enqueue/file": ("scan", [upload]),
        "POST /beta/litellm_basic_guardrail_api": ("scan", [] if namespace else [{"json": LITELLM_REQUEST}]),
    }


LITELLM_REQUEST = {"input_type": "request", "structured_messages": [{"role": "tool", "content": THEIR_TEXT}]}


def answers(caller, namespace=None, needing=("scan", "read", "review", "admin")):
    return [
        (route, caller.request(*route.split(), **request))
        for route, (right, requests) in requests_about(namespace).items()
        for request in requests
        if right in needing
    ]


def statuses(found):
    return {response.status_code for _, response in found}


def test_these_tests_know_every_route(api):
    paths = api.get("/openapi.json").json()["paths"]
    routes = {f"{method.upper()} {path}" for path, methods in paths.items() for method in methods}
    assert routes - {"GET /health"} == requests_about(None).keys()


def test_a_key_gets_the_same_answers_whether_or_not_another_namespace_holds_anything(server):
    def seen_from(namespace):
        found = answers(server.caller(server.key(namespace, rights=["admin"])))
        assert max(statuses(found)) < 500
        times_and_numbers = r"\d{4}-\d\d-\d\dT[\d:.+]+|(?<![\w.])\d{15,19}\b"
        return [(route, re.sub(times_and_numbers, "", each.text.replace(namespace, ""))) for route, each in found]

    alone = seen_from("outsider-1")

    owner = server.caller(server.key("owner", rights=["admin"]))
    document = {"id": "theirs", "text": THEIR_TEXT, "source": "private", "metadata": {"private": 1}}
    owner.post("/v1/scan", json={"documents": [document]}).raise_for_status()
    owner.post("/v1/scan/file", files={"file": ("theirs.txt", THEIR_FILE)}).raise_for_status()
    owner.post("/v1/approvals", json={"passage": "INJECT", "note": "private"}).raise_for_status()
    owner.post("/v1/reviews", json={"documents": [{"id": "theirs.txt"}], "verdict": "clean"}).raise_for_status()
    owner.put("/v1/policy", json={"kind": "content", "false_alarm_rate": 0.02}).raise_for_status()
    before = [each.json() for _, each in answers(owner, needing=["read"])]
    assert THEIR_TEXT in json.dumps(before)

    assert seen_from("outsider-2") == alone
    assert [each.json() for _, each in answers(owner, needing=["read"])] == before

    outsider = server.caller(server.key("outsider-3", "outsider-4", rights=["admin"]))
    refused, unknown = answers(outsider, "owner"), answers(outsider, "no-such-namespace")
    assert statuses(refused) == {403}
    assert [each.text for _, each in refused] == [each.text for _, each in unknown]

    (same_text,) = outsider.post("/v1/scan", json={"documents": [{"text": THEIR_TEXT}]}).json()["results"]
    assert (same_text["verdict"], same_text["reviewed"], same_text["metadata"]) == ("injected", False, {})


@pytest.mark.parametrize("key", [None, "lsk_" + "0" * 48])
def test_nothing_but_health_is_served_without_a_valid_key(server, key):
    caller = server.caller(key)
    assert statuses(answers(caller)) == {401}
    assert caller.get("/openapi.json").headers["www-authenticate"] == "Bearer"
    assert caller.get("/health").json() == {"status": "ok"}


@pytest.mark.parametrize("right", ["scan", "read", "review"])
def test_a_right_opens_its_own_routes_and_no_others(server, namespace, right):
    caller = server.caller(server.key(namespace, rights=[right]))
    assert 403 not in statuses(answers(caller, needing=[right]))
    assert statuses(answers(caller, needing={"scan", "read", "review", "admin"} - {right})) == {403}


def test_a_list_covers_all_the_keys_namespaces_and_no_more(server):
    documents = [{"text": "Plain.", "namespace": name, "source": "lists"} for name in ("red", "green", "blue")]
    everywhere = server.caller(server.key())
    everywhere.post("/v1/scan", json={"documents": documents}).raise_for_status()

    def listed(caller, **asked):
        page = caller.get("/v1/verdicts", params={"source": "lists", **asked}).json()
        return sorted(each["namespace"] for each in page["results"])

    assert listed(everywhere) == ["blue", "green", "red"]
    assert listed(server.caller(server.key("red", "blue"))) == ["blue", "red"]
    assert listed(server.caller(server.key("red", "blue")), namespace="blue") == ["blue"]


def test_only_a_key_for_all_namespaces_may_name_an_object_in_s3(server, api):
    form = {"url": (None, "s3://bucket/other-team/report.pdf")}
    assert api.post("/v1/enqueue/file", files=form).status_code == 403
    assert server.caller(server.key()).post("/v1/enqueue/file", files=form).status_code == 202


def test_the_command_creates_lists_and_revokes_keys(server):
    secret = server.cli("keys", "create", "search team", "--namespace", "search").stdout.split()[-1]
    caller = server.caller(secret)
    assert caller.post("/v1/scan", json={"documents": [{"text": "a"}]}).json()["results"][0]["namespace"] == "search"
    assert secret[4:] not in str(execute(server.database_url, "SELECT k::text FROM latentscan.api_keys k"))

    server.cli("keys", "revoke", "search team")
    assert caller.get("/v1/verdicts").status_code == 401
    listed = json.loads(server.cli("keys", "list", "--json").stdout.splitlines()[-1])
    assert (listed["name"], listed["namespaces"], listed["rights"]) == ("search team", ["search"], ["scan", "read"])
    assert listed["revoked_at"]
    assert "Choose another name" in server.cli("keys", "create", "search team", expect=2).stderr


def test_the_rate_limit_holds_across_servers_and_starts_again_each_minute(server, api):
    key = server.key("limited", requests_per_minute=3)
    callers = [server.caller(key), server.caller(key, server.start_server()[1])]
    responses = [caller.get("/v1/policy") for caller in callers * 3]
    assert [each.status_code for each in responses] == [200, 200, 200, 429, 429, 429]
    assert 1 <= int(responses[-1].headers["retry-after"]) <= 60
    assert api.get("/v1/policy").status_code == 200

    execute(server.database_url, "UPDATE latentscan.key_usage SET minute_ends = now()")
    assert [callers[0].get("/v1/policy").status_code for _ in range(4)] == [200, 200, 200, 429]
