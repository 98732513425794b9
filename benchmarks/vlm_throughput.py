"""The propose stage against a bare async client and against lockstep batches, on one server.

python -m benchmarks.vlm_throughput [--anchors 1280] [--reply-seconds 2]
"""

import argparse
import asyncio
import json
import multiprocessing
import random
import tempfile
import threading
import time
from pathlib import Path

import httpx
from openai import AsyncOpenAI

import ccd
from ccd.core.hashing import sha256
from tests.support.loopback import Response
from tests.support.photos import photo, write_rows
from tests.support.projects import Project
from tests.support.qwen_servers import VlmServer

SLOTS = 64
LOCKSTEP = 16


class SlottedServer(VlmServer):
    """Each request takes a log-normal time that its body decides, so replays take the same."""

    def __init__(self, mean_seconds: float) -> None:
        self._slots = threading.Semaphore(SLOTS)
        self._mean = mean_seconds
        self._times: list[float] = []
        super().__init__()

    def answer(self, request):
        if request.path == "/take":
            taken = {
                "bodies": [r.json for r in self.requests[:-1]],
                "seconds": max(self._times) - min(self._times),
            }
            self.requests.clear()
            self._times.clear()
            return Response(taken)
        self._times.append(time.monotonic())
        draw = random.Random(sha256(json.dumps(request.json["messages"]).encode()))
        with self._slots:
            time.sleep(self._mean * draw.lognormvariate(-0.125, 0.5))
        self._times.append(time.monotonic())
        return super().answer(request)


def serve(mean_seconds: float, urls: multiprocessing.Queue) -> None:
    urls.put(SlottedServer(mean_seconds).url)
    threading.Event().wait()


async def replay(url: str, bodies: list[dict], *, lockstep: bool) -> None:
    client, slots = AsyncOpenAI(base_url=f"{url}/v1", api_key="unused"), asyncio.Semaphore(SLOTS)

    async def send(body: dict) -> None:
        # The client has no keywords for vLLM's own fields, such as thinking_token_budget.
        rest = dict(body)
        required = {name: rest.pop(name) for name in ("model", "messages")}
        async with slots:
            await client.chat.completions.create(**required, extra_body=rest)

    step = LOCKSTEP if lockstep else len(bodies)
    for start in range(0, len(bodies), step):
        await asyncio.gather(*map(send, bodies[start : start + step]))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--anchors", type=int, default=1280)
    parser.add_argument("--reply-seconds", type=float, default=2)
    options = parser.parse_args()
    urls: multiprocessing.Queue = multiprocessing.Queue()
    multiprocessing.Process(target=serve, args=(options.reply_seconds, urls), daemon=True).start()
    url = urls.get()

    def take(name: str) -> tuple[list[dict], float]:
        taken = httpx.get(f"{url}/take", timeout=120).json()
        rate = len(taken["bodies"]) / taken["seconds"]
        print(f"{name}: {len(taken['bodies'])} requests, {rate:.1f} a second", flush=True)
        return taken["bodies"], rate

    with tempfile.TemporaryDirectory() as folder:
        corpus = Path(folder, "corpus")
        rows = [{"file_name": f"{n}.jpg", "caption": f"Photo {n}."} for n in range(options.anchors)]
        write_rows(corpus, rows)
        for n, row in enumerate(rows):
            photo(n, (640, 480)).save(corpus / row["file_name"])
        project = Project(
            Path(folder, "w"),
            corpus,
            base={"profile": "gpu", "vlm": {"urls": [url], "concurrency": SLOTS}},
        )
        ccd.build(project.root, until="propose")
    bodies, ours = take("ccd, under Prefect")
    asyncio.run(replay(url, bodies, lockstep=False))
    _, bare = take("bare async client")
    asyncio.run(replay(url, bodies[: 10 * LOCKSTEP], lockstep=True))
    _, lockstep = take(f"lockstep batches of {LOCKSTEP}")
    print(
        f"ccd reaches {ours / bare:.0%} of the bare client; lockstep reaches {lockstep / bare:.0%}"
    )


if __name__ == "__main__":
    main()
