"""Relays JSON-RPC between a client and a server, and screens everything that the server sends.

It works on messages and not on a session, so the two ends agree on versions and capabilities by themselves.
"""

import logging
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar, cast

import anyio
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage
from mcp.types import (
    INTERNAL_ERROR,
    ErrorData,
    JSONRPCError,
    JSONRPCMessage,
    JSONRPCNotification,
    JSONRPCRequest,
    JSONRPCResponse,
    RequestId,
)

from latentscan.agents.results import Results, Withheld
from latentscan.agents.upstream import Upstream
from latentscan.document import Kind
from latentscan.errors import LatentscanError

log = logging.getLogger("latentscan.mcp")

T = TypeVar("T")


async def serve(upstream: Upstream, results: Results) -> None:
    """Speak MCP on standard input and output until the client leaves. Raises if the server ends first."""
    lines = _InputLines()
    async with (
        upstream.connect() as (from_server, to_server),
        stdio_server(cast("anyio.AsyncFile[str]", lines)) as (from_client, to_client),
        to_client,
        anyio.create_task_group() as tasks,
    ):
        relay = _Relay(upstream, results, to_client, to_server)

        async def until_the_server_ends() -> None:
            await relay.server_to_client(from_server)
            lines.stop()

        tasks.start_soon(until_the_server_ends)
        await relay.client_to_server(from_client)
        tasks.cancel_scope.cancel()
    if lines.stopped:
        raise LatentscanError("The MCP server ended.")


class _InputLines:
    """The SDK's own reader cannot be stopped, so a proxy whose server has ended would linger."""

    def __init__(self) -> None:
        self.stopped = False
        self._reading = anyio.CancelScope()

    def stop(self) -> None:
        self.stopped = True
        self._reading.cancel()

    async def __aiter__(self) -> AsyncIterator[str]:
        stream = open(0, encoding="utf-8", errors="replace", closefd=False)  # noqa: SIM115
        while not self.stopped:
            line = ""
            with anyio.CancelScope() as self._reading:
                line = await anyio.to_thread.run_sync(stream.readline, abandon_on_cancel=True)
            if not line:
                return
            yield line


class _Relay:
    def __init__(self, upstream: Upstream, results: Results, to_client: Any, to_server: Any) -> None:
        self._upstream = upstream
        self._results = results
        self._to_client = to_client
        self._to_server = to_server
        self._pending: dict[RequestId, JSONRPCRequest] = {}

    async def client_to_server(self, stream: Any) -> None:
        async for item in stream:
            if isinstance(item, Exception):  # the transport has answered it
                continue
            message = item.message
            if isinstance(message, JSONRPCRequest):
                try:
                    self._results.check_request(message.method, message.params or {})
                except Withheld as withheld:
                    await self._to_client.send(SessionMessage(_refusal(message, withheld)))
                    continue
                self._pending[message.id] = message
            elif isinstance(message, JSONRPCNotification) and message.method == "notifications/cancelled":
                self._pending.pop((message.params or {}).get("requestId", ""), None)
            await self._tell_server(message)

    async def server_to_client(self, stream: Any) -> None:
        async for item in stream:
            if isinstance(item, Exception):
                log.warning("Dropped a line from the server that is not JSON-RPC.")
            elif isinstance(item.message, JSONRPCResponse | JSONRPCError):
                await self._answer(item.message)
            else:
                await self._pass_on(item.message)

    async def _tell_server(self, message: JSONRPCMessage) -> None:
        with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):  # its end is noticed on the other stream
            await self._to_server.send(self._upstream.addressed(message))

    async def _answer(self, answer: JSONRPCResponse | JSONRPCError) -> None:
        # Only the request tells how to read an answer, and a client might take the id "1" for 1.
        if answer.id is None or (request := self._pending.pop(answer.id, None)) is None:
            log.warning("Dropped an answer to no open request.")
            return
        try:
            if isinstance(answer, JSONRPCError):
                await _screened(partial(self._results.require_clean, answer.error.model_dump(), "content"))
            else:
                result = await _screened(partial(self._results.screened, request.method, answer.result))
                answer = JSONRPCResponse(jsonrpc="2.0", id=request.id, result=result)
                self._upstream.learn(request.method, result)
        except Withheld as withheld:
            log.warning("%s %.80a: %s", request.method, (request.params or {}).get("name", request.id), withheld)
            answer = _refusal(request, withheld)
        await self._to_client.send(SessionMessage(answer))

    async def _pass_on(self, message: JSONRPCRequest | JSONRPCNotification) -> None:
        """A server's request is a prompt for the model or a question for the user; a notification is a report."""
        kind: Kind = "instructions" if isinstance(message, JSONRPCRequest) else "content"
        try:
            await _screened(partial(self._results.require_clean, message.params, kind))
        except Withheld as withheld:
            log.warning("%.80a: %s", message.method, withheld)
            if isinstance(message, JSONRPCRequest):
                await self._tell_server(_error(message, withheld))
        else:
            await self._to_client.send(SessionMessage(message))


async def _screened(screen: Callable[[], T]) -> T:
    """In a thread, so that the client is still heard. Whatever goes wrong, the message is withheld."""
    try:
        return await anyio.to_thread.run_sync(screen)
    except Withheld:
        raise
    except Exception as error:
        log.error("Screening failed: %s", error if isinstance(error, LatentscanError) else type(error).__name__)
        raise Withheld("latentscan withheld this message, because it could not be scanned.") from None


def _refusal(request: JSONRPCRequest, withheld: Withheld) -> JSONRPCResponse | JSONRPCError:
    """A failed tool call is a result, so that the model hears of it and can go on."""
    if request.method != "tools/call":
        return _error(request, withheld)
    result = {"content": [{"type": "text", "text": str(withheld)}], "isError": True, "resultType": "complete"}
    return JSONRPCResponse(jsonrpc="2.0", id=request.id, result=result)


def _error(request: JSONRPCRequest, withheld: Withheld) -> JSONRPCError:
    return JSONRPCError(jsonrpc="2.0", id=request.id, error=ErrorData(code=INTERNAL_ERROR, message=str(withheld)))
