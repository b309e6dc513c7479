"""One page of schedules, in words and with buttons."""

from __future__ import annotations

import math

from backends.text import paragraphs
from gateway.hub.commands.invocation import Invocation
from gateway.hub.commands.schedules.guesses import asks_for_list, names_a_button
from gateway.hub.commands.schedules.sight import Entry, schedules_in_sight
from gateway.hub.concurrency import all_of
from gateway.hub.errors import Rejected
from gateway.hub.look_ups import name_of_person
from gateway.hub.policy.schedule_rights import repository_of
from gateway.model.actions import Action, Verb
from gateway.model.chat import Button, Reply
from gateway.model.schedule import Schedule, ScheduleKind, in_zone_of
from gateway.text import code, escaped, one_line, plain, visible_prose

NOT_IN_A_TERMINAL = (
    "Schedules are made and listed in Slack or Discord. They post there when they are due, and "
    "this terminal may be closed by then."
)

_PAGE = 5  # schedules; each has up to three buttons, and a post up to 25
_TEXT_CHARS = 120
_HOW_TO_ADD = "To add one, send something like `!schedule remind me tomorrow at 9 to call Sam`."
_USE_BUTTONS = "To run, pause, resume or delete a schedule, press its button."
_DM_SHOWS_MORE = "This is what everyone here may see. In a DM with me, `!schedules` shows more."


async def list_schedules(invocation: Invocation) -> Reply:
    if not invocation.tools.context.is_daemon:
        raise Rejected(NOT_IN_A_TERMINAL)
    argument = await invocation.readable_argument()
    search, page = _search_and_page("" if asks_for_list(argument) else argument)
    audience = await invocation.audience()
    sight = await schedules_in_sight(invocation, audience)
    found = [each for each in sight.entries if _matches(invocation, each.schedule, search)]
    # "delete 2" can also be the second page of a search.
    means_a_button = names_a_button(argument) and not found[(page - 1) * _PAGE :]
    if means_a_button:
        found, search, page = sight.entries, "", 1

    pages = max(1, math.ceil(len(found) / _PAGE))
    if not 1 <= page <= pages:
        raise Rejected(f"There is no page {page}. The last is {pages}.")
    numbered = list(enumerate(found, 1))[(page - 1) * _PAGE : page * _PAGE]
    rows = await all_of(_row(invocation, *each) for each in numbered)
    nothing = "No schedule has those words." if search else f"No schedules. {_HOW_TO_ADD}"
    next_page = code(" ".join(filter(None, ["!schedules", search, str(page + 1)])))
    text = paragraphs(
        _USE_BUTTONS if means_a_button and rows else "",
        paragraphs(*rows) or nothing,
        f"Page {page} of {pages}. {next_page} shows the next." if page < pages else "",
        f"Left out: {sight.unchecked} in places that I could not check." if sight.unchecked else "",
        "" if audience.is_asker_alone else _DM_SHOWS_MORE,
    )
    buttons = [button for number, entry in numbered for button in _buttons(number, entry.schedule)]
    return Reply(text, buttons=tuple(buttons))


def _search_and_page(argument: str) -> tuple[str, int]:
    typed = one_line(argument, _TEXT_CHARS).split()
    has_page = bool(typed) and typed[-1].isdecimal()
    page = int(typed.pop()) if has_page else 1
    return " ".join(typed), page


def _matches(invocation: Invocation, schedule: Schedule, search: str) -> bool:
    def holds_every_word(text: str) -> bool:
        return all(word in text.casefold() for word in search.casefold().split())

    text = f"{schedule.name} {schedule.prompt}"
    # A secret could otherwise be found out letter by letter. Masking is slow, so it comes last.
    mask = invocation.tools.context.masker.mask
    return not search or (holds_every_word(text) and holds_every_word(mask(text)))


async def _row(invocation: Invocation, number: int, entry: Entry) -> str:
    context, schedule = invocation.tools.context, entry.schedule
    owner = await name_of_person(context, schedule.owner, schedule.place)
    # Masked first, since half of a secret would not be recognised.
    text = one_line(context.masker.mask(schedule.prompt), _TEXT_CHARS)
    facts = [
        f"for {plain(owner or 'someone unknown')}",
        f"in {plain(_where(entry))}",
        *_how_it_runs(invocation, schedule),
    ]
    lines = [
        f"**{number}. {schedule.kind.capitalize()}** {code(visible_prose(text))}",
        f"- {escaped(schedule.timing.in_words())}",
        f"- {' · '.join(facts)}",
        f"- {escaped(visible_prose(_standing(invocation, schedule)))}",
    ]
    return "\n".join(lines)


def _where(entry: Entry) -> str:
    if not entry.channel:
        return "a channel that I could not check"
    if not entry.channel.is_open_to_them:  # or it does not exist, which a platform does not tell
        return f"channel {entry.schedule.place.channel}, which you or I cannot read"
    return entry.channel.name


def _how_it_runs(invocation: Invocation, schedule: Schedule) -> list[str]:
    if schedule.kind is ScheduleKind.REMINDER:
        return []
    repository = repository_of(invocation.settings, schedule)
    facts = [f"repository {code(repository)}"] if repository else []
    facts.append(f"access `{schedule.access}`")
    if schedule.is_from_file:
        facts.append(f"{code(schedule.name)} in `CONFIG_FILE`")
    return facts


def _standing(invocation: Invocation, schedule: Schedule) -> str:
    """Plain text."""
    local_time = in_zone_of(invocation.person, schedule.timing).local_time
    if schedule.is_paused:
        state = f"Paused: {schedule.paused_because}"
    else:
        state = f"Next: {local_time(schedule.next_at)}."
    if not schedule.last_result:
        return state
    last = local_time(schedule.last_run_at, with_zone=schedule.is_paused)
    return f"{state} Last run, on {last}: {schedule.last_result}."


def _buttons(number: int, schedule: Schedule) -> list[Button]:
    def action(verb: Verb) -> str:
        return Action(verb, schedule.id).encode()

    buttons = [Button(f"Run {number}", action(Verb.RUN_SCHEDULE))]
    if schedule.is_paused:
        buttons.append(Button(f"Resume {number}", action(Verb.RESUME_SCHEDULE)))
    else:
        buttons.append(Button(f"Pause {number}", action(Verb.PAUSE_SCHEDULE)))
    if not schedule.is_from_file:
        buttons.append(Button(f"Delete {number}", action(Verb.DELETE_SCHEDULE), "danger"))
    return buttons
