"""The process under the supervisor. Its arguments: Celery's node name, its own name, and the watchdog's descriptor."""

import os
import signal
import sys
import threading
import time
from typing import NoReturn

from latentscan.worker import EXIT_BROKEN
from latentscan.worker.celery import app, runtime

CHECK_SECONDS = 0.05


def main(node: str, process_name: str, report_descriptor: int) -> NoReturn:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches us as the supervisor's SIGTERM
    threading.Thread(target=_end_with_supervisor, daemon=True).start()
    worker = app.WorkController(hostname=node, process_name=process_name, report_descriptor=report_descriptor)

    # Until here nothing was in hand, so SIGTERM simply ended the process.
    terminated: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: terminated.append(number))
    # On a thread, so that stopping never waits for Celery's connection to a silent Redis.
    celery = threading.Thread(target=worker.start, name="celery", daemon=True)
    celery.start()
    while celery.is_alive() and not terminated:
        time.sleep(CHECK_SECONDS)
    runtime().stop()
    runtime().close()
    os._exit(0 if terminated or not worker.exitcode else EXIT_BROKEN)


def _end_with_supervisor() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(EXIT_BROKEN)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
