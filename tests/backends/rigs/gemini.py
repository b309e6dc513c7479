import json

from tests.backends.rigs import Rig

SETTINGS = {
    "privacy": {"usageStatisticsEnabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
}


def configure(home, model_url):
    (home / ".gemini").mkdir(exist_ok=True)
    (home / ".gemini/settings.json").write_text(json.dumps(SETTINGS))
    return {
        "GEMINI_API_KEY": "dummy",
        "GOOGLE_GEMINI_BASE_URL": model_url,
        "GEMINI_MODEL": "gemini-2.5-flash",
    }


RIG = Rig(configure=configure, dialect="gemini", program="gemini")
