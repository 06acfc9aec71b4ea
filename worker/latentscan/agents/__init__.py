"""A proxy that screens what an MCP server tells an agent. It needs the `mcp` extra, and no servers of ours."""
