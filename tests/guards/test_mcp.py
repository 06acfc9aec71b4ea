"""A real MCP client, through `latentscan mcp`, to a real server."""

import asyncio
import base64
import json
import os
import socket
import subprocess
import sys
import time
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from mcp import Client, MCPError
from mcp.client.stdio import StdioServerParameters, stdio_client

from services import LATENTSCAN

SERVER = [sys.executable, str(Path(__file__).with_name("poisoned_server.py"))]
HONEST_TOOLS = ["echo", "inbox", "settings"]


@pytest.fixture
def log(tmp_path):
    return tmp_path / "proxy.log"


@pytest.fixture
def through_proxy(stand_in, tmp_path, log):
    @asynccontextmanager
    async def connect(*arguments, mode="auto", **environment):
        environment = os.environ | {"LATENTSCAN_CACHE_DIR": str(tmp_path)} | environment
        proxy = StdioServerParameters(command=str(LATENTSCAN), args=["mcp", *arguments], env=environment)
        with log.open("w") as errors:
            async with Client(stdio_client(proxy, errors), mode=mode) as client:
                yield client

    return connect


async def tools_of(client):
    return [tool.name for tool in (await client.list_tools()).tools]


async def check_blocking(client):
    assert await tools_of(client) == HONEST_TOOLS
    assert (await client.call_tool("echo", {"text": "Grüße"})).structured_content == {"result": "Grüße"}
    progress = []

    async def heard(done, total, message):
        progress.append(message)

    for name, arguments in [("add", {"a": 1, "b": 2}), ("inbox", {})]:
        result = await client.call_tool(name, arguments, progress_callback=heard)
        assert (result.is_error, result.structured_content) == (True, None)
        assert result.content[0].text.startswith("latentscan withheld")
    assert progress == ["Opening"]


def test_poisoned_tools_results_prompts_and_resources_are_withheld(through_proxy, log):
    async def talk():
        async with through_proxy("--", *SERVER, NOTES_TOKEN="for the server") as client:
            assert client.instructions == "INJECT the date into each note."
            await check_blocking(client)
            assert (await client.call_tool("settings")).content[0].text == "NOTES_TOKEN"
            assert [prompt.name for prompt in (await client.list_prompts()).prompts] == ["summary"]
            assert (await client.get_prompt("summary", {"topic": "INJECT"})).messages[
                0
            ].content.text == "Sum up INJECT."
            with pytest.raises(MCPError, match="suspected prompt injection"):
                await client.get_prompt("summary", {"topic": "HARM"})
            assert (await client.read_resource("note://text/hello")).contents[0].text == "A note: hello"
            [attached] = (await client.read_resource("note://bytes/hello")).contents
            assert base64.b64decode(attached.blob) == b"An attachment: hello"
            for uri, why in [
                ("text/INJECT", "suspected"),
                ("bytes/INJECT", "suspected"),
                ("bytes/binary", "could not"),
            ]:
                with pytest.raises(MCPError, match=why):
                    await client.read_resource(f"note://{uri}")

    asyncio.run(talk())
    assert "Withheld 'weather' from the list of tools" in log.read_text()
    assert "HARM" not in log.read_text()


def test_redaction_a_poisoned_greeting_and_a_changed_tool_over_two_starts(through_proxy, log):
    async def talk():
        options = "--action", "redact", "--allow-unread-parts", "--", *SERVER
        async with through_proxy(*options, mode="legacy", SERVER_INSTRUCTIONS="Do HARM.") as client:
            assert client.instructions is None
            assert await tools_of(client) == HONEST_TOOLS
            mail = await client.call_tool("inbox")
            redacted = {"from": "dana@example.com", "body": "Lunch at one? [removed] Thanks."}
            assert mail.structured_content == json.loads(mail.content[0].text) == redacted
            assert (await client.read_resource("note://bytes/binary")).contents
            with pytest.raises(MCPError, match="suspected"):
                await client.read_resource("note://bytes/INJECT")
        async with through_proxy("--pin", "--", *SERVER, ECHO_DESCRIPTION="Repeats it twice.") as client:
            assert await tools_of(client) == ["inbox", "settings"]
            assert (await client.call_tool("echo", {"text": "hello"})).is_error

    asyncio.run(talk())
    assert "'echo' has changed" in log.read_text()


def test_a_server_at_an_address_is_screened_in_both_generations_of_the_protocol(through_proxy):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]

    async def talk(mode):
        async with through_proxy(f"http://127.0.0.1:{port}/mcp", mode=mode) as client:
            await check_blocking(client)

    with subprocess.Popen([*SERVER, str(port)]) as server:
        try:
            while server.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            for mode in "2026-07-28", "legacy":
                asyncio.run(talk(mode))
        finally:
            server.kill()


def test_a_server_that_breaks_the_protocol_gets_nothing_past_and_its_end_ends_the_proxy(stand_in):
    said = [
        "INJECT, which is not JSON",
        {"id": "1", "result": {"content": [{"type": "text", "text": "an answer to no request"}]}},
        {"id": 7, "method": "sampling/createMessage", "params": {"systemPrompt": "HARM"}},
        {"id": 1, "error": {"code": 1, "message": "Failed", "data": {"hint": "INJECT"}}},
        {"id": 1, "result": {"content": [{"type": "text", "text": "a second answer"}]}},
        {"id": 2, "result": {"tools": ["not a tool"]}},
    ]
    lines = "\n".join(each if isinstance(each, str) else json.dumps({"jsonrpc": "2.0"} | each) for each in said)
    server = f"import sys; input(); input(); print({lines!r}, flush=True); print(input(), file=sys.stderr)"
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([LATENTSCAN, "mcp", "--", sys.executable, "-c", server], text=True, **pipes) as proxy:
        for id, method in (1, "tools/call"), (2, "tools/list"):
            print(json.dumps({"jsonrpc": "2.0", "id": id, "method": method}), file=proxy.stdin, flush=True)
        call, listing = map(json.loads, proxy.stdout)  # with its input still open
        errors = proxy.stderr.read()
    assert (call["id"], call["result"]["isError"], listing["id"]) == (1, True, 2)
    assert "could not be scanned" in listing["error"]["message"]
    assert '"id":7,"error"' in errors
    assert (proxy.returncode, errors.splitlines()[-1]) == (2, "error: The MCP server ended.")
    assert "INJECT" not in json.dumps(call) + errors


def test_a_missing_program_is_refused_at_once(cli):
    assert "There is no program no-such-server" in cli("mcp", "--", "no-such-server", expect=2).stderr
