from tests.backends.rigs import Rig


def configure(home, model_url):
    return {"OPENAI_API_KEY": "dummy", "OPENAI_BASE_URL": f"{model_url}/v1", "OPENAI_MODEL": "fake"}


RIG = Rig(configure=configure, dialect="chat", modes=("live",))
