"""The server behind the proxy: a command that it starts, or a Streamable HTTP address."""

import os
import shutil
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

import httpx2
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared import inbound
from mcp.shared.message import ClientMessageMetadata, SessionMessage
from mcp.types import PROTOCOL_VERSION_META_KEY, JSONRPCMessage, JSONRPCRequest

from latentscan.document import MAX_TEXT_BYTES
from latentscan.errors import LatentscanError

_TIMEOUT = httpx2.Timeout(30, read=None)  # how long a tool may take is the client's choice


class Upstream:
    def __init__(self, target: Sequence[str], headers: Sequence[str] = ()) -> None:
        self._target = target
        self._is_address = target[0].startswith(("http://", "https://"))
        self._headers = dict(map(_header, headers))
        self._version: str | None = None
        self._input_schemas: dict[str, Any] = {}
        if self._is_address and len(target) > 1:
            raise LatentscanError("An address takes no arguments. Put latentscan's options before it.")
        if not self._is_address and headers:
            raise LatentscanError("--header is for a server at an address, not for a command.")
        if not self._is_address and not shutil.which(target[0]):
            raise LatentscanError(f"There is no program {target[0]}. Give the server's command after --, or its URL.")

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[tuple[Any, Any]]:
        if self._is_address:
            async with (
                httpx2.AsyncClient(headers=self._headers, timeout=_TIMEOUT) as http,
                streamable_http_client(
                    self._target[0],
                    http_client=http,
                    max_sse_event_size=4 * MAX_TEXT_BYTES,
                    keep_open_on_network_error=True,
                ) as streams,
            ):
                yield streams
        else:
            # The client chose this environment for the server. Our settings may hold passwords, and are not for it.
            environment = {name: value for name, value in os.environ.items() if not name.startswith("LATENTSCAN_")}
            command = StdioServerParameters(command=self._target[0], args=list(self._target[1:]), env=environment)
            async with stdio_client(command) as streams:
                yield streams

    def learn(self, method: str, result: dict[str, Any]) -> None:
        """Keep what later requests' headers need."""
        if method == "initialize":
            self._version = inbound.encode_header_value(str(result.get("protocolVersion")))
        elif method == "tools/list":
            self._input_schemas |= {str(tool.get("name")): tool.get("inputSchema") for tool in result["tools"]}

    def addressed(self, message: JSONRPCMessage) -> SessionMessage:
        """With the headers that HTTP wants beside a message, and that a client on standard input cannot send."""
        if not (self._is_address and isinstance(message, JSONRPCRequest)):
            return self._with(message, self._version, {})
        params = message.params or {}
        if (version := (params.get("_meta") or {}).get(PROTOCOL_VERSION_META_KEY)) is None:
            return self._with(message, self._version, {})
        headers = {inbound.MCP_METHOD_HEADER: message.method}
        if isinstance(name := params.get(inbound.NAME_BEARING_METHODS.get(message.method, "")), str):
            headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(name)
            schema = self._input_schemas.get(name) if message.method == "tools/call" else None
            if schema and inbound.find_invalid_x_mcp_header(schema) is None:
                headers |= inbound.mcp_param_headers(inbound.x_mcp_header_map(schema), params.get("arguments") or {})
        return self._with(message, version, headers)

    @staticmethod
    def _with(message: JSONRPCMessage, version: str | None, headers: dict[str, str]) -> SessionMessage:
        if version:
            headers[inbound.MCP_PROTOCOL_VERSION_HEADER] = version
        return SessionMessage(message, ClientMessageMetadata(headers=headers))


def _header(written: str) -> tuple[str, str]:
    name, colon, value = written.partition(":")
    if not (colon and name.strip()):
        raise LatentscanError("Write each --header as 'Name: value'.")
    return name.strip(), os.path.expandvars(value.strip())  # so that a secret need not stand in the command
