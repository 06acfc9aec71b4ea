"""A bad document or entry ends as a visible error, and nothing else suffers."""

from latentscan import Document
from latentscan.queue import STREAMS
from services import eventually, execute


def send(client, *texts):
    return client.enqueue_many(Document(text, text) for text in texts)


def test_a_document_that_raises_fails_alone_and_retry_queues_it_again(client, workers, cli):
    receipts = send(client, "one", "RAISE", "two INJECT", "NAN", "MEMORY", "PANIC", "three")
    worker = workers.start()
    results = {result.id: result.error or result.verdict for result in client.wait(receipts)}
    assert results == {
        "one": "clean",
        "RAISE": "Scoring failed: ValueError: cannot read the secret words",
        "two INJECT": "injected",
        "NAN": "Scoring failed: DetectorError: The score is not finite.",
        "MEMORY": "Scoring failed: MemoryError",
        "PANIC": "Scoring failed: BaseException: index out of bounds",
        "three": "clean",
    }
    assert "secret words" not in worker.output()

    workers.cure()
    slow = client.enqueue("SLOW", priority="urgent")
    workers.await_scoring("SLOW")
    newer = client.enqueue("a newer text", "NAN")
    assert cli("retry", expect=0).stdout == "Queued 4 again.\n"
    assert "No failed document has this id (1): 'one'" in cli("retry", "one", expect=2).stderr
    workers.let_slow_texts_finish()
    client.wait([slow, newer])
    eventually(lambda: all(client.get(receipt).verdict != "error" for receipt in receipts))
    assert client.get("NAN").content_hash == newer.content_hash


def test_a_document_that_kills_the_process_fails_alone_after_dying_twice_alone(client, workers, queue):
    receipts = send(client, "one", "OOM-KILL", "two INJECT")
    worker = workers.start()
    one, poison, two = client.wait(receipts)
    assert (one.verdict, two.verdict) == ("clean", "injected")
    assert poison.error == (
        "The worker died 2 times while scoring this document alone: killed by SIGKILL, as happens when memory runs out."
    )
    assert workers.scored().count("OOM-KILL") == 3  # once in its batch, which did not count
    assert worker.running
    eventually(lambda: not queue.redis.keys("latentscan:suspect:*") and not queue.redis.exists("latentscan:bytes"))


def test_a_hang_ends_at_its_deadline_even_while_it_holds_the_gil(client, workers):
    receipts = send(client, "HANG", "one")
    worker = workers.start(hang_seconds=0.5)
    poison, one = client.wait(receipts)
    assert one.verdict == "clean"
    assert "hung past its deadline" in poison.error
    assert "stand_in.py" in worker.output()  # the stack of the hang


def test_a_document_that_breaks_the_model_does_not_turn_the_others_into_errors(client, workers):
    receipts = send(client, "one", "BREAK", "two")
    workers.start()
    one, poison, two = client.wait(receipts)
    assert (one.verdict, two.verdict) == ("clean", "clean")
    assert "stopped working" in poison.error


def test_malformed_entries_are_kept_as_errors_and_block_nothing(client, workers, queue, database_url, cli):
    client.enqueue("once clean", "no text")
    malformed = {
        "no text": ["body", "secret words"],
        "latin-1": ["text", b"na\xefve"],
        "twice": ["text", "INJECT", "text", "harmless"],
        "bad metadata": ["text", "fine", "metadata", "{"],
        "deep metadata": ["text", "fine", "metadata", "[" * 100_000],
        "later format": ["v", "3", "text", "fine"],
        "too long": ["text", "x" * 20_000_000],
    }
    for id, fields in malformed.items():
        queue.redis.execute_command("XADD", STREAMS["normal"], "*", "id", id, *fields)
    nameless = queue.redis.xadd(STREAMS["normal"], {"id": "\0", "text": "fine"}).decode()
    behind = client.enqueue("behind them")
    worker = workers.start()

    assert client.wait(behind).verdict == "clean"
    for id in [*malformed, f"entry:{nameless}"]:
        assert client.get(id).error.startswith("Malformed stream entry.")
    kept = execute(
        database_url, "SELECT text FROM latentscan.texts WHERE content_hash = %s", [client.get("latin-1").content_hash]
    )
    assert kept == [("id: latin-1\ntext: na\\xefve",)]
    assert "from their source" in cli("retry", expect=2).stderr
    assert "secret words" not in worker.output()
    assert "died" not in worker.output()
