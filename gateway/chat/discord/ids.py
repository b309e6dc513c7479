"""Discord's ids as times, and our keys as marks that nobody sees."""

import hashlib
import re

NAME = "discord"
EPOCH_MS = 1_420_070_400_000
LOW_BITS = 22

# History does not return a nonce, so a post also ends in a hash of its key, in zero-width digits.
DIGITS = "\u2060\u2061\u2062\u2063"
MARK_LENGTH = 16
MARK = re.compile(f"[ \n]?([{DIGITS}]{{{MARK_LENGTH}}})$")


def moment(snowflake: int) -> int:
    """Microseconds since the epoch. The low bits order the ids of one millisecond."""
    milliseconds, rest = divmod(snowflake, 1 << LOW_BITS)
    return (milliseconds + EPOCH_MS) * 1000 + (rest * 1000 >> LOW_BITS)


def last_id(at: int) -> int:
    """The greatest id that is not later than `at`."""
    scaled = (at + 1 - EPOCH_MS * 1000) << LOW_BITS
    return max(0, (scaled - 1) // 1000)


def mark(key: str) -> str:
    number = int.from_bytes(hashlib.sha256(key.encode()).digest()[:4])
    return "".join(DIGITS[number >> 2 * place & 3] for place in range(MARK_LENGTH))


def unmarked(content: str) -> str:
    return MARK.sub("", content)
