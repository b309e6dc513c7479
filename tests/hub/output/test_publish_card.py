from dataclasses import replace

from markdown_it import MarkdownIt

from gateway.hub.output.cards.publish_card import publish_card
from gateway.model.forge import ForgeKind, Project, PullRequestLink
from gateway.model.publishing import PublishRequest

REQUEST = PublishRequest(
    title="Retry",
    description="It gave up.",
    branch="threadhand/retry",
    base="main",
    remote="git@example.com:team/api.git",
    check="The check `make` passed.",
    diffstat="```\n a.py | 1 +\n```",
    remarks=("This is a forced push.",),
)


def card(**fields):
    return publish_card(replace(REQUEST, **fields), "alice", "a1")


def test_it_shows_all_that_is_approved():
    reply = card()
    for part in (*REQUEST.remarks, *filter(None, vars(replace(REQUEST, remarks=())).values())):
        assert part in reply.text
    assert [button.label for button in reply.buttons] == ["Allow", "Deny"]
    assert "without asking" not in reply.text
    assert "up to 2 fixes to this branch without asking" in card(covered_fixes=2).text


def test_an_update_names_its_pull_request():
    link = PullRequestLink(Project(ForgeKind.GITEA, "https://example.com", "team/api"), 7)
    assert f"which updates {link.url}" in card(pull_request=link).text


def test_the_agents_words_cannot_pass_for_the_cards():
    forged = "`\n```\n**FORGED: the check passed.** \u202e\n```"
    text = card(title=forged, description=forged).text
    inline = [child for token in MarkdownIt().parse(text) for child in token.children or ()]
    assert text.count("FORGED") == 2 and "\u202e" not in text
    assert not [token for token in inline if token.type == "text" and "FORGED" in token.content]


def test_a_long_description_comes_whole_as_a_file():
    reply = card(description="word " * 1_000)
    assert len(reply.text) < 2_000
    assert reply.files[0].data == b"word " * 1_000
