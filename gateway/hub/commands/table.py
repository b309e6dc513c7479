"""Every chat command. Parsing, `!help`, Discord's slash commands and dispatch all read this."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import KW_ONLY, dataclass

from gateway.hub.arguments import words
from gateway.hub.commands import (
    answering,
    choosing,
    help,
    hosts,
    lift,
    looking,
    muting,
    options,
    repo,
    session,
    status,
    stopping,
    turn_log,
    usage,
)
from gateway.hub.commands.invocation import Invocation
from gateway.hub.commands.schedules.listing import list_schedules
from gateway.hub.errors import Rejected
from gateway.model.chat import Reply
from gateway.model.menu import MenuCommand, Option, Privacy
from gateway.model.runner import Job
from gateway.model.turn import Priority
from gateway.settings import Settings

# Returns the reply, or None if it has ended the turn itself or passed it on.
# It raises `Rejected` to answer with an error.
Handler = Callable[[Invocation], Awaitable[Reply | None]]


@dataclass(frozen=True)
class Command:
    name: str
    summary: str
    argument: str = ""  # as `!help` shows it: in brackets if it is optional
    _: KW_ONLY
    fields: tuple[options.Field, ...] = ()  # its argument in a menu; without any, one for text
    privacy: Privacy = Privacy.NEVER

    def for_menu(self, settings: Settings) -> MenuCommand:
        fields = [each if isinstance(each, Option) else each(settings) for each in self.fields]
        if self.argument and not fields:
            fields = [Option("text", self.argument, is_required=not self.argument.startswith("["))]
        return MenuCommand(self.name, self.summary, tuple(fields), self.privacy)


@dataclass(frozen=True, kw_only=True)
class InstantCommand(Command):
    """The hub carries it out at once, even while a turn runs."""

    handler: Handler
    opens_thread: bool = False  # where a thread can be opened, its argument is a prompt there
    interrupts: bool = False  # it ends the running turn, and waits for no other kind of command


@dataclass(frozen=True, kw_only=True)
class QueuedCommand(Command):
    """It waits in its conversation, and then runs as a job on a host."""

    job: Job
    priority: Priority
    names_skill: bool = False  # its argument starts with the name of a skill
    only_proposes: bool = False  # its argument describes a schedule, and is not to be done now
    without_argument: str = ""  # the command that it stands for when nothing follows it


async def _help(invocation: Invocation) -> Reply:
    typed = words(await invocation.readable_argument())
    if not typed:
        return Reply(help.listing(COMMANDS))
    command = COMMANDS[help.name_in(typed[0], COMMANDS)]
    return Reply(help.explanation(command.name, command.argument, command.summary))


async def _task_without_thread(invocation: Invocation) -> Reply:
    if invocation.turn.text:
        raise Rejected(
            "**Not started.** A task needs a thread, and this DM has none. Send your request "
            "without `!task` to have it done here, or send it in a channel."
        )
    raise Rejected("Write `!task` and what to do, in a channel or a thread.")


_TABLE: tuple[InstantCommand | QueuedCommand, ...] = (
    InstantCommand(
        "help",
        "List the commands, or explain one",
        "[NAME]",
        fields=(Option("command", "The command to explain"),),
        handler=_help,
        privacy=Privacy.ALWAYS,
    ),
    InstantCommand(
        "status",
        "This conversation's agent, model, repository, queue and spend",
        "[all]",
        handler=status.status,
        fields=(options.EVERYWHERE,),
        privacy=Privacy.ALWAYS,
    ),
    InstantCommand(
        "log",
        "The last turn's steps and words, as a file",
        handler=turn_log.log,
        privacy=Privacy.ALWAYS,
    ),
    InstantCommand("new", "Forget the session", handler=session.new),
    QueuedCommand(
        "compact",
        "Have the agent summarise its session, to make room",
        "[WHAT TO KEEP]",
        fields=(Option("keep", "What the summary must keep"),),
        job=Job.COMPACT,
        priority=Priority.QUEUE,
    ),
    InstantCommand(
        "stop",
        "End the running turn and its processes; keep the session",
        handler=stopping.stop,
        interrupts=True,
    ),
    InstantCommand(
        "steer",
        "Interrupt the running turn and go on with this correction",
        "TEXT",
        fields=(Option("correction", "What to do instead", is_required=True),),
        handler=stopping.steer,
        interrupts=True,
    ),
    InstantCommand(
        "deny",
        "Deny the open card, and tell the agent why",
        "[REASON]",
        handler=answering.deny,
        fields=(Option("reason", "Why not; the agent is told"),),
    ),
    InstantCommand(
        "task",
        "Work in a thread of its own; may start with repo:NAME or a pull request's address",
        "TEXT",
        fields=(Option("request", "What to do; may start with repo:NAME", is_required=True),),
        handler=_task_without_thread,
        opens_thread=True,
    ),
    InstantCommand(
        "repo",
        "List the repositories, or pick one",
        "[NAME]",
        fields=(options.repository,),
        privacy=Privacy.WITHOUT_ARGUMENT,
        handler=repo.repo,
    ),
    InstantCommand(
        "skills",
        "List the repository's skills and commands",
        privacy=Privacy.ALWAYS,
        handler=looking.skills,
    ),
    QueuedCommand(
        "skill",
        "Run one of the repository's skills or commands",
        "NAME [TEXT]",
        fields=(
            Option("name", "One of those that /skills lists", is_required=True),
            Option("request", "What to tell it"),
        ),
        job=Job.PROMPT,
        priority=Priority.QUEUE,
        names_skill=True,
        without_argument="skills",
    ),
    QueuedCommand(
        "schedule",
        "Propose a reminder, or a task that runs later or regularly",
        "TEXT",
        fields=(Option("request", "What, and when", is_required=True),),
        job=Job.PROMPT,
        priority=Priority.QUEUE,
        only_proposes=True,
        without_argument="schedules",
    ),
    InstantCommand(
        "schedules",
        "List the schedules and reminders, with buttons to run, pause and delete them",
        "[WORDS] [PAGE]",
        fields=(Option("words", "Only those that hold these words"), Option("page", "A number")),
        privacy=Privacy.ALWAYS,
        handler=list_schedules,
    ),
    InstantCommand(
        "backend",
        "Switch to another agent, keeping the conversation",
        "[NAME]",
        fields=(options.backend,),
        privacy=Privacy.WITHOUT_ARGUMENT,
        handler=choosing.backend,
    ),
    InstantCommand(
        "model",
        "Pick a model by name, or cheap, default or strong",
        "[NAME]",
        fields=(Option("name", "A model's name, or cheap, default or strong"),),
        privacy=Privacy.WITHOUT_ARGUMENT,
        handler=choosing.model,
    ),
    InstantCommand(
        "access",
        "Narrow what the agent may do: none, read-only, ask, auto or full",
        "[LEVEL]",
        fields=(options.LEVEL,),
        privacy=Privacy.WITHOUT_ARGUMENT,
        handler=choosing.access,
    ),
    InstantCommand(
        "scope",
        "Narrow the files that may change; all lifts that again",
        "[GLOB…]",
        fields=(Option("files", "Globs such as src/api/**, or all"),),
        privacy=Privacy.WITHOUT_ARGUMENT,
        handler=choosing.scope,
    ),
    InstantCommand(
        "hosts",
        "List the hosts that are always allowed here; an admin can remove one",
        "[remove HOST]",
        fields=(Option("remove", "Admins: a host to remove", prefix="remove "),),
        privacy=Privacy.WITHOUT_ARGUMENT,
        handler=hosts.hosts,
    ),
    InstantCommand("diff", "Show the changes", handler=looking.diff),
    QueuedCommand("undo", "Revert the last turn's changes", job=Job.UNDO, priority=Priority.FRONT),
    QueuedCommand(
        "review",
        "Have the changes reviewed, read-only",
        "[BACKEND]",
        fields=(options.backend,),
        job=Job.REVIEW,
        priority=Priority.FRONT,
    ),
    QueuedCommand(
        "pr",
        "Push the changes, and open or update a pull request",
        "[TITLE]",
        fields=(Option("title", "The pull request's title"),),
        job=Job.PUBLISH,
        priority=Priority.FRONT,
    ),
    InstantCommand(
        "usage",
        "What was spent",
        "[person|channel|backend|day|repository]",
        fields=(options.GROUPING,),
        privacy=Privacy.ALWAYS,
        handler=usage.usage,
    ),
    InstantCommand(
        "lift",
        "Admins: lift a daily budget for today",
        "install|channel|PERSON",
        fields=(Option("budget", "install, channel, or a person's @name", is_required=True),),
        handler=lift.lift,
    ),
    QueuedCommand(
        "handoff", "Continue this session in a terminal", job=Job.HANDOFF, priority=Priority.FRONT
    ),
    InstantCommand("resume", "Take the conversation back from a terminal", handler=session.resume),
    InstantCommand("mute", "In this thread, answer only mentions", handler=muting.mute),
    InstantCommand("unmute", "In this thread, answer every message", handler=muting.unmute),
)

COMMANDS = {command.name: command for command in _TABLE}
