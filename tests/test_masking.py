import json
import logging

import pytest
import structlog
from hypothesis import given
from hypothesis import strategies as st

from backends.text import clip
from gateway.logs import configure_logging
from gateway.masking import MASK, Masker
from gateway.settings import Settings

SECRET = "Q7Z9-W8X6/V5U4+T3S2"
# Put together here, so that no scanner takes this file for a leak.
TOKENS = [
    prefix + "Q7Z9W8X6" * count
    for prefix, count in [
        ("xoxb-", 4),
        ("xapp-1-", 4),
        ("sk-ant-api03-", 6),
        ("sk-proj-", 6),
        ("ghp_", 5),
        ("github_pat_", 6),
        ("AIza", 4),
        ("AKIA", 2),
        ("eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJhbGljZSJ9.", 4),
        ("MT" + "a" * 22 + ".abcdef.", 4),
    ]
]
masker = Masker([SECRET, "none"])
prose = st.text("abc \n", max_size=40)


def leaks(text):
    return any(SECRET[at : at + 4] in text for at in range(len(SECRET) - 3)) or "Z9W8" in text


@pytest.mark.parametrize("secret", [SECRET, *TOKENS])
def test_values_and_shapes_are_masked(secret):
    assert masker.mask(f"a={secret}, then\\n{secret}") == f"a={MASK}, then\\n{MASK}"


def test_ordinary_text_is_untouched():
    text = "none of task-admin-dashboard-redesign-notes, sk-learn, xoxb-… or " + "0f" * 20
    assert masker.mask(text) == text


def test_overlapping_and_encoded_values():
    assert Masker(["aaaabbbb", "bbbbcccc"]).mask("aaaabbbbcccc") == MASK
    assert Masker(['pass"word/1']).mask('pass\\"word/1 pass%22word%2F1') == f"{MASK} {MASK}"


@pytest.mark.parametrize("newline", ["\n", "\\n", "\n+"])
def test_a_private_key_is_masked_even_in_json_or_a_diff(newline):
    lines = ["-----BEGIN RSA " + "PRIVATE KEY-----", "Q7Z9W8X6" * 8, "Q7Z9W8==", "-----END RSA"]
    assert not leaks(masker.mask(newline.join(lines)))


@given(prose, st.sampled_from([SECRET, *TOKENS]), prose, st.integers(1, 80))
def test_no_moment_of_a_stream_shows_part_of_a_secret(before, secret, after, limit):
    stream = f"{before} {secret} {after}"
    for end in range(len(stream) + 1):
        shown = masker.mask_tail(stream[:end], limit)
        assert len(shown) <= limit
        assert not leaks(shown) or secret.startswith("MT")  # its first part is the bot's public id
    assert not leaks(masker.mask_tail(stream, limit))


@given(st.integers(0, len(SECRET)), prose)
def test_a_stream_whose_start_was_dropped(cut, after):
    assert not leaks(masker.mask_tail(f"{SECRET[cut:]} {after}", 100))


@given(prose, st.integers(1, 50))
def test_a_tail_without_secrets_is_the_tail(text, limit):
    assert masker.mask_tail(text, limit) == text[-limit:]


@given(st.sampled_from([SECRET, *TOKENS]), st.integers(1, 12))
def test_a_raw_log_cannot_be_joined_back_into_a_secret(secret, size):
    stream = f"key {secret} end"
    deltas = [{"delta": {"text": stream[at : at + size]}} for at in range(0, len(stream), size)]
    masked = masker.mask_log("\n".join(map(json.dumps, deltas)))
    joined = "".join(json.loads(line)["delta"]["text"] for line in masked.splitlines())
    assert joined.replace(MASK, "") == "key  end"


@pytest.fixture
def restore_logging():
    root = logging.getLogger()
    handlers, level = root.handlers[:], root.level
    root.handlers.clear()
    yield
    structlog.reset_defaults()
    logging.captureWarnings(False)
    root.handlers[:] = handlers
    root.setLevel(level)


def test_logs_are_masked_json_that_carries_the_context(capsys, restore_logging):
    configure_logging(Settings(discord_bot_token=SECRET))
    with structlog.contextvars.bound_contextvars(turn="t1"):
        structlog.get_logger().debug("too quiet")
        structlog.get_logger().error("failed", exc_info=ValueError(SECRET))
        logging.getLogger("library").warning("sent %s", SECRET)
    ours, theirs = map(json.loads, capsys.readouterr().err.splitlines())
    assert (ours["turn"], ours["level"], ours["exception"]) == (
        "t1",
        "error",
        f"ValueError: {MASK}",
    )
    assert (theirs["turn"], theirs["logger"], theirs["event"]) == ("t1", "library", f"sent {MASK}")


@pytest.mark.parametrize("keep", [12, 20])
def test_a_secret_that_shortening_cut_through_is_masked(keep):
    masked = Masker([SECRET]).mask(clip(f"a {SECRET} {'x' * 99} {SECRET} b", 2 * keep))
    assert masked.startswith(f"a {MASK}\n") and masked.endswith(f"\n{MASK} b")


def test_a_cut_secret_is_masked_even_if_the_blank_start_of_the_text_was_stripped():
    shortened = clip(f"{' ' * 99}{SECRET} b", 24).strip()
    assert Masker([SECRET]).mask(shortened).endswith(f"\n{MASK} b")
