"""The host's side of a turn."""

import inspect

from backends.types import Decision, PermissionOption


class Person:
    """Records events and questions. `allows`, plain or async, decides each question."""

    def __init__(self):
        self.events = []
        self.asked = []
        self.allows = lambda call: True

    async def on_event(self, event):
        self.events.append(event)

    async def authorize(self, call):
        self.asked.append(call)
        allowed = self.allows(call)
        if inspect.isawaitable(allowed):
            allowed = await allowed
        option = PermissionOption.ALLOW if allowed else PermissionOption.DENY
        return Decision(option, "" if allowed else "Not today.")

    def saw(self, kind):
        return [event for event in self.events if isinstance(event, kind)]


PNG = bytes.fromhex(
    "89504e470d0a1a0a0000000d49484452000000010000000108060000001f15c489"
    "0000000d4944415478da63f8cfc0f01f0005000200a5f645400000000049454e44ae426082"
)
