"""Someone who follows docs/tutorial.md to the letter, in an empty home folder."""

import os
from pathlib import Path

from tests.e2e.harness import PATIENCE
from tests.e2e.newcomer.page import Page, find
from tests.e2e.newcomer.posts import as_shown
from tests.e2e.newcomer.shop import PROJECT, PULL_REQUEST
from tests.e2e.newcomer.terminal import CONTROL_C, CONTROL_D, Terminal
from tests.programs import ROOT, agent_cli, program
from tests.standins.chat import until
from tests.standins.github_world import HOST
from tests.standins.model import Call, Reply

_INSTALL_SECONDS = 600
_WELCOME = "Welcome! We are glad that you are here."
_IF_STUCK = "If you get stuck, open an issue."


def act_as_model(request):
    if "TITLE:" in request.prompt:
        return Reply("TITLE: Welcome new contributors\nDESCRIPTION:\nAdds a short welcome.")
    if "stuck" in request.prompt:
        command, answer = f"echo '{_IF_STUCK}' >> HELLO.md", "I added a line about issues."
    elif "HELLO.md" in request.prompt:
        command, answer = f"echo '{_WELCOME}' > HELLO.md", "I added HELLO.md."
    else:
        return Reply("Hello! What shall we work on?")
    if request.tool_results:
        return Reply(answer)
    return Reply(calls=[Call("Bash", {"command": command})])


class Reader:
    """Only the stand-ins' addresses and keys differ from the page.

    What is done in a browser, such as making the Slack app, has been done in the stand-ins.
    """

    def __init__(self, home, slack, github, model):
        program("bwrap")
        self.slack, self.github = slack, github
        model.reply = act_as_model
        to_github = dict(github.environ)
        github_token = to_github.pop("GH_ENTERPRISE_TOKEN")
        self.env = to_github | {
            "HOME": str(home),
            "PATH": os.pathsep.join([str(Path(agent_cli("claude")).parent), to_github["PATH"]]),
            "LANG": "C.UTF-8",
            "SLACK_API_URL": slack.env["SLACK_API_URL"],
            "ANTHROPIC_BASE_URL": model.url,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }
        replacements = {
            "THREADHAND_URL": str(ROOT),
            "github.com": HOST,
            "GH_TOKEN": "GH_ENTERPRISE_TOKEN",  # its name for any host but github.com
            "ghp_…": github_token,
            "sk-ant-…": "sk-ant-dummy",
            "xoxb-…": slack.env["SLACK_BOT_TOKEN"],
            "xapp-…": slack.env["SLACK_APP_TOKEN"],
            "U012ABCDEF": slack.alice,
        }
        self.page = Page(ROOT / "docs/tutorial.md", replacements)
        self.screens = []  # what each terminal had shown when it was closed
        self._posts_seen = set()

    async def follow(self, after_cloning=lambda: None):
        async with Terminal(self.env) as terminal:
            try:
                await terminal.run(self.page.commands())
                after_cloning()
                await self._try_the_agent(terminal)
                await self._connect_to_slack(terminal)
                await self._get_a_change_merged()
                terminal.press(CONTROL_C)
                await terminal.command_succeeds()
            finally:
                self.screens.append(terminal.screen)
        async with Terminal(self.env) as terminal:
            await terminal.start(self.page.commands())
            await terminal.shows("connected platform=slack")
            terminal.press(CONTROL_C)
            await terminal.shows("stopping … [exit")
            self.screens.append(terminal.screen)
        assert not self.page.unread

    async def _try_the_agent(self, terminal):
        await terminal.run(self.page.commands())
        await terminal.start(self.page.commands())
        await terminal.shows(self.page.text(), _INSTALL_SECONDS)
        await terminal.shows(">")
        terminal.type("hello")
        await terminal.shows("What shall we work on? … tokens … >")
        terminal.press(CONTROL_D)
        await terminal.command_succeeds()

    async def _connect_to_slack(self, terminal):
        await terminal.start(self.page.commands())
        await self._answer_questions(terminal)
        await terminal.shows("https://api.slack.com/apps?")
        await self._answer_questions(terminal)
        await self._answer_questions(terminal)
        await terminal.shows(self.page.text())
        await terminal.command_succeeds()

        await terminal.start(self.page.commands())
        await terminal.shows(self.page.text())
        await terminal.command_succeeds()

        await terminal.start(self.page.commands())
        await terminal.shows(self.page.text())

    async def _answer_questions(self, terminal):
        for question, answer in self.page.questions():
            await terminal.shows(question)
            terminal.type(answer)

    async def _get_a_change_merged(self):
        mention, request = self.page.text().split(" ", 1)
        assert mention == "@threadhand"
        thread = (await self.slack.say(request)).id
        await self._next_post_in(thread)
        await self.slack.say(self.page.text(), thread=thread, mention=False)
        await self.slack.click(await self._next_post_in(thread), "Open PR")
        await self.slack.click(await self._next_post_in(thread), "Allow")
        await self._next_post_in(thread)
        self.github.merge(PULL_REQUEST)
        await self._next_post_in(thread)
        with self.github.repository(PROJECT) as repository:
            assert repository.git("show", "main:HELLO.md") == f"{_WELCOME}\n{_IF_STUCK}"

    async def _next_post_in(self, thread):
        """Wait for a new post that reads as the page's next sample does."""
        sample = self.page.text()

        def matching():
            return [
                post
                for post in self.slack.posts()
                if post.thread == thread
                and post.id not in self._posts_seen
                and find(sample, as_shown(post, self.slack))
            ]

        try:
            post, *_ = await until(matching, PATIENCE)
        except TimeoutError:
            posts = "\n\n".join(as_shown(post, self.slack) for post in self.slack.posts())
            raise AssertionError(f"No post reads\n{sample}\n\nThe bot posted:\n{posts}") from None
        self._posts_seen.add(post.id)
        return post
