"""Confines agents and their commands with bubblewrap.

A sandbox is *open* or *closed*. An open one reads the whole machine and shares its network. A
closed one sees only what `views.py` lists, and its only network is `gateway/host/network/`.
"""

from gateway.host.sandbox.bubblewrap import why_unavailable

__all__ = ["why_unavailable"]
