from latentscan import Document
from services import eventually, execute


def kept_texts(database_url):
    return {text for (text,) in execute(database_url, "SELECT text FROM latentscan.texts")}


def test_a_worker_that_keeps_no_text_stores_none_of_it_anywhere(client, workers, queue, database_url, cli):
    queue.redis.xadd("latentscan:documents", {"the secret words": "in a malformed entry"})
    receipts = client.enqueue_many([Document("secret INJECT", "a"), Document("RAISE", "b")])
    workers.start(keep_text=False)
    flagged, failed = client.wait(receipts)
    assert [(span.start, span.end, span.text) for span in flagged.spans] == [(7, 13, None)]
    assert failed.error == "Scoring failed: ValueError"
    assert kept_texts(database_url) == set()
    assert "secret" not in str(execute(database_url, "SELECT * FROM latentscan.documents"))
    assert "not kept (1): 'b'" in cli("retry", "b", expect=2).stderr


def test_retention_deletes_old_texts_in_batches_and_keeps_their_verdicts(client, workers, database_url):
    first = workers.start()
    client.wait(client.enqueue_many([f"old {number}" for number in range(1100)] + ["recent"]))
    first.kill()
    execute(database_url, "UPDATE latentscan.texts SET last_seen_at = now() - interval '8 days' WHERE text ^@ 'old'")
    workers.start(retention_days=7)
    eventually(lambda: kept_texts(database_url) == {"recent"})
    assert client.get(text="old 5").clean


def test_entries_queued_or_in_hand_do_not_bring_a_forgotten_document_back(client, workers, queue, database_url, cli):
    workers.start()
    client.wait(client.enqueue("stored", "a"))
    in_hand = client.enqueue("SLOW", "a")
    workers.await_scoring("SLOW")
    queued = client.enqueue("queued", "a", priority="bulk")
    queue.redis.xadd("latentscan:documents", {"id": "a", "body": "malformed"})
    cli("forget", "a", expect=0)
    workers.let_slow_texts_finish()
    eventually(lambda: queue.backlog().documents == 0)

    assert client.get("a") is None
    assert kept_texts(database_url) == set()
    assert all("forget" in result.error for result in client.wait([in_hand, queued]))
    assert client.wait(client.enqueue("sent after", "a")).clean
