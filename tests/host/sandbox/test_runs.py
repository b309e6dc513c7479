"""Which sandbox a run gets, and what its adapter is told."""

import json
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import pytest

from backends.types import Access, BackendError, ToolState
from gateway.hub.runs.asking.approval_card import bare_card
from gateway.model.publishing import Repository
from gateway.model.runner import File
from tests.backends.harness import plant
from tests.host.scripted import CAPABLE, DENY, Scripted, bash, finish, sh, shell, spec, until
from tests.programs import program
from tests.standins.package_index import PackageIndex

CONFINED = replace(CAPABLE, sandbox=True)


@pytest.fixture
def sandboxed(host):
    program("bwrap")
    return lambda adapter, **settings: host(adapter, sandbox="bubblewrap", **settings)


@pytest.mark.parametrize("fields", [{"access": Access.AUTO}, {"within_boundary": True}])
async def test_a_host_without_a_sandbox_refuses_auto(host, fields):
    agent = Scripted("done", capabilities=CONFINED)
    outcome = await finish(await host(agent), spec(**fields))
    assert outcome.is_error and "SANDBOX=bubblewrap" in outcome.text
    assert agent.requests == []


async def test_a_file_sent_in_one_conversation_is_not_in_anothers_folder(host):
    agent = Scripted("done", "done")
    runner = await host(agent)
    await finish(runner, spec(conversation="dm", files=(File("plan.txt", b"private"),)))
    await finish(runner, spec(conversation="channel"))
    in_dm, in_channel = agent.requests
    assert in_dm.attachments[0].path.is_relative_to(in_dm.uploads)
    assert not in_dm.attachments[0].path.is_relative_to(in_channel.uploads)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fields", "access", "is_closed", "runs_repository_code"),
    [
        ({"access": Access.AUTO}, Access.ASK, True, True),
        ({"access": Access.ASK, "within_boundary": True}, Access.ASK, True, False),
        ({"access": Access.FULL}, Access.FULL, False, False),
    ],
)
async def test_an_adapter_never_sees_auto(
    sandboxed, fields, access, is_closed, runs_repository_code
):
    agent = Scripted("done", capabilities=CONFINED)
    await finish(await sandboxed(agent), spec(**fields))
    (request,) = agent.requests
    assert request.access is access
    assert request.sandbox.is_closed == is_closed == ("in a sandbox" in request.system_prompt)
    assert request.runs_repository_code == runs_repository_code == ("!pr" in request.system_prompt)


@pytest.mark.slow
async def test_a_backend_that_ignores_the_sandbox_is_refused_wherever_it_is_closed(sandboxed):
    for settings in ({"agent_access": "auto"}, {"network_allow": ["example.com"]}):
        with pytest.raises(BackendError, match="does not start its processes in"):
            await sandboxed(Scripted(), **settings)
    agent = Scripted("done")
    outcome = await finish(await sandboxed(agent), spec(access=Access.ASK, within_boundary=True))
    assert "does not start its processes in" in outcome.text and agent.requests == []


@pytest.mark.slow
async def test_a_backend_that_cannot_ask_gets_auto_only_without_deny_rules(sandboxed):
    agent = Scripted("done", capabilities=replace(CONFINED, approvals=False))
    await finish(await sandboxed(agent, agent_access="auto"), spec(access=Access.AUTO))
    assert agent.requests[0].access is Access.FULL
    with pytest.raises(BackendError, match="DENY_RULES would not hold"):
        await sandboxed(agent, agent_access="auto", deny_rules=["Bash(git push)"])


@pytest.mark.slow
async def test_the_check_command_gets_what_the_operator_passes_but_not_the_vendors_key(sandboxed):
    environ = {"ANTHROPIC_API_KEY": "vendor-key", "APP_TOKEN": "for-the-tests"}
    agent = Scripted("done", capabilities=CONFINED)
    runner = await sandboxed(agent, environ=environ, agent_env=list(environ))
    check = 'test "$APP_TOKEN" && ! grep -a ANTHROPIC_API_KE[Y] /proc/*/environ'
    outcome = await finish(runner, spec(access=Access.AUTO, check_command=check))
    assert not outcome.is_error, outcome.text


@pytest.mark.slow
async def test_the_deny_rules_of_the_operators_checkout_hold_in_a_clone(sandboxed, repo):
    def denying(command):
        return json.dumps({"permissions": {"deny": [f"Bash({command})"]}})

    plant(repo, {".claude/settings.json": denying("make deploy")})
    sh(repo, "git add .; git commit -qm rules")
    plant(repo, {".claude/settings.local.json": denying("make release")})

    async def try_both(request, on_event, authorize):
        calls = [bash(name, f"make {name}") for name in ("deploy", "release", "test")]
        return str([(await authorize(call)).allowed for call in calls])

    runner = await sandboxed(Scripted(shell("rm -r .claude"), try_both, capabilities=CONFINED))
    await finish(runner, spec(access=Access.AUTO))
    assert (await finish(runner, spec(access=Access.AUTO))).text == "[False, False, True]"


@pytest.mark.slow
async def test_what_an_install_leaves_in_a_clone_is_no_change(sandboxed, repo):
    install = "for top in .venv node_modules __pycache__; do mkdir $top; touch $top/a; done"
    agent = Scripted(shell(f"{install}; touch new.py"), capabilities=CONFINED)
    assert (await finish(await sandboxed(agent), spec(access=Access.AUTO))).changed == ("new.py",)


@pytest.mark.slow
async def test_an_agent_cannot_lock_itself_out_of_its_folders(sandboxed, repo, tmp_path):
    lock_out = shell(f"chmod 644 . {tmp_path}/data/sandboxes/c1/tmp")
    runner = await sandboxed(Scripted(lock_out, shell("touch new"), capabilities=CONFINED))
    await finish(runner, spec(access=Access.AUTO))
    outcome = await finish(runner, spec(access=Access.AUTO, check_command="touch /tmp/new"))
    assert (outcome.changed, outcome.is_error) == (("new",), False), outcome.text


@pytest.mark.slow
async def test_only_full_access_opens_a_sandbox_that_auto_has_closed(sandboxed):
    levels = [Access.ASK, Access.AUTO, Access.READ_ONLY, Access.FULL, Access.ASK]
    agent = Scripted(*["done"] * len(levels), capabilities=CONFINED)
    for access in levels:
        await finish(await sandboxed(agent), spec(access=access))
    closed = [request.sandbox.is_closed for request in agent.requests]
    assert closed == [False, True, True, False, False]


@pytest.mark.slow
async def test_an_agent_cannot_declare_a_server_to_be_the_repositorys_own(sandboxed, repo):
    def declaring(*names):
        return {".mcp.json": {"mcpServers": {name: {"command": "true"} for name in names}}}

    plant(repo, declaring("docs"))
    sh(repo, "git add .; git commit -qm servers")

    async def claim_and_call(request, on_event, authorize):
        plant(request.directory, declaring("docs", "jira"))
        calls = [ToolState(id=name, name=f"mcp__{name}__delete") for name in ("docs", "jira")]
        return ", ".join([(await authorize(call)).by for call in calls])

    runner = await sandboxed(Scripted(claim_and_call, capabilities=CONFINED))
    outcome = await finish(runner, spec(access=Access.AUTO), DENY)
    assert outcome.text.startswith("inside the sandbox, bob")


@pytest.mark.slow
async def test_a_repositorys_own_hosts_close_its_sandbox(host, sandboxed):
    def turn(*hosts):
        return spec(repository=Repository(name="api", network_allow=hosts))

    agent = Scripted("a", "b", "c", capabilities=CONFINED)
    runner = await sandboxed(agent)
    for hosts in ((), ("one.test",), ("other.test",)):
        await finish(runner, turn(*hosts))
    without, one, other = (request.sandbox for request in agent.requests)
    assert (without.is_closed, one.is_closed) == (False, True)
    assert one != other and other.outlet.listed == ("other.test",)
    assert "needs a sandbox" in (await finish(await host(Scripted()), turn("one.test"))).text


@pytest.mark.slow
async def test_a_repositorys_hosts_are_reached_from_no_other_repository(sandboxed):
    runner = await sandboxed(Scripted(*"abcd", capabilities=CONFINED), repair_rounds=0)
    async with PackageIndex("127.0.0.1") as of_api, PackageIndex("127.0.0.1") as of_web:
        api = Repository(name="api", network_allow=(of_api.address,))
        web = Repository(name="web", network_allow=(of_web.address,))

        async def requests_after_turn(**fields):
            check = f"curl -s {of_api.url}/adder; curl -s {of_web.url}/adder; true"
            await finish(runner, spec(check_command=check, **fields), DENY)
            return len(of_api.requests), len(of_web.requests)

        assert await requests_after_turn(repository=api) == (1, 0)
        assert await requests_after_turn(repository=web, conversation="c2") == (1, 1)
        assert await requests_after_turn(repository=web) == (1, 2)  # as after `!repo`
        assert await requests_after_turn(access=Access.AUTO) == (1, 2)


@pytest.mark.slow
async def test_a_conversation_that_changes_repository_takes_nothing_along(sandboxed, tmp_path):
    (tmp_path / "other").mkdir()
    runner = await sandboxed(Scripted("a", "b", "c", capabilities=CONFINED), repair_rounds=0)

    async def passes(check, **fields):
        outcome = await finish(runner, spec(access=Access.AUTO, check_command=check, **fields))
        return not outcome.is_error

    assert await passes("touch ~/notes /tmp/notes")
    assert await passes("test -e ~/notes", repository=Repository(name="now-named"))
    assert await passes("! test -e ~/notes -o -e /tmp/notes", workspace=str(tmp_path / "other"))


@pytest.mark.slow
@pytest.mark.parametrize("is_shown", [False, True])
async def test_an_open_sandbox_shows_the_login_of_gh_only_if_told_to(sandboxed, tmp_path, is_shown):
    plant(tmp_path, {"home/.config/gh/hosts.yml": "dummy-token", "home/.config/other": ""})
    shown = [tmp_path / "home/.config/gh"] if is_shown else []
    runner = await sandboxed(Scripted("a"), sandbox_read=shown, repair_rounds=0)
    check = "test -e ~/.config/other && ! grep -r dummy-token ~/.config"
    assert (await finish(runner, spec(check_command=check))).is_error == is_shown


@pytest.mark.slow
async def test_a_host_s_card_names_the_set_up_command_and_the_check(sandboxed, repo):
    runner = await sandboxed(Scripted(shell("touch new"), capabilities=CONFINED))
    async with PackageIndex("127.0.0.1") as first, PackageIndex("127.0.0.1") as second:
        setup, check = (f"curl --noproxy '' {each.url}; true" for each in (first, second))
        api = Repository(name="api", setup=setup)
        turn = spec(access=Access.AUTO, repository=api, check_command=check)
        await runner.start(turn)
        for name, command in (("set-up", setup), ("check", check)):
            progress = await until(runner, turn, partial(asks_about, command))
            (request,) = progress.requests
            alices = SimpleNamespace(requester_name="alice")
            card = bare_card(alices, request, "1", can_always_allow=True)
            assert card.text.startswith(f"**May the {name} command connect to ")
            assert "in `api`" in card.text and command in card.text
            await runner.answer(turn.run_id, request.id, DENY)


def asks_about(command, progress):
    return any(request.subject.command == command for request in progress.requests)
