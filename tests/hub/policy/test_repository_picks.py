import pytest

from gateway.hub.policy.repository_picks import Picks, find_picks


def picks_in(text):
    return find_picks(text, lambda name: name.lower() == "api")


@pytest.mark.parametrize(
    "pick",
    [
        "repo:api",
        "Repo: api",
        "REPO:api,",
        "\u200brepo：api.",
        "*repo:api*",
        "_repo:api_",
        "[repo:api]",
        "<repo:api|repo:api>",
        "repo:<http://api|api>",
    ],
)
def test_a_pick_at_the_start_is_taken_off(pick):
    assert picks_in(f"{pick}\nfix `it`") == Picks(("api",), "fix `it`")


def test_a_pick_within_a_sentence_stays_there():
    text = "Fix repo:my_app.io, and not (repo:web) or repo:WEB?"
    assert picks_in(text) == Picks(("my_app.io", "web"), text)


@pytest.mark.parametrize(
    "text",
    [
        "search for repo:owner/name is:open",
        "what does `repo:api` mean?",
        "```\nrepo:api\n```",
        "```yaml\n repo:api and no end",
        "&gt; repo:api said the log",
        "https://example.com/?q=x+repo:api",
        "<https://example.com|see repo:api here>",
        "monorepo:api",
        "I looked at the repo: api is broken",
        "Repo: which one is this?",
        "repo:api:latest",
    ],
)
def test_other_text_is_left_alone(text):
    assert picks_in(text) == Picks((), text)
