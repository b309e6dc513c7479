"""What the hub counts. `gateway/health.py` serves it."""

from prometheus_client import CollectorRegistry, Counter, disable_created_metrics, values

disable_created_metrics()  # type: ignore[no-untyped-call]
# Keep the counts in memory, even if PROMETHEUS_MULTIPROC_DIR is set for some other program.
values.ValueClass = values.MutexValue


class Counters:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self.turns = self._counter("turns", "Turns ended", "result")
        self.messages = self._counter("messages", "Messages accepted")
        self.posts = self._counter("posts", "Messages delivered to chat")
        self.deliveries_refused = self._counter(
            "deliveries_refused", "Deliveries that a platform refused for good"
        )
        self.connects = self._counter("connects", "Chat connections opened")
        self.interruptions = self._counter(
            "interruptions", "Runs lost to a restart or a dead worker"
        )
        self.turn_milliseconds = self._counter(
            "turn_milliseconds", "Time from the start of runs to their end"
        )

    def _counter(self, name: str, description: str, *labels: str) -> Counter:
        return Counter(f"threadhand_{name}", description, labels, registry=self.registry)
