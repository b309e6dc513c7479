"""Carries connections: from a sandbox's sockets, through the proxy or the key relay, and out."""
