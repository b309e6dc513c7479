from tests.backends.rigs import Rig


def configure(home, model_url):
    return {
        "ANTHROPIC_BASE_URL": model_url,
        "ANTHROPIC_API_KEY": "dummy",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_MAX_RETRIES": "0",
        "IS_SANDBOX": "1",  # lets root skip permissions
    }


RIG = Rig(configure=configure, dialect="anthropic", program="claude")
