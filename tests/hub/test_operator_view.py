"""What `status`, `doctor` and the metrics show of a hub that is in trouble."""

import json
import re

import aiohttp
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from backends.types import ErrorKind
from gateway.cli.doctor import trouble_checks
from gateway.cli.reports import status as status_report
from gateway.health import serve_health
from gateway.model.runner import HostProblem
from gateway.model.trouble import TroubleKind
from tests.hub.harness.chat import DM, RANDOM
from tests.hub.harness.context import context_of
from tests.hub.harness.runner import command
from tests.programs import ROOT, free_port

DAEMON = "pid 1 on here"


@pytest.fixture
async def troubled(hub, chat, clock, runner):
    """One turn waits on a card and one for Continue, a post hangs, and two parts are degraded."""
    await hub.start(health_port=free_port())
    await chat.say("slow and long")
    await runner.last.finish(is_error=True, error_kind=ErrorKind.MAX_TURNS)
    await chat.say("slow and careful", place=RANDOM)
    await runner.last.ask(command("make"))
    await clock.advance(5)
    chat.faults.hang("send", place=DM)
    await chat.say("hello", place=DM)
    await context_of(hub).troubles.report(TroubleKind.LOGIN, "claude", "Log in again.")
    await context_of(hub).troubles.report(TroubleKind.CHANNEL, "C1", "Create its workspace.")
    await clock.advance(15)
    return context_of(hub)


@pytest.fixture
def with_daemon(troubled, monkeypatch):
    """Has the commands find the hub's settings, and this holder of the daemon's lock."""

    def arrange(daemon):
        monkeypatch.setattr(status_report, "load_and_start_log", lambda *_, **__: troubled.settings)
        for module in (status_report, trouble_checks):
            monkeypatch.setattr(module, "daemon_holding", lambda _: daemon)

    return arrange


async def scrape(context):
    url = f"http://127.0.0.1:{context.settings.health_port}/metrics"
    async with serve_health(context), aiohttp.request("GET", url) as response:
        return await response.text()


async def test_the_metrics(troubled):
    assert set((await scrape(troubled)).splitlines()) >= {
        'threadhand_degraded{kind="login",subject="claude"} 1.0',
        'threadhand_degraded{kind="channel",subject="C1"} 1.0',
        'threadhand_open_turns{state="asking"} 1.0',
        "threadhand_paused_turns 1.0",
    }


async def test_the_metrics_count_followed_pull_requests(troubled, hub, runner):
    await runner.runs[1].finish(published=hub.forge.add(12).push("ours"))
    assert "threadhand_followed_pull_requests 1.0" in await scrape(troubled)


async def test_the_metrics_give_the_ages_of_cards_and_posts(troubled, chat, runner):
    async def ages():
        found = re.findall(
            r"^threadhand_oldest_(\w+)_seconds\S* (\S+)", await scrape(troubled), re.M
        )
        return {name: round(float(seconds)) for name, seconds in found}

    assert await ages() == {"card": 20, "unsent": 15}
    await chat.faults.mend()
    await runner.runs[1].finish()
    assert await ages() == {"card": 0, "unsent": 0}


async def test_the_alert_rules_name_only_what_is_served(troubled):
    families = text_string_to_metric_families(await scrape(troubled))
    served = {sample.name: set(sample.labels) for family in families for sample in family.samples}
    (group,) = yaml.safe_load((ROOT / "deploy/alerts.yaml").read_text())["groups"]
    rules = [rule for rule in group["rules"] if "threadhand_" in rule["expr"]]
    assert len(rules) == len(group["rules"]) - 1  # the other is about Prometheus's own `up`
    for rule in rules:
        quoted = set(re.findall(r"\$labels\.(\w+)", str(rule["annotations"])))
        for metric, selector in re.findall(r"(threadhand_\w+)(\{.*?\})?", rule["expr"]):
            matchers = re.findall(r'(\w+)!?="(.*?)"', selector)
            assert quoted | {label for label, _ in matchers} <= served[metric], rule["alert"]
            assert {value for label, value in matchers if label == "kind"} <= set(TroubleKind)


@pytest.mark.parametrize(("daemon", "subjects"), [(DAEMON, ["claude", "C1"]), (None, ["claude"])])
async def test_status_as_json(with_daemon, capsys, daemon, subjects):
    with_daemon(daemon)
    await status_report.status(None, as_json=True)
    status = json.loads(capsys.readouterr().out)
    assert [trouble["subject"] for trouble in status["troubles"]] == subjects
    assert [turn["state"] for turn in status["turns"]] == ["asking"]
    assert [turn["request"] for turn in status["paused"]] == ["slow and long"]


async def test_status_as_text(with_daemon, capsys):
    with_daemon(DAEMON)
    await status_report.status(None, as_json=False)
    text = capsys.readouterr().out
    assert re.search(r"channel +C1 +2030-01-15T12:00:05Z +Create its workspace\.", text)
    assert re.search(r"Waiting for Continue.*paused.*slow and long", text, re.DOTALL)

    with_daemon(None)
    await status_report.status(None, as_json=False)
    text = capsys.readouterr().out
    assert "Degraded when it last ran" in text and "C1" not in text


async def test_a_waiting_turn_with_an_open_card_is_asking(hub, with_daemon, capsys):
    with_daemon(DAEMON)
    hub.sql("UPDATE turns SET state = 'waiting' WHERE state = 'running'")
    await status_report.status(None, as_json=True)
    assert [turn["state"] for turn in json.loads(capsys.readouterr().out)["turns"]] == ["asking"]


@pytest.mark.parametrize(
    ("daemon", "expected"),
    [
        (DAEMON, {"Degraded: login claude": "fail", "Degraded: channel C1": "fail"}),
        (None, {"Degraded: login claude": "warn"}),
    ],
)
async def test_doctor(troubled, with_daemon, daemon, expected):
    with_daemon(daemon)
    *degraded, cards, paused = trouble_checks.check_troubles(troubled.settings)
    assert {check.name: check.state for check in degraded} == expected
    assert (cards.detail, paused.detail) == ("1 waiting on a card", "1 waiting for Continue")


async def test_doctor_leaves_an_older_database_alone(hub, troubled):
    hub.sql("PRAGMA user_version = 3")
    assert trouble_checks.check_troubles(troubled.settings) == []
    assert hub.sql("PRAGMA user_version") == [(3,)]


async def test_a_hosts_problem_is_a_trouble_while_it_lasts(hub, clock, runner):
    await hub.start()
    runner.problems = (HostProblem(TroubleKind.CHANNEL, "C1", "Create its workspace."),)
    await clock.advance(5)
    assert hub.sql("SELECT subject, detail FROM troubles") == [("C1", "Create its workspace.")]
    runner.problems = ()
    await clock.advance(5)
    assert hub.sql("SELECT * FROM troubles") == []
