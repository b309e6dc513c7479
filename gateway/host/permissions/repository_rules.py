"""A repository's deny rules, as the gate holds any agent to them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from backends.types import ToolKind
from gateway.host.permissions.rule import Rule

# In a repository, a rule that is just one of these names switches off that one tool. From the
# operator, it would switch off every tool of its kind.
_SINGLE_TOOLS = ("Glob", "Grep", "Write")


@dataclass(frozen=True)
class RepositoryRules:
    deny: tuple[Rule, ...] = ()
    original: Path | None = None  # for a clone: the working directory in the operator's checkout

    @classmethod
    def parse(cls, texts: Iterable[str], original: Path | None = None) -> RepositoryRules:
        rules = [_parse_rule(text) for text in texts]
        return cls(tuple(rule for rule in rules if rule), original)

    @property
    def unreadable(self) -> list[Rule]:
        return [rule for rule in self.deny if rule.kind is ToolKind.READ]


def _parse_rule(text: str) -> Rule | None:
    rule = replace(Rule.parse(text), from_repository=True)
    if not rule.pattern and rule.tool in _SINGLE_TOOLS:
        return replace(rule, kind=None)
    if rule.pattern and not rule.kind:  # such as `Agent(Explore)`, which only Claude can judge
        return None
    return rule
