"""Our own tools: for the direct backends, and for ACP agents over MCP."""
