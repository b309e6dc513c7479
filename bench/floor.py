"""The floor: the least that a Slack bot can do to relay a mention to a model. It stores nothing."""

import asyncio
import os

import aiohttp
from slack_bolt.adapter.socket_mode.async_handler import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp
from slack_sdk.web.async_client import AsyncWebClient


async def main():
    env = os.environ
    async with aiohttp.ClientSession() as http:
        client = AsyncWebClient(env["SLACK_BOT_TOKEN"], env["SLACK_API_URL"], session=http)
        app = AsyncApp(client=client)

        @app.event("message")
        async def relay(event, say):
            body = {"model": "fake", "messages": [{"role": "user", "content": event["text"]}]}
            async with http.post(f"{env['OPENAI_BASE_URL']}/chat/completions", json=body) as reply:
                answer = (await reply.json())["choices"][0]["message"]["content"]
            await say(answer, thread_ts=event.get("thread_ts", event["ts"]))

        await AsyncSocketModeHandler(app, env["SLACK_APP_TOKEN"]).start_async()


if __name__ == "__main__":
    asyncio.run(main())
