"""The alert rules, in the hands of Prometheus's own tool."""

import subprocess

import pytest

from tests.programs import ROOT, program

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "arguments", ["check rules deploy/alerts.yaml", "test rules tests/deploy/alert_cases.yaml"]
)
def test_promtool_passes(arguments):
    command = [program("promtool"), *arguments.split()]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
