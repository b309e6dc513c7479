"""What an ACP agent is sent as a prompt."""

from hypothesis import given
from hypothesis import strategies as st

from backends.cli.acp.content import as_plain_message


@given(st.text(" \n\t\ufeff", max_size=3), st.sampled_from("/$!"), st.text())
def test_a_prompt_never_starts_as_a_command_does(spaces, sign, rest):
    sent = as_plain_message(spaces + sign + rest)
    assert sent[0].isalpha()
    assert sent.endswith(sign + rest)
