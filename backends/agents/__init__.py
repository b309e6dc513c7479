"""One module per CLI, each exporting an `AGENT`."""
