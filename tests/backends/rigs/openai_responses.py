from tests.backends.rigs import Rig, openai


def configure(home, model_url):
    return openai.configure(home, model_url) | {"OPENAI_API": "responses"}


RIG = Rig(configure=configure, dialect="responses", backend="openai", modes=("live",))
