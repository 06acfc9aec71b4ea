import asyncio
import os
from collections.abc import AsyncIterator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Self, Unpack, overload

from latentscan.client.blocking import WAIT_SECONDS, Client, attached_to_errors
from latentscan.client.waiting import Waiting
from latentscan.document import Document, Kind, Priority, Receipt
from latentscan.document.given import DocumentFields, FileFields, Sendable, one_document, one_file
from latentscan.result import Result

# Over HTTP the server holds a look, and so a thread here. These threads are the client's own, and are soon free again.
HOLDING_THREADS = 64
HOLD_SECONDS = 1


class AsyncClient:
    """`Client` for asyncio, with the same arguments and answers.

    Each round trip borrows a thread. Any number of calls can wait, and each can be cancelled.
    """

    def __init__(self, redis_url: str | None = None, database_url: str | None = None, **options: Any) -> None:
        self._client = Client(redis_url, database_url, **options)
        self._holding_threads = ThreadPoolExecutor(HOLDING_THREADS) if self._client.url else None

    async def enqueue(
        self,
        text: str | Document,
        id: str | int | None = None,
        *,
        priority: Priority = "normal",
        timeout: float | None = None,
        **fields: Unpack[DocumentFields],
    ) -> Receipt:
        return (await self.enqueue_many([one_document(text, id, fields)], priority=priority, timeout=timeout))[0]

    async def enqueue_file(
        self,
        file: bytes | str | os.PathLike[str],
        id: str | int | None = None,
        *,
        priority: Priority = "normal",
        timeout: float | None = None,
        **fields: Unpack[FileFields],
    ) -> Receipt:
        document = await asyncio.to_thread(one_file, file, id, fields)
        return (await self.enqueue_many([document], priority=priority, timeout=timeout))[0]

    async def enqueue_many(
        self, documents: Iterable[Sendable], *, priority: Priority = "normal", timeout: float | None = None
    ) -> list[Receipt]:
        steps = self._client._steps(documents, priority, timeout)
        receipts: list[Receipt] = []
        with attached_to_errors(receipts=receipts):
            while step := await asyncio.to_thread(next, steps, None):
                receipts += step.receipts
                await asyncio.sleep(step.pause_seconds)
        return receipts

    async def get(
        self,
        id: Receipt | str | int | None = None,
        *,
        text: str | None = None,
        namespace: str | None = None,
        kind: Kind | None = None,
    ) -> Result | None:
        return await asyncio.to_thread(self._client.get, id, text=text, namespace=namespace, kind=kind)

    async def get_many(self, receipts: Sequence[Receipt]) -> list[Result | None]:
        return await asyncio.to_thread(self._client.get_many, receipts)

    async def file_results(self, receipt: Receipt) -> list[Result] | None:
        return await asyncio.to_thread(self._client.file_results, receipt)

    async def text(self, document: Result | Receipt) -> str | None:
        return await asyncio.to_thread(self._client.text, document)

    @overload
    async def wait(self, receipts: Receipt, timeout: float | None = WAIT_SECONDS) -> Result: ...
    @overload
    async def wait(self, receipts: Iterable[Receipt], timeout: float | None = WAIT_SECONDS) -> list[Result]: ...
    async def wait(
        self, receipts: Receipt | Iterable[Receipt], timeout: float | None = WAIT_SECONDS
    ) -> Result | list[Result]:
        if isinstance(receipts, Receipt):
            return (await self.wait([receipts], timeout))[0]
        results: list[Result] = []
        with attached_to_errors(results=results):
            async for result in self.results(receipts, timeout):
                results.append(result)
        return results

    async def results(self, receipts: Iterable[Receipt], timeout: float | None = WAIT_SECONDS) -> AsyncIterator[Result]:
        waiting = Waiting(self._client._backend, receipts, timeout)
        committed, loop = asyncio.Event(), asyncio.get_running_loop()

        def announce() -> None:
            with suppress(RuntimeError):  # the loop has closed on an unfinished iteration
                loop.call_soon_threadsafe(committed.set)

        with await asyncio.to_thread(self._client._on_commit, announce):  # the first call loads SQLAlchemy
            while not waiting.done:
                committed.clear()
                results, more = await loop.run_in_executor(self._holding_threads, waiting.look, HOLD_SECONDS)
                for result in results:
                    yield result
                if not more:
                    if not self._client.url:
                        with suppress(TimeoutError):
                            await asyncio.wait_for(committed.wait(), waiting.seconds_to_listen())
                    await asyncio.sleep(waiting.seconds_to_rest())

    async def close(self) -> None:
        await asyncio.to_thread(self._client.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
