"""The one set of rules for every backend's tool calls: run it, refuse it, or ask a person."""

from __future__ import annotations

import copy
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from backends.types import Access, Decision, PermissionOption, ToolKind, ToolState
from gateway.host.permissions.boundary import stays_inside
from gateway.host.permissions.command_lines import Command, CommandLineCheck
from gateway.host.permissions.grants import grant_covering_command, grant_covering_whole
from gateway.host.permissions.hidden_files import HiddenFiles
from gateway.host.permissions.paths import both_forms, is_configuration, real_path, stays_within
from gateway.host.permissions.repository_rules import RepositoryRules
from gateway.host.permissions.rule import Rule, host_of
from gateway.host.permissions.supply import Supply
from gateway.host.permissions.targets import Targets
from gateway.host.permissions.tool_calls import is_well_formed, named_paths
from gateway.model.own_tools import OWN_TOOL
from gateway.model.runner import INSIDE_THE_SANDBOX

_LISTING_TOOL = re.compile(r"glob|list\w*|ls", re.IGNORECASE)  # shows names, and no content
_WEB_KINDS = (ToolKind.FETCH, ToolKind.SEARCH)
_NO_SUPPLY = Supply()


class Rules:
    """The operator's rules, and after `narrowed` a repository's deny rules as well."""

    def __init__(
        self,
        allow: Iterable[str] = (),
        deny: Iterable[str] = (),
        private: Iterable[Path] = (),
        allowed_tools: Iterable[str] | None = None,
    ) -> None:
        self._allow = [Rule.parse(text) for text in allow]
        self._deny = [Rule.parse(text) for text in deny]
        self._private = [real_path(path) for path in private]
        self._allowed_tools = (
            None if allowed_tools is None else [Rule.parse(text) for text in allowed_tools]
        )
        self.repository = RepositoryRules()

    def narrowed(self, repository: RepositoryRules) -> Rules:
        """A copy that also holds tool calls to this repository's rules."""
        rules = copy.copy(self)
        rules.repository = repository
        return rules

    def hides(self, path: Path, directory: Path) -> bool:
        """Whether the file is private, or a deny rule keeps it from being read."""
        return self._hidden_files(real_path(directory)).any_among(both_forms([path]))

    def may_run(self, name: str, access: Access, supply: Supply) -> bool:
        """False if every call to this tool of the supply would be refused."""
        tool_call = ToolState(id="", name=name)
        return not (self._refusal_of_tool(tool_call, access, supply) or self._denies(tool_call))

    def may_use_server(self, server: str, access: Access, supply: Supply) -> bool:
        """False if every call to this team server would be refused, whichever tools it has."""
        required: list[Sequence[Rule] | None] = [self._allowed_tools, supply.only]
        if access is Access.READ_ONLY and supply.only is None:
            required.append(self._allow)
        for rules in required:
            if rules is not None and not any(rule.may_name_a_tool_of(server) for rule in rules):
                return False
        return not self._denies(ToolState(id="", name=f"mcp__{server}__"))

    def judge(
        self,
        tool_call: ToolState,
        directory: Path,
        access: Access,
        grants: Collection[str] = (),
        readable: Sequence[Path] = (),
        *,
        filters_searches: bool = False,
        supply: Supply = _NO_SUPPLY,
    ) -> Decision | None:
        """Allow or deny the tool call. None means that a person must decide.

        `readable` is what may be read besides `directory`. See `Capabilities` for
        `filters_searches`. The first step that applies decides, so their order matters.
        """
        root = real_path(directory)

        # 1. What is forbidden stays so, whatever else would allow it.
        if not is_well_formed(tool_call):
            return _deny("malformed call", "The call holds a character that no path can have.")
        if refusal := self._refusal_of_tool(tool_call, access, supply):
            return refusal
        if refusal := self._refusal_of_targets(tool_call, root):
            return refusal

        # 2. A search that might show a hidden file never runs unasked, even under full access.
        if self._might_show_hidden_files(tool_call, root, filters_searches):
            if access is Access.ASK:
                return None
            return _deny("private file", "A file there is off limits. Name a narrower path.")

        # 3. What needs no rule and no approval.
        roots = [root, *map(real_path, readable)]
        if tool_call.kind is ToolKind.THINK:
            return _allow("no effect")
        if supply.is_chat_tool(tool_call):
            return _allow(OWN_TOOL)
        may_stay_inside = access is Access.AUTO and not supply.has(tool_call)
        if may_stay_inside and stays_inside(tool_call, root, self.repository.original):
            return _allow(INSIDE_THE_SANDBOX)
        if _only_reads_within(tool_call, root, roots):
            return _allow("read in the workspace")
        if access is Access.FULL:
            return _allow("full access")

        # 4. Harmless commands, the operator's allow rules, and granted families of commands.
        if allowed_by := self._allowed_by(tool_call, root, roots, grants):
            return _allow(allowed_by)

        # 5. Under read-only access nobody is asked. Step 1 let through only reads, the web tools
        # that ALLOWED_TOOLS lists, and the team's tools that an allow rule or a watch names.
        if access is Access.READ_ONLY:
            if tool_call.kind is ToolKind.READ:
                return _deny("read-only access", "Only the workspace may be read.")
            return _allow("the channel's watch" if supply.has(tool_call) else "ALLOWED_TOOLS")

        # 6. What else a person has already allowed for this conversation.
        if grants and (grant := grant_covering_whole(tool_call, root, grants)):
            return _allow(f"conversation grant: {grant}")
        return None

    def _refusal_of_tool(
        self, tool_call: ToolState, access: Access, supply: Supply
    ) -> Decision | None:
        """Refuse what the access, ALLOWED_TOOLS or a watch rules out, whatever its arguments."""
        if access is Access.NONE:
            return _deny("no access", "Tools are switched off here.")
        if supply.leaves_out(tool_call):
            return _deny(
                "the channel's watch", f"{tool_call.name} is not among this alert's tools."
            )
        if tool_call.kind is ToolKind.THINK:
            return None
        is_listed = any(rule.names(tool_call) for rule in self._allowed_tools or ())
        if self._allowed_tools is not None and not is_listed:
            return _deny("ALLOWED_TOOLS", f"{tool_call.name} is not among the allowed tools.")
        if access is Access.READ_ONLY and not self._suits_read_only(tool_call, supply):
            return _deny("read-only access", "Access is read-only here.")
        return None

    def _suits_read_only(self, tool_call: ToolState, supply: Supply) -> bool:
        """Whether a tool that ALLOWED_TOOLS does not rule out may run under read-only access."""
        if tool_call.kind in _WEB_KINDS:
            # An outsider's text could have the agent put what it has read into a URL or a query.
            return self._allowed_tools is not None and not supply.led_by_outsiders
        if not supply.has(tool_call):
            return tool_call.kind is ToolKind.READ
        if supply.is_chat_tool(tool_call) or supply.singles_out(tool_call):
            return True
        return any(rule.names(tool_call) and not rule.pattern for rule in self._allow)

    def _denies(self, tool_call: ToolState) -> bool:
        """Whether a deny rule is about the whole tool."""
        rules = (*self._deny, *self.repository.deny)
        return any(not rule.pattern and rule.names(tool_call, any_case=True) for rule in rules)

    def _refusal_of_targets(self, tool_call: ToolState, root: Path) -> Decision | None:
        """Refuse a tool call that might touch a private file, or that a deny rule matches."""
        targets = Targets(tool_call, root)
        if self._hidden_files(root).any_private(targets.mentioned):
            return _deny("private file", "The gateway's own settings and data are off limits.")
        for rule in (*self._deny, *self.repository.deny):
            if not _forbids(rule, tool_call, targets, root):
                continue
            if rule.from_repository:
                reason = f"The repository's settings forbid {rule.text}."
                return _deny(f"repository's deny rule {rule.text}", reason)
            return _deny(f"deny rule {rule.text}", f"The operator forbids {rule.text}.")
        return None

    def _might_show_hidden_files(
        self, tool_call: ToolState, root: Path, filters_searches: bool
    ) -> bool:
        if tool_call.kind is not ToolKind.READ:
            return False
        if tool_call.filtered or _LISTING_TOOL.fullmatch(tool_call.name):
            return False
        hidden = self._hidden_files(root)
        return any(
            hidden.any_below(real_path(path), filters_searches=filters_searches)
            for path in named_paths(tool_call, root)
        )

    def _allowed_by(
        self, tool_call: ToolState, root: Path, roots: list[Path], grants: Collection[str]
    ) -> str | None:
        """What allows the tool call, for the record. None if nothing does."""
        rules = [rule for rule in self._allow if rule.names(tool_call)]
        if tool_call.kind is ToolKind.EXECUTE:
            check = CommandLineCheck(root, roots, self._hidden_files(root))
            commands = check.commands_that_act(tool_call.command, root / tool_call.directory)
            return None if commands is None else _all_allowed_by(commands, rules, grants, root)
        if tool_call.kind in (ToolKind.READ, ToolKind.EDIT):
            rule = _rule_for_paths(rules, tool_call, root)
        else:
            rule = _rule_for_other_tool(rules, tool_call)
        return f"allow rule {rule.text}" if rule else None

    def _hidden_files(self, root: Path) -> HiddenFiles:
        unreadable = [rule for rule in self._deny if rule.kind is ToolKind.READ]
        return HiddenFiles(root, self._private, unreadable, self.repository)


def _forbids(rule: Rule, tool_call: ToolState, targets: Targets, root: Path) -> bool:
    """A rule about commands or paths holds for every tool: `Read(*.pem)` stops `cat` too."""
    if not rule.pattern:
        return rule.names(tool_call, any_case=True)
    match rule.kind:
        case ToolKind.EXECUTE:
            return any(rule.forbids_command(argv) for argv in targets.commands)
        case ToolKind.READ:
            names_a_file = rule.forbids_any(targets.mentioned, root)
            return names_a_file or rule.forbids_any_folder(targets.opened, root)
        case ToolKind.EDIT:
            names_a_file = rule.forbids_any(targets.written, root)
            return names_a_file or rule.forbids_any_folder(targets.written, root)
    if not rule.names(tool_call):
        return False
    host_is_unclear = not host_of(tool_call.detail)
    return host_is_unclear or rule.matches_url(tool_call.detail)


def _only_reads_within(tool_call: ToolState, root: Path, roots: list[Path]) -> bool:
    if tool_call.kind is not ToolKind.READ or not tool_call.paths:
        return False
    return all(stays_within(path, roots) for path in named_paths(tool_call, root))


def _all_allowed_by(
    commands: list[Command], rules: list[Rule], grants: Collection[str], root: Path
) -> str | None:
    """The rules and grants that allow the commands, for the record. None if one has neither."""
    rules_used = []
    grants_used = []
    for command in commands:
        if rule := _rule_for_command(rules, command):
            rules_used.append(rule.text)
        elif grant := grant_covering_command(command, root, grants):
            grants_used.append(grant)
        else:
            return None
    reasons = []
    if rules_used:
        reasons.append(f"allow rule {', '.join(dict.fromkeys(rules_used))}")
    if grants_used:
        reasons.append(f"conversation grant: {', '.join(dict.fromkeys(grants_used))}")
    return "; ".join(reasons) or "harmless command"


def _rule_for_command(rules: list[Rule], command: Command) -> Rule | None:
    for rule in rules:
        matches = rule.matches_command(command.argv) or rule.matches_command(command.bare)
        if matches and rule.kind is ToolKind.EXECUTE:
            return rule
    return None


def _rule_for_paths(rules: list[Rule], tool_call: ToolState, root: Path) -> Rule | None:
    """The rule that allows the last path, if every path has one.

    No rule allows an edit of configuration.
    """
    last_rule = None
    for path in named_paths(tool_call, root):
        matching = [rule for rule in rules if rule.matches_path(real_path(path), root)]
        if not matching:
            return None
        if tool_call.kind is ToolKind.EDIT and is_configuration(path, root):
            return None
        last_rule = matching[0]
    return last_rule


def _rule_for_other_tool(rules: list[Rule], tool_call: ToolState) -> Rule | None:
    for rule in rules:
        if not rule.pattern or rule.matches_url(tool_call.detail):
            return rule
    return None


def _allow(by: str) -> Decision:
    return Decision(PermissionOption.ALLOW, by=by)


def _deny(by: str, reason: str) -> Decision:
    return Decision(PermissionOption.DENY, reason, by)
