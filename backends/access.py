"""What a level of access means on any backend, and which settings a backend cannot honour."""

from dataclasses import dataclass

from backends.types import Access, BackendAdapterConfig, Capabilities


@dataclass(frozen=True)
class ReadOnlyTools:
    """What an agent may use under `read-only` or `none`. Each CLI renders it into flags."""

    files: bool = False
    fetch: bool = False
    search: bool = False

    def __bool__(self) -> bool:
        """Whether there is any tool at all."""
        return self.files or self.fetch or self.search


def read_only_tools(access: Access, allowed_tools: tuple[str, ...] | None) -> ReadOnlyTools | None:
    """The tools that `read-only` or `none` leaves an agent. None under any wider access."""
    if access in (Access.ASK, Access.AUTO, Access.FULL):
        return None
    if access is Access.NONE:
        return ReadOnlyTools()
    if allowed_tools is None:
        return ReadOnlyTools(files=True)
    names = {tool.strip().lower() for tool in allowed_tools}
    return ReadOnlyTools(
        files=bool(names & {"read", "glob", "grep"}),
        fetch="webfetch" in names,
        search="websearch" in names,
    )


def reads_files(access: Access, allowed_tools: tuple[str, ...] | None) -> bool:
    tools = read_only_tools(access, allowed_tools)
    return tools is None or tools.files


def refusal(
    name: str, capabilities: Capabilities, access: Access, config: BackendAdapterConfig
) -> str | None:
    """Why the backend cannot run under this access, with the fix; None if it can."""
    if access is Access.AUTO:
        return (
            "`auto` needs the sandbox of a conversation, which only threadhand's own commands "
            "provide. From Python, choose `ask` with an `authorize` of your own."
        )
    if access is Access.ASK and capabilities.tools and not capabilities.approvals:
        if config.mode == "oneshot":
            return (
                f"{name} cannot ask for approval in one-shot mode. "
                "Set BACKEND_MODE=live, or set AGENT_ACCESS to read-only or full."
            )
        return (
            f"{name} makes changes without asking, so AGENT_ACCESS=ask would not hold. "
            "Set AGENT_ACCESS to read-only or full, or choose another backend."
        )
    tools = read_only_tools(access, config.allowed_tools)
    if tools is None:
        return None
    return _read_only_refusal(name, capabilities, tools, config)


def _read_only_refusal(
    name: str, capabilities: Capabilities, tools: ReadOnlyTools, config: BackendAdapterConfig
) -> str | None:
    """Why the backend cannot be given exactly these tools; None if it can."""
    if not tools and not capabilities.no_tools:
        return (
            f"{name} cannot run with every tool switched off. Set AGENT_ACCESS=read-only with "
            "Read among any ALLOWED_TOOLS, or choose another backend."
        )
    if not tools.files and capabilities.reads_anywhere and not capabilities.no_tools:
        return f"{name} cannot be kept from reading files. Add Read to ALLOWED_TOOLS."

    def cannot(action: str, tool_names: str) -> str:
        return (
            f"{name} cannot {action} under read-only access. "
            f"Leave {tool_names} out of ALLOWED_TOOLS, or choose another backend."
        )

    # Reading files is on by default. A backend that has no tools is refused for it only if the
    # operator has asked for it.
    needs_files = tools.files and (capabilities.tools or config.allowed_tools is not None)
    if needs_files and not capabilities.files:
        return cannot("read files", "Read, Glob and Grep")
    if tools.fetch and not capabilities.fetch:
        return cannot("fetch web pages", "WebFetch")
    if tools.search and not capabilities.search:
        return cannot("search the web", "WebSearch")
    return None


def unconsulted(
    capabilities: Capabilities, access: Access, config: BackendAdapterConfig
) -> str | None:
    """Says in which cases a CLI uses tools without asking `Authorize`. None if it always asks.

    The text names the case and the fix. It is the end of a sentence that the caller begins.
    """
    if not capabilities.tools or access is Access.NONE:
        return None
    if config.mode == "oneshot":
        return "in one-shot mode. Set BACKEND_MODE=live"
    if not capabilities.approvals:
        return "before it reads or edits. Choose another backend"
    if access is Access.FULL and config.permission_mode:
        return "under full access with BACKEND_PERMISSION_MODE set. Unset it"
    if access is Access.READ_ONLY and capabilities.reads_anywhere and not capabilities.no_tools:
        return "before it reads under read-only access. Choose another backend"
    return None


def unsupported_options(
    name: str, capabilities: Capabilities, config: BackendAdapterConfig
) -> list[str]:
    """A warning for each option that was set and that the backend will ignore."""
    warnings = []
    if config.allowed_tools is not None and not capabilities.tool_filter:
        warnings.append(
            f"{name} cannot filter its tools: ALLOWED_TOOLS only shapes its read-only access."
        )
    if config.effort and not capabilities.effort:
        warnings.append(f"{name} has no effort setting: BACKEND_EFFORT is ignored.")
    if config.max_turns != BackendAdapterConfig.max_turns and not capabilities.max_turns:
        warnings.append(f"{name} cannot limit its steps: BACKEND_MAX_TURNS is ignored.")
    return warnings
