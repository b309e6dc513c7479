import os
import subprocess
import sys


def test_another_programs_metrics_folder_is_left_alone(tmp_path):
    """The variable may be set in the shell from which someone runs `threadhand ask`."""
    script = "from gateway.hub.metrics import Counters; Counters().messages.inc()"
    environment = os.environ | {"PROMETHEUS_MULTIPROC_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
    assert list(tmp_path.iterdir()) == []
