"""What happens around the pages: the owner's cookie, privacy headers, and the server's chores."""

import asyncio
import gc
import re
import secrets
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import cache

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fairrec.base import InputError
from fairrec.hosting.jobs import Job
from fairrec.hosting.service import Service, Task
from fairrec.store.config import Config

COOKIE = "fairrec_owner"
COOKIE_SECONDS = 400 * 24 * 3600  # the most that browsers allow; each visit renews it
TIDY_SECONDS = 3600


@cache
def service() -> Service:
    """This process's one service."""
    return Service(Config.from_environment())


def visitor_id(cookie: object) -> str | None:
    """The cookie's value, if it is one that we could have made."""
    return cookie if isinstance(cookie, str) and re.fullmatch("[0-9a-f]{64}", cookie) else None


def new_visitor() -> str:
    return secrets.token_hex(32)


class OwnerCookie:
    """Gives each browser a secret that scripts cannot read, and keeps links out of referrers
    and downloads out of caches."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        request = HTTPConnection(scope)
        is_page = "text/html" in request.headers.get("accept", "")
        visitor = visitor_id(request.cookies.get(COOKIE)) or new_visitor()
        https = "https" in (request.url.scheme, request.headers.get("x-forwarded-proto"))
        cookie = f"{COOKIE}={visitor}; Max-Age={COOKIE_SECONDS}; Path=/; HttpOnly; SameSite=Lax"

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                if is_page:
                    headers.append("Set-Cookie", cookie + "; Secure" * https)
                if is_page or "Cache-Control" not in headers:  # only static files have their own
                    headers["Cache-Control"] = "private, no-store"
                headers["Referrer-Policy"] = "no-referrer"
            await send(message)

        return await self.app(scope, receive, with_headers)


@asynccontextmanager
async def lifespan(_: object) -> AsyncIterator[None]:
    """Start on the demo before anyone asks, and clear out expired uploads every hour."""

    async def prepare_demo() -> None:
        demo = await asyncio.to_thread(lambda: service().open({}, "server"))
        with suppress(InputError):  # its page will say why
            while isinstance(await asyncio.to_thread(service().ask, demo, Task()), Job):
                await asyncio.sleep(1)

    async def tidy() -> None:
        while True:
            await asyncio.to_thread(service().uploads.tidy)
            await asyncio.sleep(TIDY_SECONDS)

    sys.setswitchinterval(0.001)  # a page then waits less for a job to hand over the GIL
    gc.freeze()  # every page would wait while a full collection walks the imported libraries
    chores = [asyncio.create_task(prepare_demo()), asyncio.create_task(tidy())]
    yield
    for chore in chores:
        chore.cancel()
    service().queue.cancel_all()
