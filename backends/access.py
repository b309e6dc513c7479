"""What a level of access means on any backend, and what a backend cannot honour."""

from dataclasses import dataclass

from backends.types import Access, BackendAdapterConfig, Capabilities


@dataclass(frozen=True)
class ReadOnlyTools:
    """What an agent may use under `read-only` or `none`. Each CLI renders it into flags."""

    files: bool = False
    fetch: bool = False
    search: bool = False

    def __bool__(self) -> bool:
        return self.files or self.fetch or self.search


def read_only_tools(access: Access, allowed_tools: tuple[str, ...] | None) -> ReadOnlyTools | None:
    """None under `ask` and `full`, which are not limited to reading."""
    if access in (Access.ASK, Access.FULL):
        return None
    if access is Access.NONE:
        return ReadOnlyTools()
    if allowed_tools is None:
        return ReadOnlyTools(files=True)
    names = {tool.strip().lower() for tool in allowed_tools}
    return ReadOnlyTools(
        bool(names & {"read", "glob", "grep"}), "webfetch" in names, "websearch" in names
    )


def reads_files(access: Access, allowed_tools: tuple[str, ...] | None) -> bool:
    granted = read_only_tools(access, allowed_tools)
    return granted is None or granted.files


def refusal(
    name: str, capabilities: Capabilities, access: Access, config: BackendAdapterConfig
) -> str | None:
    """Why the backend cannot run under this access, with the fix; None if it can."""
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
    granted = read_only_tools(access, config.allowed_tools)
    if granted is None:
        return None
    if not granted and not capabilities.no_tools:
        return (
            f"{name} cannot run with every tool switched off. Set AGENT_ACCESS=read-only with "
            "Read among any ALLOWED_TOOLS, or choose another backend."
        )
    if not granted.files and capabilities.reads_anywhere and not capabilities.no_tools:
        return f"{name} cannot be kept from reading files. Add Read to ALLOWED_TOOLS."
    # Files are the default grant, which a backend with no tools at all keeps within.
    files = granted.files and (capabilities.tools or config.allowed_tools is not None)
    for wanted, offered, what, tools in (
        (files, capabilities.files, "read files", "Read, Glob and Grep"),
        (granted.fetch, capabilities.fetch, "fetch web pages", "WebFetch"),
        (granted.search, capabilities.search, "search the web", "WebSearch"),
    ):
        if wanted and not offered:
            return (
                f"{name} cannot {what} under read-only access. "
                f"Leave {tools} out of ALLOWED_TOOLS, or choose another backend."
            )
    return None


def unconsulted(
    capabilities: Capabilities, access: Access, config: BackendAdapterConfig
) -> str | None:
    """When a CLI's calls do not come to `Authorize` under this access; None if they do."""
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
