"""The process of the coordinator's SuperLink: Flower's own, with one middleware added through its hook for them.

Flower answers a request for messages at once, even if it has none, so both sides would have to ask many times a second.
The middleware holds an empty answer back until a message is pushed (long polling).
"""

import asyncio
import gc
from collections import defaultdict

from flwr.superlink import extensions
from flwr.superlink.cli import flower_superlink
from starlette.middleware import Middleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# For each route that pulls: the route that fills it, and the most seconds to hold it. A site's stay under the idle
# limit of any proxy. The study's are short, since it also watches who is online.
HELD = {
    "/v1/fleet/pull-messages": ("/v1/runtime/push-messages", 15),
    "/v1/runtime/pull-messages": ("/v1/fleet/push-messages", 1),
}


class LongPolling:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._next_push = defaultdict[str, asyncio.Event](asyncio.Event)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "")
        if path in HELD:
            for part in await self._held(scope, receive, *HELD[path]):
                await send(part)
            return
        await self._app(scope, receive, send)
        if pushed := self._next_push.pop(path, None):
            pushed.set()

    async def _held(self, scope: Scope, receive: Receive, filled_by: str, seconds: float) -> list[Message]:
        request = [await receive()]
        while request[-1].get("more_body"):
            request.append(await receive())
        deadline = (clock := asyncio.get_running_loop().time)() + seconds
        hung_up = asyncio.ensure_future(receive())
        try:
            while True:
                pushed = self._next_push[filled_by]  # Before asking, so that no push is missed.
                answer = await self._ask(scope, request)
                if answer[0]["status"] != 200 or any(part.get("body") for part in answer):
                    return answer
                woken = asyncio.ensure_future(pushed.wait())
                done, _ = await asyncio.wait(
                    [woken, hung_up], timeout=deadline - clock(), return_when=asyncio.FIRST_COMPLETED
                )
                woken.cancel()
                if done != {woken}:  # Flower hands a message out once, so never to a site that has gone.
                    return answer
        finally:
            hung_up.cancel()

    async def _ask(self, scope: Scope, request: list[Message]) -> list[Message]:
        parts, answer = asyncio.Queue[Message](), asyncio.Queue[Message]()
        for part in request:
            parts.put_nowait(part)
        await self._app({**scope, "state": dict(scope.get("state", {}))}, parts.get, answer.put)
        return [answer.get_nowait() for _ in range(answer.qsize())]


def main() -> None:
    theirs = extensions.get_middleware
    extensions.get_middleware = lambda: (Middleware(LongPolling), *theirs())
    gc.freeze()  # Or the collector walks through all of Flower's imports, again and again.
    flower_superlink()
