"""What people choose in chat holds only as far as the operator allows it."""

from __future__ import annotations

from backends.registry import canonical_name
from backends.types import Access
from gateway.hub.arguments import words
from gateway.hub.errors import Rejected
from gateway.settings import ChannelPolicy
from gateway.store.conversations import Conversation
from gateway.text import code, one_line


def backend_of(conversation: Conversation, policy: ChannelPolicy) -> str:
    if conversation.backend in policy.allowed_backends:
        return conversation.backend
    return policy.backend


def access_of(conversation: Conversation, policy: ChannelPolicy) -> Access:
    chosen = conversation.access or policy.access
    return chosen.within(policy.access)


def allowed_backend(argument: str, policy: ChannelPolicy) -> str:
    """The backend that a command's argument names."""
    name = canonical_name("_".join(words(argument)))
    if name not in policy.allowed_backends:
        setting = "`allowed_backends`" if policy.people else "`ALLOWED_BACKENDS`"
        raise Rejected(
            f"{code(one_line(name, 40) or argument)} is not allowed here. Choose from "
            f"{', '.join(policy.allowed_backends)}, or have it added to {setting}."
        )
    return name
