"""The floor for HTTP: an aiohttp server that reads a POST and answers with an empty object."""

import json
import socket

from aiohttp import web


async def answer(request):
    await request.read()
    return web.Response(body=b"{}", content_type="application/json")


if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", 0))
    print(json.dumps({"url": f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"}), flush=True)
    application = web.Application()
    application.router.add_post("/mcp", answer)
    web.run_app(application, sock=listener, access_log=None, print=None)
