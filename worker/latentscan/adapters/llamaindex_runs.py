"""Mending what a LlamaIndex pipeline remembers of a run.

A pipeline records every input in its docstore as done and caches every step's output, and gives a step no say in
either. So the filter writes down what it did, and a span handler puts both right as the run ends.
"""

import json
import logging
import os
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from llama_index.core.ingestion import DocstoreStrategy, IngestionPipeline
from llama_index.core.ingestion.pipeline import dispatcher
from llama_index.core.instrumentation.span import BaseSpan
from llama_index.core.instrumentation.span_handlers import BaseSpanHandler

log = logging.getLogger("latentscan.adapters")


class Call(NamedTuple):
    """One call of a filter. A node counts under its own id and under its document's."""

    cache_key: str
    passed: list[str]
    not_clean: list[str]


class Journals:
    """One for each run that a filter is in. They are files, as `num_workers` calls the filter in other processes."""

    def __init__(self) -> None:
        self.paths: list[Path] = []

    def write(self, call: Call) -> None:
        for path in list(self.paths):
            # Gone if that run has just ended. Unbuffered, so that lines from several processes stay whole.
            with suppress(FileNotFoundError), os.fdopen(os.open(path, os.O_WRONLY | os.O_APPEND), "wb", 0) as journal:
                journal.write(json.dumps(call).encode() + b"\n")


class _Run(BaseSpan):
    journal: Path
    filters: list[Journals]
    cache_collection: str | None


class _Mender(BaseSpanHandler[_Run]):
    def new_span(self, id_: str, bound_args: Any, instance: Any = None, *_: Any, **__: Any) -> _Run | None:
        steps = instance.transformations if isinstance(instance, IngestionPipeline) else []
        filters = [each for step in steps if isinstance(each := getattr(step, "_journals", None), Journals)]
        if not filters:
            return None
        with tempfile.NamedTemporaryFile(prefix="latentscan-run-", delete=False) as file:
            journal = Path(file.name)
        for journals in filters:
            journals.paths.append(journal)
        collection = bound_args.arguments.get("cache_collection")
        return _Run(id_=id_, journal=journal, filters=filters, cache_collection=collection)

    def prepare_to_exit_span(self, id_: str, bound_args: Any, instance: Any = None, *_: Any, **__: Any) -> _Run | None:
        return self._end(id_, instance, failed=False)

    def prepare_to_drop_span(self, id_: str, bound_args: Any, instance: Any = None, *_: Any, **__: Any) -> _Run | None:
        return self._end(id_, instance, failed=True)

    def _end(self, id_: str, pipeline: IngestionPipeline, *, failed: bool) -> _Run | None:
        if (run := self.open_spans.get(id_)) is None:
            return None
        for journals in run.filters:
            journals.paths.remove(run.journal)
        try:
            calls = [Call(*json.loads(line)) for line in run.journal.read_bytes().splitlines()]
            _mend_docstore(pipeline, calls, failed)
            if not pipeline.disable_cache:
                for call in calls:
                    pipeline.cache.cache.delete(call.cache_key, run.cache_collection or pipeline.cache.collection)
        except Exception as error:  # LlamaIndex would swallow it
            log.error("The pipeline's docstore may still list dropped documents as done: %s", type(error).__name__)
        finally:
            run.journal.unlink(missing_ok=True)
        return run


def _mend_docstore(pipeline: IngestionPipeline, calls: Iterable[Call], failed: bool) -> None:
    """So that the next run asks again about all that was not clean."""
    if (docstore := pipeline.docstore) is None:
        return
    passed: set[str] = set()
    not_clean: set[str] = set()
    for call in calls:
        passed.update(call.passed)
        not_clean.update(call.not_clean)
    for id in passed | not_clean if failed else not_clean - passed:
        docstore.delete_document(id, raise_error=False)
    # What went on in part can be run again only where the pipeline then replaces it, or it would be indexed twice.
    replaces = pipeline.vector_store is not None and pipeline.docstore_strategy != DocstoreStrategy.DUPLICATES_ONLY
    if replaces and not failed:
        for id in not_clean & passed:
            if docstore.get_document_hash(id):
                docstore.set_document_hash(id, f"not clean: {id}")


dispatcher.add_span_handler(_Mender())
