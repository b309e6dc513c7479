from tests.backends.rigs import Rig
from tests.programs import TOOLS


def configure(home, model_url):
    return {
        "COPILOT_OFFLINE": "true",
        "COPILOT_PROVIDER_BASE_URL": f"{model_url}/v1",
        "COPILOT_PROVIDER_API_KEY": "dummy",
        "COPILOT_MODEL": "m1",
        # It unpacks itself, which takes seconds, so every test's home shares one copy.
        "XDG_CACHE_HOME": str(TOOLS / "cache"),
    }


RIG = Rig(configure=configure, dialect="chat", program="copilot")
