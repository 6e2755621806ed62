"""The official MCP server on loopback, with one tool that reports its progress."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from programs.conversation import run_tests


async def test(path: str, context: Context) -> str:
    await context.report_progress(1, 2, "Half of the tests have run")
    return run_tests(path)


@contextmanager
def serve() -> Iterator[str]:
    tools = MCPServer("tests", log_level="ERROR")
    tools.add_tool(test)
    server = uvicorn.Server(uvicorn.Config(tools.streamable_http_app(), log_level="error"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        finally:
            server.should_exit = True
            thread.join()
