"""Damages a JSON payload at random: missing keys, nulls, wrong types and unknown parts."""

import json
from dataclasses import dataclass

_MOST_CHANGES = 3
_DEEPEST_CHANGE = 12
_NESTING = 300

# None of these is an address, so no damaged payload can send a request beyond its stand-in.
_ODD_VALUES = (
    *(None, None, None, True, False),
    *(0, -1, 500, 1.5, 10**9, 2**63, 2**64, 10**30, 1e308),
    *("", " ", "odd", "-1", "0", "\0", "\ud83d", "half \udc00 a pair", "٣", "9" * 40, "x" * 5000),
    *("99999999999.000001", "9" * 20 + ".1", str(2**63), "9999-12-31T23:59:59", "0001-01-01"),
    *([], [None], [500], ["odd"], [[]], [{}]),
    *({}, {"id": None}, {"type": "odd"}, {"type": 99}, {"text": {"text": 500}}),
)


@dataclass(frozen=True)
class Mutant:
    payload: object
    changes: list  # (path, what was done there)

    def changed_only(self, keys):
        """Whether every change is at or below one of these keys of the payload."""
        return all(path and path[0] in keys for path, _ in self.changes)


def mutate(payload, random):
    """A damaged copy. The same state of `random` gives the same damage."""
    holder = [_copy(payload)]
    changes = []
    for _ in range(random.randint(1, _MOST_CHANGES)):
        parent, key, path = random.choice(list(_spots(holder, 0, ())))
        changes.append((path, _change(parent, key, random, may_remove=bool(path))))
    return Mutant(holder[0], changes)


def _copy(value):
    return json.loads(json.dumps(value))


def _spots(parent, key, path):
    """Each value at or below `parent[key]`, as its container, its key there, and its path."""
    yield parent, key, path
    value = parent[key]
    if len(path) < _DEEPEST_CHANGE and isinstance(value, dict | list):
        for inner in value if isinstance(value, dict) else range(len(value)):
            yield from _spots(value, inner, (*path, inner))


def _change(parent, key, random, *, may_remove):
    value, odd = parent[key], _copy(random.choice(_ODD_VALUES))
    match random.choice(("remove", "remove", "add", "wrap", "nest", *["replace"] * 5)):
        case "remove" if may_remove:
            del parent[key]
            return "removed"
        case "add" if isinstance(value, list):
            value.insert(random.randint(0, len(value)), odd)
            return f"added {odd!a:.40}"
        case "wrap":
            parent[key] = [value]
            return "wrapped in a list"
        case "nest" if isinstance(value, dict) and len(json.dumps(value)) < 5000:
            parent[key] = _nested(value, random)
            return "nested deeply"
    parent[key] = odd
    return f"set to {odd!a:.40}"


def _nested(value, random):
    """Inside Slack's blocks or Discord's containers."""
    kind, children = random.choice((("rich_text", "elements"), (17, "components")))
    for _ in range(_NESTING):
        value = {"type": kind, children: [value]}
    return value
