"""MCP_CONFIG_FILE, which lists the team's MCP servers."""
