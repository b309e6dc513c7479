from backends.agents.claude.live.events import EventTranslator


def test_a_workflows_agent_goes_by_the_workflows_task_until_it_is_reported():
    translator = EventTranslator()
    request = {"request": {"agent_id": "a1"}}
    workflow = {"task_id": "w1", "task_type": "local_workflow", "description": "Look"}
    translator.translate({"subtype": "task_started", **workflow})
    assert translator.task_of_requester(request) == "Look"

    steps = [{"agentId": "a1", "label": "Go"}]
    report = {"task_id": "w1", "workflow_progress": steps, "usage": {"total_tokens": 1}}
    translator.translate({"subtype": "task_progress", **report})
    assert translator.task_of_requester(request) == "Go"
