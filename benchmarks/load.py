"""Twenty visitors browse MovieLens 1M audits on loopback, while others train or ask too much.

Visitors speak Streamlit's own protocol, since twenty browsers would measure the browsers.
Each phase ends after `SECONDS`, and no visitor asks for more than `MAX_PAGES` pages.
"""

import asyncio
import random
import tempfile
import time
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import psutil
from streamlit.proto.Alert_pb2 import Alert
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from websockets.asyncio.client import ClientConnection, connect

from benchmarks.common import ROOT, marked, table
from fairrec.audit.spec import Spec, parse
from fairrec.data.demo import demo_frames
from fairrec.hosting import demo, web
from fairrec.hosting.service import Service
from fairrec.hosting.visit import Visit
from fairrec.reading.tables import read_table
from fairrec.store.config import Config
from tests.browser.driver import Server

VISITORS, SECONDS, HEAVY_SECONDS, MAX_PAGES = 20, 20, 10, 200
PATIENCE_SECONDS = 120
MOST_SLOWDOWN = 3
"""The goal for the 95th percentile, against browsing alone."""
AUDITS, ROW_EVERY = 100, 20
OVERVIEW = ""
"""The default page has no name in an address."""
PAGES = tuple(
    sorted(page.stem.replace("overview", OVERVIEW) for page in (ROOT / "pages").glob("*.py"))
)


class PageError(AssertionError):
    """A page shows an error."""


def _megabytes(server: Server) -> int:
    return psutil.Process(server.process.pid).memory_info().rss >> 20


def _connect(server: Server, visitor: str) -> connect:
    url = f"ws://127.0.0.1:{server.port}/_stcore/stream"
    cookie = {"Cookie": f"{web.COOKIE}={visitor}"}
    return connect(
        url, subprotocols=["streamlit"], additional_headers=cookie, max_size=None, proxy=None
    )


async def _page(socket: ClientConnection, visit: Visit, page: str) -> str | None:
    """All that the page holds, or None while it shows progress. An error on it fails the run."""
    request = BackMsg()
    request.rerun_script.page_name = page
    request.rerun_script.query_string = urlencode(visit.address)
    await socket.send(request.SerializeToString())
    content, waiting = b"", False
    while True:
        message = ForwardMsg.FromString(raw := await asyncio.wait_for(socket.recv(), 60))
        content += raw
        element = message.delta.new_element
        kind = element.WhichOneof("type")
        if kind == "exception" or (kind == "alert" and element.alert.format == Alert.ERROR):
            raise PageError(element)
        waiting |= kind == "progress"
        ended = message.HasField("script_finished")
        if ended and message.script_finished == ForwardMsg.FINISHED_SUCCESSFULLY:
            return None if waiting else content.decode(errors="ignore")


async def _finish(
    server: Server, visit: Visit, pages: tuple[str, ...] = (OVERVIEW,), until: float | None = None
) -> None:
    """Wait on each page until its work is done, or the time has come."""
    until = until or time.monotonic() + PATIENCE_SECONDS
    async with _connect(server, visit.visitor) as socket:
        for page in pages:
            while await _page(socket, visit, page) is None and time.monotonic() < until:
                await asyncio.sleep(0.4)


async def _browse(server: Server, visit: Visit, seed: int, until: float) -> list[float]:
    """Each page's seconds. The first two visitors own the two audits."""
    rng, times, is_owner = random.Random(seed), [], seed < 2
    column = visit.spec.attribute[0].column
    async with _connect(server, visit.visitor if is_owner else web.new_visitor()) as socket:
        while time.monotonic() < until and len(times) < MAX_PAGES:
            await asyncio.sleep(rng.uniform(0.5, 1.5))
            start, page = time.perf_counter(), rng.choice(PAGES)
            content = await _page(socket, visit, page)
            times.append(time.perf_counter() - start)
            assert content is not None, "a computed page showed progress"
            assert page != OVERVIEW or f"grouped by {column}" in content, "another audit's data"
            assert column == "year" or "1991 or later" not in content, "another audit's data"
            assert is_owner or "One user" not in content, "a guest saw a user's list"
    return times


async def _train(server: Server, service: Service, visit: Visit, until: float) -> int:
    """Train one audit after another, each with a new seed. Returns how many were started."""
    for seed in range(1, MAX_PAGES):
        reseeded = service.change(visit, visit.spec.replace(evaluation={"seed": seed}))
        await _finish(server, reseeded, until=until)
        if time.monotonic() > until:
            break
    return seed


async def _strain(server: Server, service: Service, until: float) -> None:
    """One visitor's worst: demo links that would take hours, and then the heaviest that pass.

    She keeps two of those open at a time, and leaves each for a new one after `HEAVY_SECONDS`.
    """
    start = service.open({}, web.new_visitor())

    def heavy(sweeps: int, seed: int) -> Visit:
        system = {"model": "logistic_pmf", "factors": 64, "sweeps": sweeps}
        spec = start.spec.replace(systems={"heavy": system}, evaluation={"seed": seed})
        return service.change(start, spec)

    for seed in range(2):
        try:
            await _finish(server, heavy(2000, seed))
        except PageError as error:
            assert "may ask for" in str(error)
        else:
            raise AssertionError("hours of work were not refused")
    for seed in range(2, MAX_PAGES, 2):
        if (now := time.monotonic()) < until:
            leave = min(now + HEAVY_SECONDS, until)
            await asyncio.gather(
                *(_finish(server, heavy(200, seed + n), until=leave) for n in (0, 1))
            )


async def _phases(server: Server, folder: Path) -> list[tuple[object, ...]]:
    service, peak_mb = Service(Config(home=server.home)), 0

    async def watch() -> None:
        nonlocal peak_mb
        while True:
            peak_mb = max(peak_mb, _megabytes(server))
            await asyncio.sleep(0.02)

    def upload(attribute: dict[str, object]) -> Visit:
        files = {"ratings": "ratings.dat", "users": "users.dat", "items": "movies.dat"}
        spec = {"data": files, "attribute": attribute, "systems": Spec.from_toml(demo.SPEC).systems}
        tables = {name: read_table(folder / name, name) for name in files.values()}
        return service.create(web.new_visitor(), parse(Spec, spec), tables)

    watcher = asyncio.create_task(watch())
    await _finish(server, service.open({}, web.new_visitor()), PAGES)
    rows: list[tuple[object, ...]] = [("The demo alone, every page", "", "", "", peak_mb)]
    audits = [upload({"column": "year", "cuts": [1990]}), upload({"column": "gender"})]
    for visit in audits:
        await _finish(server, visit, PAGES)
    for training, strained in [(False, False), (True, False), (True, True)]:
        trainers = [upload({"column": column}) for column in ("year", "age") if training]
        until = time.monotonic() + SECONDS
        strain = asyncio.gather(*([_strain(server, service, until)] if strained else []))
        browsing = asyncio.gather(
            *(_browse(server, audits[n % 2], n, until) for n in range(VISITORS))
        )
        started = await asyncio.gather(
            *(_train(server, service, visit, until) for visit in trainers)
        )
        await strain
        times = 1000 * np.concatenate(await browsing)
        title = f"{VISITORS} browse" + f", two train {sum(started)} audits" * training
        title += ", one asks for heavy work" * strained
        median, slow = (round(np.percentile(times, share)) for share in (50, 95))
        if not training:
            goal = MOST_SLOWDOWN * slow
        rows.append((title, len(times), median, marked(f"{slow:,}", slow <= goal), peak_mb))
    watcher.cancel()
    return rows


async def _many_audits(server: Server) -> list[tuple[int, int]]:
    """The server's megabytes as one synthetic audit after another is uploaded and browsed."""
    service, rows = Service(Config(home=server.home)), []
    for seed in range(1, AUDITS + 1):
        tables = {name: read_table(frame, name) for name, frame in demo_frames(True, seed).items()}
        visit = service.create(web.new_visitor(), Spec.from_toml(demo.SPEC), tables)
        await _finish(server, visit, (OVERVIEW, "data", "top_k", "diversity"))
        if seed % ROW_EVERY == 0:
            rows.append((seed, _megabytes(server)))
    return rows


def run(data: Path) -> None:
    header = ("Load", "Pages", "Median (ms)", "95th percentile (ms)", "Peak memory so far (MB)")
    with tempfile.TemporaryDirectory() as scratch, Server(Path(scratch) / "home") as server:
        table("Many visitors", header, asyncio.run(_phases(server, data / "ml-1m")))
        assert "Traceback" not in server.log.read_text(), server.log.read_text()
    with tempfile.TemporaryDirectory() as scratch, Server(Path(scratch) / "home") as server:
        table("Many audits", ("Audits", "Memory (MB)"), asyncio.run(_many_audits(server)))
