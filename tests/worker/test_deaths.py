"""Losing machines is no evidence against a document, and a document that takes its container down is an error."""

import pytest

from latentscan import content_hash
from latentscan.queue.claims import Claims
from latentscan.worker.deaths import MAX_LOSSES, Deaths, Evidence
from services import eventually


def abandon(queue, losses, subject, files=False):
    """As if that many whole workers had been lost while they worked on the queued entry alone."""
    claims = Claims(queue, "lost")
    with (claims.take_file if files else claims.take)(["normal"]) as claim:
        for number in range(losses):
            Deaths(queue, f"lost {number}").sign(subject(claim.entries[0]))
    claims.release()


def test_only_a_process_that_ended_in_the_middle_of_a_step_counts(queue):
    processes = {name: Deaths(queue, name) for name in ("working", "finished", "stopped", "crashed", "lost")}
    for process in processes.values():
        process.sign("text")
    processes["working"].note_alive()
    processes["finished"].cross_out("text")
    processes["finished"].note_end("killed later")
    processes["stopped"].note_end(None)
    processes["crashed"].note_end("killed")
    assert processes["working"].evidence("text") == Evidence(crashes=("killed",), losses=1)


@pytest.mark.parametrize("lifetime_seconds", [1, 5, 60, 200])
def test_no_number_of_workers_that_are_killed_young_convicts_a_document(lifetime_seconds):
    evidence = Evidence()
    for _ in range(1000):
        if evidence.uptime_needed(claim_seconds=30) <= lifetime_seconds:
            evidence = Evidence(losses=evidence.losses + 1)
    assert evidence.conviction("scoring it") is None


def test_six_kills_of_a_whole_worker_do_not_fail_the_document_that_it_was_scoring(client, workers):
    receipt = client.enqueue("SLOW")
    for attempt in range(1, 7):
        worker = workers.start("--only", "score", claim_seconds=0.3)
        workers.await_scoring("SLOW", attempt)
        worker.kill()
    workers.let_slow_texts_finish()
    workers.start(claim_seconds=0.3)
    assert client.wait(receipt).verdict == "clean"


def test_a_suspect_waits_for_a_worker_that_has_stayed_up_and_holds_up_nothing(client, workers, queue):
    suspect = client.enqueue("suspect")
    abandon(queue, MAX_LOSSES - 1, lambda entry: entry.content_hash)
    workers.start()
    assert client.wait(client.enqueue("behind it")).clean
    assert (client.get(suspect), "suspect" in workers.scored()) == (None, False)


def test_a_document_that_takes_its_container_down_ends_as_an_error(client, workers, queue):
    poison = client.enqueue("CONTAINER-KILL")
    abandon(queue, MAX_LOSSES - 1, lambda entry: entry.content_hash)
    last = workers.start(claim_seconds=0.2)
    eventually(lambda: not last.running)
    eventually(lambda: Deaths(queue, "test").evidence(content_hash("CONTAINER-KILL")).losses == MAX_LOSSES)
    workers.start(claim_seconds=0.2)
    assert client.wait(poison).error.startswith(f"A whole worker was lost {MAX_LOSSES} times while scoring")


def test_so_does_a_file(client, workers, queue):
    poison = client.enqueue_file(b"text", "a.txt")
    abandon(queue, MAX_LOSSES, lambda entry: f"file:{entry.id.decode()}", files=True)
    workers.start()
    assert f"lost {MAX_LOSSES} times while reading this file" in client.wait(poison).error
