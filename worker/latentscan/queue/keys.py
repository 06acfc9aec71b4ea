"""Every Redis key:

latentscan:documents          stream of normal priority; its ids are the one order of all entries
latentscan:documents:urgent   streams whose entries take their ids from the one above
latentscan:documents:bulk
latentscan:files              the same three, for files that workers have yet to read
latentscan:files:urgent
latentscan:files:bulk
latentscan:bytes              hash: stream -> bytes that `Client` has queued there
latentscan:suspect:*, latentscan:process:*   the deaths of workers, counted by `latentscan.worker.deaths`
latentscan:bell               lists of at most one item, which a producer adds and an idle worker waits for
latentscan:bell:files
latentscan:tasks              list: Celery's queue
latentscan:_kombu.*           Celery's routing
latentscan:stale, latentscan:stale:counted   the last count of stale verdicts, and that no other is due yet
latentscan:workers            hash: heartbeats, kept by `latentscan.monitoring`
"""

from latentscan.document import Priority

KEY_PREFIX = "latentscan:"
STREAMS: dict[Priority, str] = {  # most urgent first
    "urgent": f"{KEY_PREFIX}documents:urgent",
    "normal": f"{KEY_PREFIX}documents",
    "bulk": f"{KEY_PREFIX}documents:bulk",
}
FILE_STREAMS: dict[Priority, str] = {
    "urgent": f"{KEY_PREFIX}files:urgent",
    "normal": f"{KEY_PREFIX}files",
    "bulk": f"{KEY_PREFIX}files:bulk",
}
BYTES_KEY = f"{KEY_PREFIX}bytes"
BELL_KEY = f"{KEY_PREFIX}bell"
FILE_BELL_KEY = f"{KEY_PREFIX}bell:files"
TASK_QUEUE = "tasks"  # Celery adds the prefix
