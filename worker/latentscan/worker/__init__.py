"""`latentscan worker`: a supervisor, and under it the process that runs Celery and holds the model.

supervisor   starts the process again when it dies, and hands its claims back
__main__     the process: set-up, timer and shutdown
tasks        the Celery app: drain, rescan and retention
drain        claimed entries -> stored outcomes
watchdog     ends the process when scoring hangs
"""

EXIT_REFUSED = 2  # the process cannot work with its settings or its schema, so starting it again would not help
EXIT_BROKEN = 70
