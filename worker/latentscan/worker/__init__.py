"""`latentscan worker`: a supervisor, and under it the process that runs Celery and holds the model.

supervisor   starts the process again when it dies, records how it died, and hands its claims back
__main__     the process
celery       the Celery app and its tasks; `celery -A latentscan.worker` finds it
runtime      all that the tasks work with, set up once
dispatch     sends a task when there is work for it
loop         takes the most urgent job a step further
scoring      the one scoring job; `live`, `rescan` and `shadow` give it texts and store what it finds
extraction   turns queued files into queued documents, with `files`
follower     keeps the worker on the registry's bundles
deaths       decides when a document is to blame for the deaths of workers
"""

EXIT_REFUSED = 2  # the process cannot work with its settings or its schema, so starting it again would not help
EXIT_BROKEN = 70
