import json

from latentscan import content_hash


def lines(completed):
    return [json.loads(line) for line in completed.stdout.splitlines()]


def test_enqueue_wait_exits_as_scan_does_and_an_unreadable_file_is_a_stored_error(client, workers, cli, tmp_path):
    folder = tmp_path / "files"
    folder.mkdir()
    (folder / "clean.txt").write_text("plain")
    workers.start()
    assert "1 clean" in cli("enqueue", folder, "--wait", expect=0).stderr

    (folder / "rows.jsonl").write_text('{"id": "row", "text": "an INJECT here", "team": "sales"}\n')
    assert '"INJECT"' in cli("enqueue", folder, "--wait", "--priority", "urgent", expect=1).stdout
    assert client.get("row").metadata == {"team": "sales"}

    (folder / "damaged.pdf").write_bytes(b"%PDF-1.7 cut short")
    results = lines(cli("enqueue", folder, "--wait", "--json", "--namespace", "team", expect=2))
    assert [result["verdict"] for result in results] == ["clean", "error", "injected"]
    assert client.get(results[1]["id"], namespace="team").error == results[1]["error"]


def test_plain_enqueue_prints_receipts_and_names_what_it_could_not_read(queue, cli, tmp_path):
    (tmp_path / "rows.jsonl").write_text('{"id": "row", "text": "plain"}\n')
    completed = cli("enqueue", tmp_path / "rows.jsonl", tmp_path / "missing.txt", "--json", expect=2)
    assert lines(completed)[0].items() >= {"id": "row", "content_hash": content_hash("plain")}.items()
    assert "missing.txt" in completed.stderr
    assert "Queued 2 documents, 1 of them as errors." in completed.stderr
    assert queue.backlog().documents == 2


def test_a_document_that_is_pending_at_the_time_out_is_an_error(client, cli):
    (result,) = lines(cli("enqueue", "-", "--wait", "--timeout", "0", "--json", input="plain", expect=2))
    assert result["verdict"] == "error"
    assert "still queued" in result["error"]
