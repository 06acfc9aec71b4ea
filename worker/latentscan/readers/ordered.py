"""Streams that are made in parallel, and read in order."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, suppress
from queue import Full, Queue, SimpleQueue
from typing import TypeVar

Task = TypeVar("Task")
Item = TypeVar("Item")

_ITEMS_AHEAD = 4  # of each stream


def in_order(
    make: Callable[[Task], Generator[Item, None, None]],
    tasks: Iterable[Task],
    threads: int,
    tasks_ahead: int,
    stop: threading.Event,
) -> Iterator[Item]:
    """Sets `stop` when it ends. The threads are daemons: a pool's would hold up the exit of a caller that gave up."""
    waiting: SimpleQueue[tuple[Task, Queue[Item | Exception | None]] | None] = SimpleQueue()
    outputs: deque[Queue[Item | Exception | None]] = deque()

    def put(output: Queue[Item | Exception | None], item: Item | Exception | None) -> None:
        while not stop.is_set():
            with suppress(Full):
                return output.put(item, timeout=0.1)
        return None

    def work() -> None:
        while (entry := waiting.get()) and not stop.is_set():
            task, output = entry
            try:
                with closing(make(task)) as items:
                    for item in items:
                        put(output, item)
                put(output, None)
            except Exception as error:
                put(output, error)

    def first_stream() -> Iterator[Item]:
        output = outputs.popleft()
        while (item := output.get()) is not None:
            if isinstance(item, Exception):
                raise item
            yield item

    try:
        for number, task in enumerate(tasks):
            if number < threads:
                threading.Thread(target=work, daemon=True, name="latentscan-extract").start()
            outputs.append(Queue(_ITEMS_AHEAD))
            waiting.put((task, outputs[-1]))
            while len(outputs) > tasks_ahead or (outputs and not outputs[0].empty()):
                yield from first_stream()
        while outputs:
            yield from first_stream()
    finally:
        stop.set()
        for _ in range(threads):
            waiting.put(None)
