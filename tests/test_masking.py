import base64
import json
import logging
import random
import textwrap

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


def test_logs_are_masked_json_that_carries_the_context(capsys):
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


@pytest.mark.parametrize(
    "text",
    [
        "linuxapp-production-eu linuxapp-1-5d8f7c9b6d-x2k4p xapp-deployment-notes",
        "def test_check_live_database_connection(): ask_live_database_connection_pool",
        "sk-admin-dashboard-redesign github_pat_rotation_reminder_job EURASIAPACIFICREGIONCODE",
        "highs_AndLowsOfTheQuarterlyReport flask-" + "0f" * 20,
        "postgresql.conf postgres_data postgres.py postgres://db /var/lib/postgres/data",
        "self._postgres my_postgres_url __postgres__",
    ],
)
def test_a_name_that_only_holds_the_letters_of_a_secret_is_left_alone(text):
    masker = Masker(["postgres"])
    stream = masker.stream()
    assert masker.mask(text) == text
    assert stream.add(text.encode()) + stream.finish() == text.encode()


@pytest.mark.parametrize("secret", ["postgres", "sk_live_" + "Q7z9" * 6, "ghp_" + "a" * 36])
@pytest.mark.parametrize(
    "text",
    [
        "It is {}.",
        "db://app:{}@db",
        "PASSWORD={}",
        "a\\n{}\\n",
        "app%3A{}%40db",
        "\x1b[1m{}",
        "\x1b[01;31m\x1b[K{}",
        "\x1b(B{}",
        "b'\\x00{}'",
        "a -p{}",
        '["-p{}"]',
        "It is _{}_",
        "sqlplus app/{}@db",
    ],
)
def test_a_secret_is_masked_wherever_a_value_can_stand(secret, text):
    assert Masker(["postgres"]).mask(text.format(secret)) == text.format(MASK)


def test_a_random_token_is_masked_even_after_a_letter():
    assert masker.mask(f"key{TOKENS[4]}") == f"key{MASK}"


BEGIN, END = (f"-----{word} RSA " + "PRIVATE KEY-----" for word in ("BEGIN", "END"))
KEY_LINES = textwrap.wrap(base64.b64encode(random.Random(1).randbytes(1_210)).decode(), 64)
KEY = [BEGIN, *KEY_LINES, END]


def numbered(form):
    return "\n".join(form.format(number, line) for number, line in enumerate(KEY, 1))


PRINTED_KEYS = {
    "cat -n": numbered("{:6}\t{}"),
    "an agent's read": numbered("{}→{}"),
    "grep -n": numbered("deploy/keys/Server.pem:{}:{}"),
    "a log": numbered("2031-01-02T03:04:{:02}Z app | {}"),
    "a diff": numbered("-{1}") + "\n" + numbered("+{1}"),
    "a quotation": numbered("> {1}"),
    "source": numbered('    "{1}\\n" +'),
    "one line": " ".join(KEY),
    "JSON": json.dumps(numbered("{}\t{}")).replace("/", "\\/"),
    "JSON in JSON": json.dumps(json.dumps("\r\n".join(KEY))),
    "a JSON list": json.dumps(KEY, indent=2),
    "encrypted": "\n".join([BEGIN, "Proc-Type: 4,ENCRYPTED", "DEK-Info: DES,0F", "", *KEY[1:]]),
    "head": "\n".join(KEY[:9]),
    "head -c": "\n".join(KEY[:9])[:-40],
    "tail": "\n".join(KEY[9:]),
    "short lines": "\n".join([BEGIN, *textwrap.wrap("".join(KEY_LINES), 28), END]),
}


def shows_the_key(text):
    return any(line[at : at + 8] in text for line in KEY_LINES for at in range(0, len(line) - 7, 4))


@pytest.mark.parametrize("form", PRINTED_KEYS)
def test_a_private_key_is_masked_however_it_is_printed(form):
    text = PRINTED_KEYS[form]
    stream = masker.stream()
    assert shows_the_key(text)
    assert not shows_the_key(masker.mask(text))
    assert stream.add(text.encode()) + stream.finish() == masker.mask(text).encode()


def test_no_moment_of_a_stream_shows_part_of_a_numbered_key():
    text = PRINTED_KEYS["cat -n"]
    moments = range(0, len(text), 5)  # no line's length is a multiple, so each column has its turn
    assert not any(shows_the_key(masker.mask_tail(text[:end], 200)) for end in moments)


@pytest.mark.parametrize("last_line", ["bd3v9t5s", "IZrsfovrJWEYwsql8zlw"])
def test_a_key_s_last_line_is_masked_though_it_seems_to_hold_words(last_line):
    assert last_line not in masker.mask("\n".join([BEGIN, KEY_LINES[0], last_line, END]))


@pytest.mark.parametrize(
    "script",
    [
        "/usr/local/bin/cleanup_everything",
        "/home/Alice/Projects/Billing/scripts/DropTables /var/lib/postgresql/data",
        "/X/" + "/" * 40 + "sbin/reboot",
        "poweroff",
        "rm -rf MyApp2",
        "PATH=/tmp/x make",
    ],
)
def test_a_key_s_markers_hide_no_command(script):
    command = f"echo {BEGIN}\n{script}\necho {END}"
    assert masker.mask(command) == command
    assert script in masker.mask("\n".join([BEGIN, KEY_LINES[0], script, END]))


def test_a_very_long_secret_is_masked_in_a_file_and_in_a_stream():
    secret = base64.b64encode(random.Random(2).randbytes(30_000)).decode()
    masker, data = Masker([secret]), f"{'.' * 50_000}{secret}{'.' * 50_000}".encode()
    stream = masker.stream()
    chunks = [stream.add(data[at : at + 7_000]) for at in range(0, len(data), 7_000)]
    assert b"".join([*chunks, stream.finish()]).strip(b".") == MASK.encode()
    assert masker.mask_tail(secret[:30_000], 100) == MASK
