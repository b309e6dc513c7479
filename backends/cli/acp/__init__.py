"""The Agent Client Protocol (ACP), which several vendors' CLIs speak.

An `AcpConnection` is one agent process. It opens `AcpSession`s, and each call to a session is
followed by an `AcpPrompt`. An `AcpDialect` says how one vendor's agent differs from the rest.
"""
