"""Prints queue_0_3_0.json. Run it with the Python of release 0.3.0."""

import base64
import json
import tempfile
from dataclasses import asdict
from pathlib import Path

from latentscan import Client, Document, Unreadable
from latentscan.local.redis import Redis
from latentscan.queue import Queue
from latentscan.queue.claims import Claims

with tempfile.TemporaryDirectory() as folder, Redis(Path(folder)) as server, Client(server.url) as client:
    queue = Queue(client.settings)
    receipts = [client.enqueue("held by a worker that died", "held")]
    claims = Claims(queue, "dead")
    with claims.take(["normal"]) as claim:
        claims.set_deaths(claim, 1)
    page = Document("one INJECT \ud800\0é", "page", source="wiki", metadata={"n": [1]}, locations=[(0, "page 1")])
    receipts += client.enqueue_many([page, Unreadable(id="broken.pdf", error="Encrypted.")])
    receipts.append(client.enqueue("older INJECT", "twice", priority="bulk"))
    receipts.append(client.enqueue("newer", "twice", priority="urgent"))
    receipts.append(client.enqueue("elsewhere", "page", namespace="team", priority="bulk"))
    queue.redis.xadd("latentscan:documents", {"id": "raw", "text": "raw INJECT"})
    queue.redis.xadd("latentscan:documents", {"id": "malformed", "txet": "plain"})
    keys = {key.decode(): base64.b64encode(queue.redis.dump(key)).decode() for key in sorted(queue.redis.keys())}
    print(json.dumps({"receipts": [asdict(receipt) for receipt in receipts], "keys": keys}, indent=1))
