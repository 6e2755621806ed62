import asyncio
import sys

from conversation import tell
from mcp import Client


async def main(url: str, mode: str) -> None:
    async def on_progress(progress: float, total: float | None, message: str | None) -> None:
        tell(text=message)

    async with Client(url, mode=mode) as client:
        await client.list_tools()
        result = await client.call_tool("test", {"path": "tests/"}, progress_callback=on_progress)
        tell(text=result.content[0].text)


asyncio.run(main(*sys.argv[1:]))
