"""The sample agent, for any server and API. It prints what the SDK told it of each turn.

python any_api_agent.py BASE_URL {chat,responses,messages} LOG
"""

import asyncio
import json
import sys
from typing import Any

import structlog
from agent import CHATS, run_tests
from apis import APIS, Reply
from model_server import USES_TOOL

import sselog

MAX_TOKENS = 40
CUT_SHORT, FEW_TOKENS = "Now explain it at length", 4

log = structlog.get_logger()


async def answer(api: Any, history: list[Any], prompt: str) -> dict[str, Any]:
    log.info("turn.user_message", message=prompt)
    history.append({"role": "user", "content": prompt})
    replies: list[Reply] = []
    calls = []
    limit = FEW_TOKENS if prompt == CUT_SHORT else MAX_TOKENS
    while not replies or (replies[-1].calls and len(replies) == 1):
        # So small a model cannot be left to decide when to call a tool.
        must_call = prompt == USES_TOOL and not replies
        replies.append(await api.ask(history, limit, must_call=must_call))
        for call in replies[-1].calls:
            output = await run_tests(call.arguments.get("path", "."))
            log.info("turn.exec.end", call_id=call.id, stdout=output, exit_code=1)
            history.append(api.result(call, output))
            calls.append([call.name, call.arguments, output])
    return {
        "prompt": prompt,
        "text": "\n\n".join(reply.text for reply in replies if reply.text),
        "tool_calls": calls,
        "outcome": "length" if replies[-1].hit_limit else "complete",
        "stop_reason": replies[-1].stop_reason,
        "input_tokens": sum(reply.input_tokens for reply in replies),
        "output_tokens": sum(reply.output_tokens for reply in replies),
        "streams": len(replies),
    }


async def chat(rec: sselog.Recorder, api: Any, sid: str) -> list[dict[str, Any]]:
    history: list[Any] = []
    with rec.session(sid):
        return [await answer(api, history, prompt) for prompt in CHATS[sid]]


async def main(url: str, name: str, path: str) -> None:
    api = APIS[name](url)
    async with sselog.install(path, ver="sample.1") as rec, api.client:
        rec.tap(api.client)
        seen = await asyncio.gather(*(chat(rec, api, sid) for sid in CHATS))
    print(json.dumps(dict(zip(CHATS, seen, strict=True))))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
