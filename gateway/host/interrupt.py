"""The former place of `gateway.interrupt`."""

from gateway.interrupt import Interrupt, Interrupted

__all__ = ["Interrupt", "Interrupted"]
