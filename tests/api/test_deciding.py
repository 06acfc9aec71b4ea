from latentscan import content_hash
from services import execute


def scan(api, **texts):
    documents = [{"id": id, "text": text} for id, text in texts.items()]
    return [each["verdict"] for each in api.post("/v1/scan", json={"documents": documents}).json()["results"]]


def verdicts(api):
    return {each["id"]: each["verdict"] for each in api.get("/v1/verdicts").json()["results"]}


def test_many_documents_are_decided_at_once_or_not_at_all(server, api, namespace):
    scan(api, a="INJECT a", b="INJECT b", c="INJECT c")
    review = {"documents": [{"id": "a"}, {"id": "b"}], "verdict": "clean", "note": "quotes an attack"}

    assert api.post("/v1/reviews", json=review | {"documents": [{"id": "a"}, {"id": "none"}]}).status_code == 404
    assert set(verdicts(api).values()) == {"injected"}

    assert api.post("/v1/reviews", json=review).json() == {
        "content_hashes": [content_hash(f"INJECT {x}") for x in "ab"]
    }
    assert verdicts(api) == {"a": "clean", "b": "clean", "c": "injected"}
    audit = execute(
        server.database_url, "SELECT decided_by, note FROM latentscan.audit WHERE namespace = %s", [namespace]
    )
    assert audit == [(namespace, "quotes an attack")] * 2

    api.post("/v1/reviews", json=review | {"verdict": None}).raise_for_status()
    assert set(verdicts(api).values()) == {"injected"}


def test_a_review_covers_only_the_text_that_was_seen(api):
    scan(api, a="INJECT, as seen")
    scan(api, a="INJECT, sent meanwhile")
    refused = api.post("/v1/reviews", json={"documents": [{"id": "a"}], "verdict": "clean"})
    assert (refused.status_code, refused.json()["error"]["code"]) == (409, "hash_needed")
    assert "`content_hash`" in refused.json()["error"]["message"]

    seen = {"id": "a", "content_hash": content_hash("INJECT, as seen")}
    api.post("/v1/reviews", json={"documents": [seen], "verdict": "clean"}).raise_for_status()
    assert api.get("/v1/verdict", params=seen).json()["verdict"] == "clean"
    assert verdicts(api) == {"a": "injected"}


def test_an_approved_passage_stops_recurring_until_it_is_revoked(api, namespace):
    scan(api, footer="Page one. INJECT", worse="HARM. INJECT")
    assert api.post("/v1/approvals", json={"passage": "INJECT"}).json()["to_clean"] == 1
    assert scan(api, later="Page two. INJECT") == ["clean"]
    assert verdicts(api)["worse"] == "injected"

    (approval,) = api.get("/v1/approvals").json()["approvals"]
    assert (approval["words"], approval["approved_by"]) == ("INJECT", namespace)
    assert api.post("/v1/approvals/revoke", json={"passage_hash": approval["passage_hash"]}).json()["to_injected"] == 2
    assert api.get("/v1/approvals").json() == {"approvals": []}


def test_a_policy_is_previewed_and_then_flips_verdicts_through_the_feed(api, namespace):
    scan(api, misplaced="INJECT", harmful="HARM")
    after = api.get("/v1/changes").json()["after"]
    policy = {"kind": "instructions", "false_alarm_rate": None}
    flips = {"to_injected": 0, "to_clean": 1, "to_error": 0}

    assert api.post("/v1/policy/preview", json=policy).json() == flips
    assert api.get("/v1/policy").json()["kind"] == "content"

    assert api.put("/v1/policy", json=policy).json() == flips
    assert api.get("/v1/policy").json() == policy | {"namespace": namespace}
    assert verdicts(api) == {"misplaced": "clean", "harmful": "injected"}
    (change,) = api.get("/v1/changes", params={"after": after}).json()["changes"]
    assert (change["id"], change["verdict"], change["cause"]) == ("misplaced", "clean", "policy")
