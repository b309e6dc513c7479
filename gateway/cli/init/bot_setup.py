"""The part of `threadhand init` that walks through creating the bot, and takes its tokens."""

from __future__ import annotations

import sys

from gateway.chat.discord.invite import invite_link
from gateway.chat.slack.manifest import creation_link
from gateway.cli.init.questions import Questions, read_answer

_SLACK_STEPS = """
Slack
1. Open this link, pick your workspace, and choose Create. The link fills in the app's settings.

{link}

2. Under Install App, install it to the workspace, and copy the Bot User OAuth Token."""
_SLACK_LAST_STEP = (
    "3. Under Basic Information, App-Level Tokens, make one with the scope connections:write."
)
_DISCORD_STEPS = """
Discord
1. At https://discord.com/developers/applications choose New Application.
2. On its Installation page, set Install Link to None, and save. Step 3 fails without this.
3. On its Bot page, switch off Public Bot, or anyone can add the bot to a server of their own.
4. On the same page, switch on Message Content Intent, and save.
5. Choose Reset Token, and copy the token."""


def set_up_bot(questions: Questions) -> None:
    """Ask which platforms to use, and then for their tokens.

    In place of a platform's name, a script may give the tokens alone: Slack's two or an empty
    line, and then Discord's.
    """
    while True:
        answer = read_answer("\nWhere will people talk to the bot (slack, discord, both)")
        match answer.lower():
            case "slack":
                _set_up_slack(questions)
            case "discord":
                _set_up_discord(questions)
            case "both":
                _set_up_slack(questions)
                _set_up_discord(questions)
            case "":
                if not sys.stdin.isatty():
                    _set_up_discord(questions)
            case token if token.startswith(("xox", "xapp-")):
                if not questions.accept("SLACK_BOT_TOKEN", answer):
                    continue
                _ask_for_app_token(questions)
                _set_up_discord(questions)
            case _:
                print("Answer slack, discord or both. Enter skips this, to chat in a terminal.")
                continue
        return


def _set_up_slack(questions: Questions) -> None:
    print(_SLACK_STEPS.format(link=creation_link()))
    if questions.ask("SLACK_BOT_TOKEN", "Slack bot token, which starts with xoxb-"):
        _ask_for_app_token(questions)


def _ask_for_app_token(questions: Questions) -> None:
    print(_SLACK_LAST_STEP)
    questions.ask("SLACK_APP_TOKEN", "Slack app-level token, which starts with xapp-")


def _set_up_discord(questions: Questions) -> None:
    print(_DISCORD_STEPS)
    question = "Discord bot token, from which the invite link is made"
    questions.ask("DISCORD_BOT_TOKEN", question, check=invite_link)
