"""What the run has done, and what went wrong."""

from dataclasses import dataclass, field

FAILURES = ("lost", "doubled", "out of order", "false notices", "orphans", "silent", "crashes")


@dataclass
class Tally:
    """`silent` counts the times that a daemon left a healthy platform without an answer, and
    `crashes` those that it ended by itself.
    """

    messages: int = 0
    kills: int = 0
    aimed_kills: int = 0  # beside those
    is_isolated: bool = False  # it had a small disk and a network of its own
    slowest_probe_seconds: float = 0
    happened: dict = field(default_factory=dict)  # kind -> how often
    failures: dict = field(default_factory=dict)  # one of FAILURES -> a line about each

    def note(self, kind, times=1):
        self.happened[kind] = self.happened.get(kind, 0) + times

    def fail(self, kind, detail):
        assert kind in FAILURES
        self.failures.setdefault(kind, []).append(detail)

    def __str__(self):
        lines = [f"{kind}: {detail}" for kind, all_ in self.failures.items() for detail in all_]
        counts = {"messages": self.messages, "kills": self.kills, "aimed kills": self.aimed_kills}
        counts |= sorted(self.happened.items())
        lines += [f"{count:6}  {kind}" for kind, count in counts.items()]
        lines.append(f"The slowest probe was answered in {self.slowest_probe_seconds} s.")
        if not self.is_isolated:
            lines.append("No disk was filled: that needs bubblewrap, and namespaces for it.")
        lines.append(", ".join(f"{len(self.failures.get(kind, ()))} {kind}" for kind in FAILURES))
        return "\n".join(lines)
