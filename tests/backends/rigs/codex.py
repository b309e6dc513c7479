from tests.backends.rigs import Rig

CONFIG = """\
model = "gpt-5.5"
model_provider = "standin"
[model_providers.standin]
name = "standin"
base_url = "{url}/v1"
env_key = "CODEX_STANDIN_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
[analytics]
enabled = false
[features]
plugins = false
"""


def configure(home, model_url):
    (home / ".codex").mkdir(exist_ok=True)
    (home / ".codex/config.toml").write_text(CONFIG.format(url=model_url))
    return {"CODEX_STANDIN_KEY": "dummy"}


RIG = Rig(configure=configure, dialect="responses", program="codex")
