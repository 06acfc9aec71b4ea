from latentscan import Client
from services import eventually, execute


def test_workers_score_and_rescan_through_a_transaction_pooler_and_outlast_it(workers, pgbouncer, cli, database_url):
    first = workers.start("--only", "score", database_url=pgbouncer.url)
    with Client(database_url=pgbouncer.url) as client:
        held = client.enqueue_many(["SLOW", "INJECT"])
        workers.await_scoring("SLOW")
        pgbouncer.kill()
        workers.let_slow_texts_finish()
        eventually(lambda: "holding the batch" in first.output())
        pgbouncer.start()
        assert [result.verdict for result in client.wait(held)] == ["clean", "injected"]

    execute(database_url, "UPDATE latentscan.verdicts SET rules = 'earlier'")
    rescanned = cli("rescan", "--wait", env={"LATENTSCAN_DATABASE_URL": pgbouncer.url}, expect=0)
    assert ": 2.\nThe rescan is done." in rescanned.stdout
    assert execute(database_url, "SELECT count(*) FROM latentscan.verdicts WHERE rules = 'earlier'") == [(0,)]
