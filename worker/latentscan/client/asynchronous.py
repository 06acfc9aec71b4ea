import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from typing import Any, Self, Unpack, overload

from latentscan.client.blocking import WAIT_SECONDS, Client, attached_to_errors
from latentscan.document import Document, Priority, Receipt
from latentscan.document.given import DocumentFields, Sendable, one_document
from latentscan.result import Result


class AsyncClient:
    """`Client` for asyncio, with the same arguments and answers.

    Each round trip borrows a thread. Waiting holds none, so any number of calls can wait, and each can be cancelled.
    """

    def __init__(self, redis_url: str | None = None, database_url: str | None = None, **options: Any) -> None:
        self._client = Client(redis_url, database_url, **options)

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

    async def enqueue_many(
        self, documents: Iterable[Sendable], *, priority: Priority = "normal", timeout: float | None = None
    ) -> list[Receipt]:
        steps = self._client._sending(priority, timeout).steps(documents)
        receipts: list[Receipt] = []
        with attached_to_errors(receipts=receipts):
            while step := await asyncio.to_thread(next, steps, None):
                receipts += step.receipts
                await asyncio.sleep(step.pause_seconds)
        return receipts

    async def get(
        self, id: Receipt | str | int | None = None, *, text: str | None = None, namespace: str | None = None
    ) -> Result | None:
        return await asyncio.to_thread(self._client.get, id, text=text, namespace=namespace)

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
        waiting = await asyncio.to_thread(self._client._waiting, receipts, timeout)
        committed, loop = asyncio.Event(), asyncio.get_running_loop()

        def announce() -> None:
            with suppress(RuntimeError):  # the loop has closed on an unfinished iteration
                loop.call_soon_threadsafe(committed.set)

        with self._client._database.on_commit(announce):
            while not waiting.done:
                committed.clear()
                results, more = await asyncio.to_thread(waiting.look)
                for result in results:
                    yield result
                if not more:
                    with suppress(TimeoutError):
                        await asyncio.wait_for(committed.wait(), waiting.seconds_to_listen())
                    await asyncio.sleep(waiting.seconds_to_rest())

    async def close(self) -> None:
        await asyncio.to_thread(self._client.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
