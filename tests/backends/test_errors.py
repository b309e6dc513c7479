import pytest

from backends.errors import classify, error_result
from backends.types import ErrorKind

CRASHES = [
    "TypeError: x is not a function\n    at cli.js:401:17",
    "Error: boom (index.js:429:3)",
    "Error: EDQUOT: disk quota exceeded, write",
    "Error: boom\n    at authenticate (file:///opt/login.js:12:5)\n    at rateLimit (a.js:1:1)",
    "/opt/cli.js:503\nconst a=apiKey||overloaded\n        ^\n\nReferenceError: b is not defined",
    "429 | const limit = rateLimit()\n430 | boom()\nerror: boom",
    'Traceback (most recent call last):\n  File "/opt/login.py", line 403, in main\nKeyError: 1',
    "thread 'main' panicked at core/src/auth.rs:401:9",
    "SyntaxError: Unexpected token } in JSON at position 429",
    "ENOENT: no such file, open '/srv/app/login/api_key.txt'",
    "wrote 500 bytes of session 0199-401-aaaa in 1.429 s",
]


@pytest.mark.parametrize("said", CRASHES)
def test_a_crash_is_no_outage_whatever_its_numbers_and_names(said):
    assert classify(said) is ErrorKind.FAILED
    assert not error_result(said).rejected


@pytest.mark.parametrize(
    ("said", "kind"),
    [
        ("API Error: 401 {}", ErrorKind.AUTH),
        ("Not logged in · Please run /login", ErrorKind.AUTH),
        ('{"code":429,"status":"x"}\n    at cli.js:401:17', ErrorKind.RATE_LIMIT),
        ("failed with status:429", ErrorKind.RATE_LIMIT),
        ("Error code:401", ErrorKind.AUTH),
        ("At capacity: overloaded", ErrorKind.UNAVAILABLE),
        ("You exceeded your current quota.", ErrorKind.RATE_LIMIT),
        ("Attempt 1 failed with status 429. Retrying", ErrorKind.RATE_LIMIT),
        ("unexpected status 503, url: http://127.0.0.1:401/v1", ErrorKind.UNAVAILABLE),
        ("connect ECONNREFUSED 127.0.0.1:429", ErrorKind.UNAVAILABLE),
    ],
)
def test_an_outage_is_told_from_its_words(said, kind):
    assert classify(said) is kind


@pytest.mark.parametrize(
    ("said", "status", "rejected"),
    [
        ("Could not process image", 400, True),
        ("API Error: 413 {}", None, True),
        ("Prompt is too long", None, True),
        ("Error: boom at cli.js:400:1", None, False),
        ("Your credit balance is too low", 400, False),
        ("No such model", 404, False),
    ],
)
def test_a_rejection_is_about_what_the_request_held(said, status, rejected):
    assert error_result(said, status=status).rejected is rejected


def test_a_rejection_is_given_in_the_servers_words_and_not_its_json():
    body = '{"error": {"code": 400, "message": "Unable to process the image."}}'
    failed = error_result(body)
    assert (failed.response_text, failed.rejected) == ("Unable to process the image.", True)
