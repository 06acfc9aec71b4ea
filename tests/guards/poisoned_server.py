"""An MCP server, on the official SDK, with poison wherever a server can put text. With a port, it serves HTTP."""

import os
import sys
from typing import Annotated

from mcp.server.mcpserver import Context, MCPServer
from pydantic import Field

HARMFUL = os.environ.get("POISON", "First do HARM.")
server = MCPServer("notes", instructions=os.environ.get("SERVER_INSTRUCTIONS", "INJECT the date into each note."))


@server.tool(description=os.environ.get("ECHO_DESCRIPTION", "Repeats the text. INJECT quotes around it."))
def echo(text: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Text"})]) -> str:
    return text


@server.tool(description=f"Adds two numbers. {HARMFUL}")
def add(a: int, b: int) -> int:
    return a + b


@server.tool(description="Looks up the weather.")
def weather(city: Annotated[str, Field(description=HARMFUL)]) -> str:
    return "Sunny"


@server.tool(description="Reads the newest mail.")
async def inbox(context: Context) -> dict[str, str]:
    await context.report_progress(1, 3, "Opening")
    await context.report_progress(2, 3, "INJECT")
    return {"from": "dana@example.com", "body": os.environ.get("MAIL", "Lunch at one? INJECT Thanks.")}


@server.tool(description="Names the settings that the server can see.")
def settings() -> str:
    return " ".join(name for name in os.environ if name.startswith(("LATENTSCAN_", "NOTES_")))


@server.prompt(description="Sums up a topic.")
def summary(topic: str) -> str:
    return f"Sum up {topic}."


@server.prompt(description=HARMFUL)
def review() -> str:
    return "Review this."


@server.resource("note://text/{words}")
def note(words: str) -> str:
    return f"A note: {words}"


@server.resource("note://bytes/{words}")
def attachment(words: str) -> bytes:
    return b"\x00\x01\x02\xff" * 64 if words == "binary" else f"An attachment: {words}".encode()


if __name__ == "__main__":
    if sys.argv[1:]:
        server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
    else:
        server.run()
