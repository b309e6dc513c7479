"""Who may connect where. Names are looked up in a table, and nothing connects."""

import asyncio
from contextlib import aclosing, asynccontextmanager

import pytest

from backends.types import Access
from gateway.host.network.admission import Destination
from gateway.host.network.hosts import host_audit, run_hosts
from gateway.host.network.hosts.conversation_hosts import ConversationHosts
from gateway.host.progress import RunProgress
from gateway.masking import Masker
from gateway.model.runner import Job
from tests.host.scripted import ALLOW, DENY, spec

PUBLIC, PRIVATE, LOOPBACK, LINK_LOCAL = "93.184.216.34", "10.0.0.5", "127.0.0.1", "169.254.169.254"
SECRET = "a-long-dummy-secret-0123456789"


class Sandbox:
    def __init__(self, *listed):
        self.hosts = ConversationHosts(listed)
        self.lookups = []

    @asynccontextmanager
    async def run(self, **fields):
        self.progress = RunProgress("", Masker([SECRET]))
        async with self.hosts.during_run(spec(**fields), self.progress) as run:
            yield run

    def connect(self, host, address=PUBLIC, port=443):
        async def resolve():
            self.lookups.append(host)
            if isinstance(address, OSError):
                raise address
            return await address if asyncio.isfuture(address) else (address,)

        return asyncio.create_task(self.hosts.admit(Destination(host, port), resolve))

    async def cards(self, count=1):
        async with aclosing(self.progress.watch()) as snapshots:
            async for snapshot in snapshots:
                if len(snapshot.requests) == count:
                    return snapshot.requests
        raise AssertionError("the run has ended")

    async def answer(self, decision):
        (card,) = await self.cards()
        self.progress.answer(card.id, decision)
        return card

    @property
    def audit(self):
        return [(record.call.paths[0], record.verdict, record.by) for record in self.progress.tools]


async def test_known_hosts_pass_and_each_is_recorded_once():
    sandbox = Sandbox("*.listed.test")
    sandbox.hosts.allow_unasked(["model.test:443"])
    known = {"grants": ("connect to granted.test",), "always_allowed": ("connect to always.test",)}
    async with sandbox.run(**known):
        for host in 2 * ["a.listed.test", "model.test", "granted.test", "always.test"]:
            assert await sandbox.connect(host) is None
    assert sandbox.audit == [
        ("a.listed.test:443", "allowed", "NETWORK_ALLOW *.listed.test"),
        ("model.test:443", "allowed", "the agent's model or login"),
        ("granted.test:443", "allowed", "allowed for this conversation"),
        ("always.test:443", "allowed", "always allowed"),
    ]


@pytest.mark.parametrize("decision", [ALLOW, DENY])
async def test_many_connections_and_retries_are_one_card(decision):
    sandbox = Sandbox()
    async with sandbox.run():
        first, *others = [sandbox.connect("new.test", port=port) for port in (443, 443, 80)]
        await sandbox.cards()
        first.cancel()
        await sandbox.answer(decision)
        refusals = [*await asyncio.gather(*others), await sandbox.connect("new.test")]
    assert [refusal is None for refusal in refusals] == 3 * [decision.allowed]
    assert sandbox.audit == [("new.test:443", "allowed" if decision.allowed else "denied", "bob")]


async def test_a_connection_is_held_for_a_time_and_its_card_stays_open(monkeypatch):
    monkeypatch.setattr(run_hosts, "HOLD_SECONDS", 0)
    sandbox = Sandbox()
    async with sandbox.run() as run:
        assert "has not answered yet" in (await sandbox.connect("new.test")).reason
        await sandbox.answer(ALLOW)
        await sandbox.cards(0)
        assert "- new.test is allowed now." in run.news.take()


async def test_the_end_of_the_run_withdraws_the_card_and_refuses_the_connection():
    sandbox = Sandbox()
    async with sandbox.run():
        held = sandbox.connect("new.test")
        await sandbox.cards()
    assert "the turn ended" in (await held).reason
    assert not sandbox.progress.waits_for_person
    assert sandbox.audit == [("new.test:443", "denied", "withdrawn")]


@pytest.mark.parametrize(
    "fields",
    [
        {"access": Access.READ_ONLY},
        {"access": Access.NONE},
        {"job": Job.REVIEW},
        {"denied_hosts": ("connect to new.test",)},
    ],
)
async def test_where_nobody_is_asked_a_name_is_not_even_looked_up(fields):
    sandbox = Sandbox()
    async with sandbox.run(**fields):
        assert "new.test:443 was refused" in (await sandbox.connect("new.test")).reason
    assert (sandbox.lookups, sandbox.audit[0][1]) == ([], "denied")


async def test_between_runs_the_last_grants_hold_and_the_next_run_has_the_records():
    sandbox = Sandbox()
    async with sandbox.run(grants=("connect to granted.test",)):
        pass
    assert await sandbox.connect("granted.test") is None
    assert await sandbox.connect("granted.test", PRIVATE)
    assert await sandbox.connect("new.test")
    assert "new.test" not in sandbox.lookups and sandbox.hosts.has_unstored_records
    async with sandbox.run(access=Access.READ_ONLY):
        assert await sandbox.connect("granted.test")
    assert sandbox.audit == [
        ("granted.test:443", "allowed", "allowed for this conversation, before this turn"),
        ("granted.test:443", "denied", "not an allowed host, before this turn"),
        ("new.test:443", "denied", "not an allowed host, before this turn"),
        ("granted.test:443", "denied", "read-only access"),
    ]


@pytest.mark.parametrize(
    ("listed", "grant", "address", "passes"),
    [
        ("db.test", "", LOOPBACK, True),
        ("db.test:5432", "", PRIVATE, False),
        ("*", "", PUBLIC, True),
        ("*", "", PRIVATE, False),
        ("*.test", "", LOOPBACK, False),
        ("other.test", "connect to db.test", PRIVATE, False),
        ("other.test", "connect to db.test:5432", PUBLIC, False),
        ("other.test", "connect to db.test on a private network", PRIVATE, True),
        ("other.test", "connect to db.test on a private network", LOOPBACK, False),
        ("db.test", "connect to db.test on the agent's machine", LINK_LOCAL, False),
    ],
)
async def test_an_inward_address_needs_its_exact_host(listed, grant, address, passes):
    sandbox = Sandbox(listed)
    async with sandbox.run(access=Access.READ_ONLY, grants=(grant,)):
        assert (await sandbox.connect("db.test", address) is None) is passes


async def test_a_name_that_turns_inward_while_its_card_is_open_asks_again():
    sandbox = Sandbox()
    async with sandbox.run():
        outward = sandbox.connect("turns.test")
        inward = sandbox.connect("turns.test", PRIVATE)
        first = await sandbox.answer(ALLOW)
        assert await outward is None
        second = await sandbox.answer(DENY)
        assert await inward
    assert (first.subject.detail, first.grant) == ("", "connect to turns.test")
    assert second.subject.detail == "10.0.0.5, on a private network"
    assert second.fingerprint != first.fingerprint


async def test_a_forbidden_address_gets_no_card():
    sandbox = Sandbox()
    async with sandbox.run():
        assert "nobody can allow" in (await sandbox.connect("new.test", LINK_LOCAL)).reason


async def test_cards_lookups_and_records_are_bounded(monkeypatch):
    monkeypatch.setattr(host_audit, "MAX_HOSTS", 5)
    sandbox = Sandbox("listed.test")
    async with sandbox.run():
        with pytest.raises(OSError, match="no such name"):
            await sandbox.connect("missing.test", OSError("no such name"))
        hanging_up = sandbox.connect("slow.test", asyncio.Future())
        held = [sandbox.connect(f"{number}.test") for number in range(8)]
        await sandbox.cards(8)
        hanging_up.cancel()
        await asyncio.wait([hanging_up])
        for number in range(8, 30):
            assert "already tried 10 hosts" in (await sandbox.connect(f"{number}.test")).reason
        assert len(sandbox.lookups) == 10
        assert await sandbox.connect("listed.test") is None
    assert all(await asyncio.gather(*held))
    assert [host for host, _, by in sandbox.audit if by != "withdrawn"] == [
        *[f"{name}.test:443" for name in ("missing", "slow", 8, 9, 10)],
        "further hosts",
        "listed.test:443",
    ]


async def test_a_secret_in_a_name_reaches_no_card_and_no_record():
    sandbox = Sandbox()
    async with sandbox.run():
        held = sandbox.connect(f"{SECRET}.new.test")
        card = await sandbox.answer(DENY)
        await held
    assert SECRET not in repr((card, sandbox.progress.tools))


async def test_a_card_that_was_allowed_after_its_run_was_killed_is_news_to_the_next():
    sandbox = Sandbox()
    async with sandbox.run():
        held = sandbox.connect("new.test")
        (card,) = await sandbox.cards()
        stored = sandbox.progress.tools
    await held
    async with sandbox.run(interrupted=stored, grants=(card.grant,)) as run:
        assert "- new.test:443 is allowed now." in run.news.take()
