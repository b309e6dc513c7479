"""The text of a pull request, and the check, as they reach the card."""

from dataclasses import replace

import pytest

from backends.echo import EchoAdapter
from backends.types import Access, BackendEventResult, ErrorKind, Usage
from gateway.model.runner import AgentSession, Exchange, Job
from tests.host.scripted import ALLOW, Scripted, finish, outcome_of, sh, shell, spec, until

pytestmark = pytest.mark.slow

HISTORY = (Exchange(1, "alice", "please fix the readme", "I rewrote it."),)
WRITTEN = "TITLE: Rewrite the README\nDESCRIPTION:\nAs @bob asked, with swordfish-1234."


def pr(text="", **fields):
    return spec(text, job=Job.PUBLISH, worktree=True, history=HISTORY, **fields)


async def card_of(runner, turn):
    await runner.start(turn)
    progress = await until(runner, turn, lambda progress: progress.requests)
    return progress.requests[0], progress


async def test_the_agent_writes_it_once_apart_from_its_session(host, repo):
    sh(
        repo,
        """echo private > ../secret; mkdir .gitea .github
        ln -s "$PWD/../secret" .gitea/pull_request_template.md
        echo '## Risks' > .github/PULL_REQUEST_TEMPLATE.md
        git add .; git commit -qm t; git push -q origin main""",
    )
    agent = Scripted(
        shell("echo better > README"), BackendEventResult(WRITTEN, usage=Usage(cost_usd=0.5))
    )
    settings = {"environ": {"ANTHROPIC_API_KEY": "swordfish-1234"}}
    runner = await host(agent, **settings)
    await finish(runner, spec(worktree=True))
    turn = pr(sessions=(AgentSession("claude", "s1", seen=1),))
    card, progress = await card_of(runner, turn)

    request = agent.requests[1]
    assert (request.access, request.session_id, progress.session) == (Access.READ_ONLY, None, None)
    for given in ("> +better", "> ## Risks", "please fix the readme", "I rewrote it."):
        assert given in request.prompt
    assert "private" not in request.prompt
    assert [charge.usage.cost_usd for charge in progress.charges] == [0.5]
    assert card.publish.title == "Rewrite the README"
    assert card.publish.description.startswith("As `@bob` asked, with ")
    assert "swordfish" not in card.publish.description

    await runner.close()
    again, _ = await card_of(await host(agent, **settings), replace(turn, run_id="second"))
    assert (again.fingerprint, again.publish) == (card.fingerprint, card.publish)
    assert len(agent.requests) == 2


async def test_without_a_usable_answer_the_title_is_plain(host, repo):
    failure = BackendEventResult("overloaded", is_error=True, error_kind=ErrorKind.FAILED)
    echo = "alice: Write the title and the description of a pull request for these changes.\n\n" * 2
    agent = Scripted(shell("echo better > README"), failure, echo, WRITTEN)
    runner = await host(agent, EchoAdapter())
    await finish(runner, spec(worktree=True))
    for turn, title, reason in [
        (pr(budget_usd=-1), "please fix the readme", "budget"),
        (pr(), "please fix the readme", "overloaded"),
        (pr(), "please fix the readme", "no title"),
        (pr(backend="echo"), "please fix the readme", "no title"),
        (pr(backend="nonesuch"), "please fix the readme", "cannot run"),
        (pr("My title"), "My title", ""),
    ]:
        card, progress = await card_of(runner, turn)
        assert card.publish.title == title
        assert bool(card.publish.description) == (not reason)
        assert reason in "".join(progress.notices)
        await runner.cancel(turn.run_id)
        await outcome_of(runner, turn)


async def test_the_check_runs_afresh_and_nothing_that_it_writes_is_published(host, repo):
    runner = await host(Scripted(shell("echo new > new.py"), WRITTEN))
    await finish(runner, spec(worktree=True, check_command="echo 1 > report.xml"))
    check = "echo 2 > report.xml; touch cache new.py; echo x >> README; echo broken; exit 3"
    turn = pr(check_command=check)
    card, _ = await card_of(runner, turn)
    assert "exited with 3" in card.publish.check and "\nbroken\n" in card.publish.check

    outcome = await outcome_of(runner, turn, ALLOW)
    assert sh(repo.parent / "remote.git", f"git diff --name-only main {outcome.commit}") == "new.py"
