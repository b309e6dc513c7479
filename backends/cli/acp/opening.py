"""The requests that start a session, or bring an earlier one back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from backends.cli.acp.agent import AcpAgent
from backends.cli.acp.rpc import LOGIN_REQUIRED, METHOD_NOT_FOUND, AgentError
from backends.cli.records import Json
from backends.errors import CallError
from backends.types import ErrorKind

_SESSION_LIST_LIMIT = 100  # a list of this many sessions may have been cut off


@dataclass(frozen=True)
class OpenedSession:
    id: str
    reply: Json  # holds the session's modes, models and options
    replayed: Sequence[str] = ()  # our earlier messages, if the agent replayed its history


async def new_session(agent: AcpAgent, params: Json) -> OpenedSession:
    reply = await agent.request_logged_in("session/new", params)
    session_id = reply.get("sessionId")
    if not isinstance(session_id, str):
        raise CallError("The agent started a session without an id.", ErrorKind.FAILED)
    return OpenedSession(session_id, reply)


async def resume_session(agent: AcpAgent, session_id: str, params: Json) -> OpenedSession:
    """Brings a session back. Raises a `CallError` of kind `SESSION_LOST` if the agent cannot."""
    if agent.dialect.keeps_directory:
        await _check_directory(agent, session_id, params["cwd"])
    try:
        return await _resume_or_load(agent, session_id, {"sessionId": session_id, **params})
    except AgentError as error:
        if error.code == LOGIN_REQUIRED or error.http_status is not None:
            raise
        # Agents share no code for an unknown session, and some give no reason at all.
        raise CallError(f"Could not resume: {error}", ErrorKind.SESSION_LOST) from error


async def _check_directory(agent: AcpAgent, session_id: str, directory: str) -> None:
    reply = await agent.channel.request("session/list", {"cwd": directory})
    sessions = reply["sessions"]
    if len(sessions) >= _SESSION_LIST_LIMIT:
        return
    if session_id not in [session["sessionId"] for session in sessions]:
        raise CallError("No such session in this directory.", ErrorKind.SESSION_LOST)


async def _resume_or_load(agent: AcpAgent, session_id: str, params: Json) -> OpenedSession:
    """Resumes the session if the agent can. Otherwise loads it, which replays its history."""
    if agent.supports("sessionCapabilities", "resume"):
        try:
            reply = await agent.request_logged_in("session/resume", params)
            return OpenedSession(session_id, reply)
        except AgentError as error:
            if error.code != METHOD_NOT_FOUND:  # some agents advertise it, and lack it
                raise
    if not agent.capabilities.get("loadSession"):
        raise CallError("The agent cannot resume a session.", ErrorKind.SESSION_LOST)
    with agent.router.collecting_replay(session_id) as replayed:
        reply = await agent.request_logged_in("session/load", params)
    return OpenedSession(session_id, reply, replayed)
