"""Reading files in child processes, so that one that takes all memory, hangs or crashes a parser ends alone."""

import threading
import weakref
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import count
from typing import IO, Self
from uuid import uuid4

from latentscan.document import Document, Unreadable
from latentscan.readers.child import Child, ChildDied
from latentscan.readers.limits import FILE_CHANGED, Interrupted, ReadError, SourceUnavailable, explain
from latentscan.readers.messages import Hashed, Job
from latentscan.readers.options import ReadOptions
from latentscan.readers.ordered import in_order
from latentscan.readers.sources import Source

_DOWNLOADS = 8  # most objects are small, so their time is all round trips
_FILES_AHEAD = 8  # for each process, so that one slow file does not idle the others

Batch = list[Document | Unreadable]
Opener = Callable[[], IO[bytes]]


class Extractor:
    """Thread-safe. Children start when they are needed and serve many files. Limits default to the settings'."""

    def __init__(
        self, processes: int | None = None, memory_mib: int | None = None, step_seconds: float | None = None
    ) -> None:
        from latentscan.readers.settings import load_settings  # the children do without its imports

        self.settings = load_settings(processes=processes, memory_mib=memory_mib, step_seconds=step_seconds)
        self._idle: list[Child] = []
        self._busy: set[Child] = set()
        self._lock = threading.Lock()
        self._closed = False
        weakref.finalize(self, _close_all, self._idle).atexit = False  # at exit they notice by themselves

    def extract(
        self, source: Source, options: ReadOptions | None = None, *, raise_outages: bool = False
    ) -> Iterator[Document | Unreadable]:
        """The documents of one file. With `raise_outages`, an S3 that does not answer raises `SourceUnavailable`."""
        for batch in self._batches(source, source.open, options or ReadOptions(), threading.Event(), raise_outages):
            yield from batch

    def extract_many(
        self, sources: Iterable[Source], options: ReadOptions | None = None
    ) -> Iterator[Document | Unreadable]:
        """The documents of all files, read in parallel and given in order."""
        stop, downloads, processes = threading.Event(), ThreadPoolExecutor(_DOWNLOADS), self.settings.processes

        def opener(source: Source) -> Opener:
            return downloads.submit(source.open).result if source.is_remote else source.open

        def batches(task: tuple[Source, Opener]) -> Generator[Batch, None, None]:
            return self._batches(*task, options or ReadOptions(), stop)

        tasks = ((source, opener(source)) for source in sources)
        try:
            for batch in in_order(batches, tasks, processes, processes * _FILES_AHEAD, stop):
                yield from batch
        finally:
            downloads.shutdown(wait=False, cancel_futures=True)

    def close(self) -> None:
        """End the children. An extraction that is under way raises `Interrupted`."""
        with self._lock:
            self._closed = True
            _close_all(self._idle)
            for child in self._busy:
                child.kill()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _batches(
        self, source: Source, open: Opener, options: ReadOptions, stop: threading.Event, raise_outages: bool = False
    ) -> Generator[Batch, None, None]:
        with ExitStack() as stack:
            try:
                file = None if source.content is not None else stack.enter_context(open())
            except (ReadError, OSError, ValueError, ModuleNotFoundError) as error:
                if raise_outages and isinstance(error, SourceUnavailable):
                    raise
                batches: Iterable[Batch] = [[source.unreadable(explain(error))]]
            else:
                job = Job(None if source.piped else source.name, options, source.content)
                may_repeat = not source.piped and (file is None or file.seekable())
                batches = _until_failure(source, partial(self._run, job, file, stop), attempts=2 if may_repeat else 1)
            yield from batches if source.piped else _as_one_reading(batches)

    def _run(self, job: Job, file: IO[bytes] | None, stop: threading.Event) -> Iterator[Hashed | Batch]:
        with self._borrowed() as child:
            for message in child.run(job, file, stop):
                yield message if isinstance(message, Hashed) else message.documents

    @contextmanager
    def _borrowed(self) -> Iterator[Child]:
        with self._lock:
            if self._closed:
                raise Interrupted("The extractor is closed.")
            while self._idle and not self._idle[-1].is_fit:
                self._idle.pop().close()
            child = self._idle.pop() if self._idle else Child(self.settings)
            self._busy.add(child)
        is_done = False
        try:
            yield child
            is_done = True
        except ChildDied:
            if self._closed:
                raise Interrupted("The extractor was closed.") from None
            raise
        finally:
            with self._lock:
                self._busy.remove(child)
                if is_done and not self._closed and len(self._idle) < self.settings.processes:
                    self._idle.append(child)
                else:
                    child.close()


def _until_failure(source: Source, run: Callable[[], Iterator[Hashed | Batch]], attempts: int) -> Iterator[Batch]:
    """A child's death may be no fault of the file, so another goes on from where it stopped."""
    file_hash, given = None, 0
    for attempt in range(1, attempts + 1):
        found = 0
        try:
            for message in run():
                if isinstance(message, Hashed):
                    if given and message.file_hash != file_hash:
                        raise ReadError(FILE_CHANGED)
                    file_hash = message.file_hash
                    continue
                new = message[max(given - found, 0) :]
                found, given = found + len(message), given + len(new)
                if new:
                    yield new
            return
        except ReadError as error:
            if attempt == attempts or not isinstance(error, ChildDied):
                yield [source.unreadable(str(error), file_hash)]
                return


def _as_one_reading(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Numbers the documents, and marks the last."""
    reading, parts = uuid4().hex, count()
    last: Batch = []
    for batch in batches:
        numbered = [document.model_copy(update={"reading": reading, "part": next(parts)}) for document in batch]
        if ready := last + numbered[:-1]:
            yield ready
        last = numbered[-1:]
    yield [document.model_copy(update={"ends_file": True}) for document in last]


def _close_all(children: list[Child]) -> None:
    while children:
        children.pop().close()
