"""All that these tests import of threadhand, so that a move or a new name is mended here."""

# ruff: noqa: F401

from backends.types import (
    Access,
    BackendEventResult,
    Capabilities,
    ContextFill,
    Decision,
    ErrorKind,
    PermissionOption,
    Question,
    SessionStarted,
    ToolKind,
    ToolState,
    ToolStatus,
    Usage,
)
from gateway.chat.terminal import TerminalPlatform
from gateway.clock import Clock
from gateway.forge.interface import (
    CheckResult,
    CheckState,
    Comment,
    CommentKind,
    ForgeError,
    ForgeRefused,
    NotFound,
    PullRequest,
    PullState,
    RateLimited,
    RequestCount,
)
from gateway.hub.hub import open_hub
from gateway.model.chat import FileRef, Message, Named, Person, Place, PlaceView, Post, Press
from gateway.model.chat_errors import ChatError, Detour, Fatal, NotAllowedHere, Refused, RetryLater
from gateway.model.forge import ForgeKind, Project, PullRequestLink
from gateway.model.publishing import Published
from gateway.model.runner import (
    AgentSession,
    ApprovalRequest,
    Charge,
    Constraints,
    File,
    HostInfo,
    Job,
    Login,
    Outcome,
    Progress,
    Quote,
    RepairTicket,
    RunLost,
    ToolRecord,
)
from gateway.model.turn import Intent, NewTurn, Origin, OriginKind
from gateway.runners.local import LocalRunner
from gateway.settings import Settings
from gateway.store.database import Database
from gateway.store.errors import StoreError
