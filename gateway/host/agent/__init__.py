"""Getting an answer from a backend.

An `Assignment` goes down through four steps, each with one concern:

1. `driver.AgentDriver` chooses the backend and the session, and tries again where that helps.
2. `supervisor.CallSupervisor` joins one call to the run: its progress, its gate and its log.
3. `call.make_call` has `prompt_text.compose` write the prompt, and meters the cost.
4. `runtime.AgentRuntime` runs the adapter, within its access and its time limit.

The public API enters at step 3 or 4.
"""
