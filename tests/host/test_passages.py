"""What an agent says between its tool calls is kept, masked and in bounded size."""

from backends.types import ToolState, Usage
from gateway.host.passages import PASSAGE_CHARS, RUN_CHARS
from gateway.host.progress import LATEST_PASSAGES, RunProgress
from gateway.masking import Masker
from gateway.model.runner import Charge, Outcome, Passage, ToolRecord
from gateway.runners.temporal import wire

SECRET = "hunter2hunter2hunter2"


def call(progress, tool_call_id, **fields):
    progress.record(ToolRecord(ToolState(id=tool_call_id, name="Read", **fields)))


async def outcome_of(progress):
    progress.finish(Outcome(text="Done."))
    return await anext(progress.watch())


async def test_a_passage_ends_at_the_agents_next_tool_call_and_crosses_the_wire():
    progress = RunProgress("", Masker([SECRET]))
    progress.stream("A broken stre")
    progress.retrying()
    progress.stream(f"<think>Hm.</think>The key is {SECRET[:9]}")
    call(progress, "inner", by_subagent="Look around")
    progress.stream(f"{SECRET[9:]}.")
    call(progress, "one")
    progress.stream("Next")
    call(progress, "one")  # a later state of the same tool call
    progress.stream(" step.")
    call(progress, "two")
    progress.stream("The answer.")
    progress.charge(Charge("claude", Usage()))
    call(progress, "push")

    packed = wire.encode(wire.RunReport(outcome=await outcome_of(progress)))
    report, _ = wire.decode(wire.RunReport, packed[wire.LENGTH_BYTES :])
    assert report.outcome.passages == (
        Passage("one", Masker([SECRET]).mask(f"The key is {SECRET}.")),
        Passage("two", "Next step."),
    )


async def test_a_talkative_agent_is_cut_off():
    progress = RunProgress("", Masker([]))
    for number in range(200):
        progress.stream("word " * 1000)
        call(progress, str(number))
    assert len((await anext(progress.watch())).passages) == LATEST_PASSAGES
    texts = [passage.text for passage in (await outcome_of(progress)).passages]
    assert max(map(len, texts)) < PASSAGE_CHARS + 100 and sum(map(len, texts)) < RUN_CHARS + 100
    assert texts[-1] == "(What the agent said from here on was not kept.)"
