import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.forge.interface import Proposal
from gateway.host.jobs.publishing.proposal.reading import read_proposal
from gateway.host.jobs.publishing.proposal.text import (
    MAX_DESCRIPTION_CHARS,
    MAX_TITLE_CHARS,
    as_description,
    as_title,
)

TITLE = "Retry `fetch` on a 503"
BODY = "It gave up at once.\n\n```py\nretry(3)\n```\n\nNow it waits."


@pytest.mark.parametrize(
    "form",
    [
        "TITLE: {title}\nDESCRIPTION:\n{body}",
        "Title: {title}\n\nDescription: {body}",
        "I read the diff.\n\n**Title:** {title}\n\n**Description:**\n\n{body}",
        "**Title**: {title}\n\n**Body**\n{body}",
        "**PR title: {title}**\n\n---\n\n{body}\n\n---",
        'Title: "{title}"\r\n\r\n{body}',
        "## Title\n\n{title}\n\n## Description:\n\n{body}",
        "Sure! Here it is:\n\n```markdown\nTITLE: {title}\nDESCRIPTION:\n{body}\n```\n\nAll good?",
        "This is the text.\n\n```\nTITLE: {title}\nDESCRIPTION:\n{body}\n```",
        "Title:\n```\n{title}\n```\nDescription:\n````md\n{body}\n````",
        "Here is the pull request:\n\n# {title}\n\n{body}",
        "The diff is small, and it touches one function.\n\n# {title}\n\n{body}",
        "<think>Title: no</think>\n{title}\n\n{body}",
        '```json\n{{"title": "{title}", "body": "{body_on_one_line}"}}\n```',
    ],
)
def test_the_forms_in_which_models_answer(form):
    answer = form.format(title=TITLE, body=BODY, body_on_one_line=BODY.replace("\n", r"\n"))
    assert read_proposal(answer) == Proposal(TITLE, BODY)


@pytest.mark.parametrize(
    "description",
    ["## Description\n\nText", "Title: is a field\n\nText", "```\na\n```\nText\n```\nb\n```"],
)
def test_a_description_keeps_what_only_looks_like_our_form(description):
    assert read_proposal(f"TITLE: Fix\nDESCRIPTION:\n{description}").description == description


@pytest.mark.parametrize(
    "answer",
    [
        "",
        "done",
        "I can't see any changes.\n\nPlease send the diff.",
        "Sorry, that is not possible.\n\nTry again.",
        "## Summary\n\nIt retries.",
        "TITLE:\nDESCRIPTION:\nIt retries.",
        '{"title": 3}',
    ],
)
def test_an_answer_without_a_title_is_not_used(answer):
    assert read_proposal(answer) is None


@pytest.mark.parametrize(
    ("written", "published"),
    [
        ("Thanks, @alice and @org/team.", "Thanks, `@alice` and `@org/team`."),
        ("- **@bob**\n  > (@eve)", "- **`@bob`**\n  > (`@eve`)"),
        ("A ` alone, @bob", "A \\` alone, `@bob`"),
        ("A `\n\n@bob `", "A `\n\n`@bob` \\`"),
        ("<details>\n@bob\n</details>", "<details>\n<code>@bob</code>\n</details>"),
        ("`@retry` ``a ` @b`` a@example.com https://example.com/@bob", None),
        ("```py\n@retry\n```\n\n    @retry", None),
    ],
)
def test_nobody_is_mentioned(written, published):
    assert as_description(written) == (published or written)


def test_a_title_is_one_short_line_that_mentions_nobody():
    assert as_title("Ask\n@bob\u202e about `@x`") == "Ask `@bob`? about `@x`"
    assert len(as_title("long " * 100)) == MAX_TITLE_CHARS
    assert len(as_description("long " * 10_000)) == MAX_DESCRIPTION_CHARS + 1


@settings(max_examples=50)
@given(st.lists(st.sampled_from(["Title:", "```", "\n", "# ", "**", "a", "@b", "Body:", "\ud800"])))
def test_any_answer_gives_valid_text_or_nothing(pieces):
    if proposal := read_proposal("".join(pieces)):
        assert as_title(proposal.title).encode()
        as_description(proposal.description).encode()
