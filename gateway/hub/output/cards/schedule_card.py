"""The card on which a person confirms a proposed schedule."""

from __future__ import annotations

from backends.text import paragraphs
from backends.types import Access
from gateway.hub.output.cards.card_parts import caveats, heading
from gateway.hub.policy.repositories import in_words
from gateway.model.actions import Action, Verb
from gateway.model.chat import Button, Person, Reply
from gateway.model.schedule import NewSchedule, ScheduleKind, in_zone_of
from gateway.model.timing import Timing
from gateway.store.proposals import Proposal
from gateway.text import escaped, fenced, plain, visible_prose

_TIMES_SHOWN = 3
_ACCESS_MEANS = {
    Access.NONE: "it uses no tools",
    Access.READ_ONLY: "it changes nothing",
    Access.ASK: "it asks before it changes anything",
    Access.AUTO: "**it changes files and runs commands unasked**, inside its sandbox",
    Access.FULL: "**it changes files and runs commands unasked**",
}


def card_for(proposal: Proposal, owner: Person, channel: str, *, is_zone_assumed: bool) -> Reply:
    """`channel` is its name."""
    schedule = proposal.schedule
    is_task = schedule.kind is ScheduleKind.TASK
    facts = _when(schedule.timing, owner, proposal.created_at)
    if is_task:
        facts += _how_a_task_runs(schedule, owner, channel)
    else:
        facts.append(f"Where: here, with a mention of {plain(owner.name)}. No agent runs.")
    assumption = (
        f"I do not know your time zone, so this goes by {escaped(schedule.timing.zone)}. "
        "If you meant another, cancel this and tell me."
    )
    text = paragraphs(
        heading("Schedule this task" if is_task else "Set this reminder", owner.name),
        fenced(visible_prose(schedule.prompt)),
        *caveats([schedule.prompt], visible_prose),
        "\n".join(f"- {fact}" for fact in facts),
        assumption if is_zone_assumed else "",
    )
    return Reply(
        text,
        footer="Nothing is scheduled until you confirm it.",
        buttons=(
            Button("Confirm", Action(Verb.CONFIRM_PROPOSAL, proposal.id).encode(), "primary"),
            Button("Cancel", Action(Verb.CANCEL_PROPOSAL, proposal.id).encode()),
        ),
    )


def _when(timing: Timing, reader: Person, now: int) -> list[str]:
    facts = [f"When: {escaped(timing.in_words())}"]
    theirs = in_zone_of(reader, timing)
    if timing.repeats or theirs.zone != timing.zone:
        times = timing.next_times(now, _TIMES_SHOWN)
        lines = [f"  - {theirs.local_time(each, with_zone=False)}" for each in times]
        facts.append("\n".join([f"Next, in {escaped(theirs.zone)} time:", *lines]))
    return facts


def _how_a_task_runs(task: NewSchedule, owner: Person, channel: str) -> list[str]:
    return [
        f"Where: in {plain(channel)}, on the files of {in_words(task.repository)}",
        f"As: {plain(owner.name)}, with their rights and budget",
        f"Access: `{task.access}`, so {_ACCESS_MEANS[task.access]}",
    ]
