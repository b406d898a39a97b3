"""What happens around the pages: the owner's cookie, privacy headers, and the server's chores."""

import asyncio
import re
import secrets
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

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
    """Gives each browser a secret that scripts cannot read, and keeps links out of referrers."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or "text/html" not in HTTPConnection(scope).headers.get(
            "accept", ""
        ):
            return await self.app(scope, receive, send)
        request = HTTPConnection(scope)
        visitor = visitor_id(request.cookies.get(COOKIE)) or new_visitor()
        https = "https" in (request.url.scheme, request.headers.get("x-forwarded-proto"))
        cookie = f"{COOKIE}={visitor}; Max-Age={COOKIE_SECONDS}; Path=/; HttpOnly; SameSite=Lax"

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.append("Set-Cookie", cookie + "; Secure" * https)
                headers["Cache-Control"] = "private, no-store"
                headers["Referrer-Policy"] = "no-referrer"
            await send(message)

        return await self.app(scope, receive, with_headers)


@asynccontextmanager
async def lifespan(_: object) -> AsyncIterator[None]:
    """Start on the demo before anyone asks, and clear out expired uploads every hour."""

    async def chores() -> None:
        await asyncio.to_thread(lambda: service().ask(service().open({}, "server"), Task()))
        while True:
            await asyncio.to_thread(service().uploads.tidy)
            await asyncio.sleep(TIDY_SECONDS)

    sys.setswitchinterval(0.001)  # a page then waits less for a job to hand over the GIL
    running = asyncio.create_task(chores())
    yield
    running.cancel()
    service().queue.cancel_all()
