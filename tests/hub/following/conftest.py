import pytest

from tests.hub.harness.seams import Job


@pytest.fixture
def pull(hub):
    return hub.forge.add(12)


@pytest.fixture
def publish(chat, runner, pull):
    """Someone has a commit pushed, with an approval that covers two fixes if PR_FOLLOW does."""
    runner.slow_jobs = {Job.PUBLISH, Job.MEND}

    async def publish(commit="ours-1", to=pull, **details):
        await chat.say("!pr", **details)
        covered = runner.last.spec.publishing.covered_fixes
        await runner.last.finish("Pushed.", published=to.push(commit, covered_fixes=covered))

    return publish


@pytest.fixture
def poll(chat, clock):
    """Lets some polls pass, and returns the posts that they brought."""

    async def poll(times=1):
        before = len(chat.posts())
        for _ in range(times):
            await clock.leap(60)
        return chat.posts()[before:]

    return poll


@pytest.fixture
def fixes(runner):
    return lambda: [run for run in runner.runs if run.spec.job is Job.MEND]
