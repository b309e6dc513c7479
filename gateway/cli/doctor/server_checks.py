"""What `doctor` says about the team's MCP servers. It starts each, and asks for its tools."""

from __future__ import annotations

from gateway.cli.doctor.failures import failed_check
from gateway.cli.doctor.rule_checks import check_rules
from gateway.host.tools.server import TeamServer, TimeLimits
from gateway.host.tools.servers import TeamServers, cause_in_one_line
from gateway.masking import Masker
from gateway.model.checks import Check
from gateway.settings import Settings

# Long enough to hear why a slow server fails, which a turn would not wait for.
_TIME_LIMITS = TimeLimits(patience=120, program_start=60)


async def check_servers(settings: Settings) -> list[Check]:
    servers = TeamServers(
        settings, Masker(settings.secrets()), time_limits=_TIME_LIMITS, keeps_records=False
    )
    try:
        surveyed = await servers.survey()
        checks = list(map(_check, surveyed))
        if all(check.state != "fail" for check in checks):
            together = await servers.tools_of(servers.names)
            checks += [Check("Tool servers", "warn", problem) for problem in together.problems]
        return checks + check_rules(settings, surveyed)
    finally:
        await servers.close()


def _check(server: TeamServer) -> Check:
    name = f"Tool server {server.name}"
    if server.problem:
        return failed_check(name, cause_in_one_line(server))
    if not server.tools:
        return Check(name, "warn", "no tools", "Its prompts and resources are not used.")
    count = "1 tool" if len(server.tools) == 1 else f"{len(server.tools)} tools"
    return Check(name, "ok", f"{count}, such as {server.tools[0].full_name}")
