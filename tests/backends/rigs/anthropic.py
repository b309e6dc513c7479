from tests.backends.rigs import Rig


def configure(home, model_url):
    return {
        "ANTHROPIC_API_KEY": "dummy",
        "ANTHROPIC_BASE_URL": model_url,
        "ANTHROPIC_MODEL": "fake",
    }


RIG = Rig(configure=configure, dialect="anthropic", modes=("live",))
