"""Where a schedule works, and who may set it going."""

from __future__ import annotations

from gateway.hub.policy.rights import Rights, not_a_user
from gateway.model.chat import Person
from gateway.model.schedule import NewSchedule, ScheduleKind
from gateway.settings import Settings


def repository_of(settings: Settings, schedule: NewSchedule) -> str:
    """Its name, or empty for a plain workspace."""
    return settings.policy(schedule.place.channel, schedule.repository or None).repository_name


def why_not_start(settings: Settings, rights: Rights, person: Person, schedule: NewSchedule) -> str:
    """Empty if they could ask for the same thing there themselves. Plain text."""
    place = schedule.place
    if not rights.may_use(person, place):
        return not_a_user(person.id)
    if schedule.kind is ScheduleKind.REMINDER:
        return ""
    repository = repository_of(settings, schedule)
    if rights.may_use_repository(person, place, repository):
        return ""
    problem = settings.policy(place.channel, repository).problem
    return problem or "You may not use the repository that it works in."
