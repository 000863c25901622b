"""`t2t-server` under load. MODEL_DIR translates Multi30k into German.

Each request has one line, and each answer is compared with `t2t-decoder`'s. The clients are one
process on the same machine.
"""

import argparse
import asyncio
import collections
import itertools
import json
import re
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any

import data
from commands import command_line, t2t
from contest import table

from t2t_lite.data_generators.sources.lines import read_lines

HOST = "127.0.0.1"
OVERLOAD, SECONDS_OF_OVERLOAD = 10, 60


class Clients:
    """They speak just enough HTTP, since a library would take the cores from the server."""

    def __init__(self, port: int, answers: dict[str, str]) -> None:
        self._port, self._answers, self._lines = port, answers, itertools.cycle(answers)
        self._idle: list[tuple] = []
        self._counts: collections.Counter[str] = collections.Counter()

    async def ask(self) -> None:
        line = next(self._lines)
        body = json.dumps({"inputs": [line]})
        reader, writer = (
            self._idle.pop() if self._idle else await asyncio.open_connection(HOST, self._port)
        )
        head = f"Host: {HOST}\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
        writer.write(f"POST /v1/decode HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
        try:
            head = (await reader.readuntil(b"\r\n\r\n")).decode()
        except (asyncio.IncompleteReadError, ConnectionError):  # It had been idle for too long.
            writer.close()
            return await self.ask()
        content = await reader.readexactly(int(re.search(r"content-length: (\d+)", head)[1]))
        self._idle.append((reader, writer))
        outcome = {"200": "Right", "503": "Refused"}.get(head.split()[1], "Wrong")
        if (
            outcome == "Right"
            and json.loads(content)["outputs"][0][0]["text"] != self._answers[line]
        ):
            outcome = "Wrong"
        self._counts[outcome] += 1

    async def in_turn(self, clients: int, seconds: float) -> None:
        """Each waits for its answer before it asks again."""

        async def client(end: float) -> None:
            while time.monotonic() < end:
                await self.ask()

        await asyncio.gather(*(client(time.monotonic() + seconds) for _ in range(clients)))

    async def at_a_rate(self, rate: float, seconds: float) -> None:
        """Requests come whether or not earlier ones have been answered."""
        started, sent = time.monotonic(), 0
        async with asyncio.TaskGroup() as tasks:
            while (passed := time.monotonic() - started) < seconds:
                for _ in range(min(int(passed * rate) - sent, 50)):
                    tasks.create_task(self.ask())
                    sent += 1
                await asyncio.sleep(0.002)

    async def row(self, name: str, load: object) -> dict[str, str]:
        self._counts.clear()
        started = time.monotonic()
        await load
        self.speed = self._counts["Right"] / (time.monotonic() - started)
        with urllib.request.urlopen(f"http://{HOST}:{self._port}/metrics") as page:
            memory = re.search(r"\nprocess_resident_memory_bytes (\S+)", page.read().decode())
        return {
            "": name,
            "Answers/s": f"{self.speed:.0f}",
            **{outcome: f"{self._counts[outcome]:,}" for outcome in ("Right", "Wrong", "Refused")},
            "GB afterwards": f"{float(memory[1]) / 1e9:.2f}" if memory else "",
        }


async def loads(clients: Clients) -> list[dict[str, str]]:
    await clients.in_turn(32, 5)
    rows = [await clients.row("1 client", clients.in_turn(1, 15))]
    rows.append(await clients.row("32 clients", clients.in_turn(32, 15)))
    rate = OVERLOAD * clients.speed
    for half in ("first", "second"):
        load = clients.at_a_rate(rate, SECONDS_OF_OVERLOAD / 2)
        rows.append(await clients.row(f"{rate:,.0f} requests/s, the {half} half", load))
    return [*rows, await clients.row("32 clients again", clients.in_turn(32, 15))]


def under_load(model: Path, load: Callable[[Clients], Coroutine], peer: str | None = None) -> Any:
    """Starts a server, and returns the result of `load`."""
    inputs = data.multi30k("test_2016_flickr.en")
    with tempfile.TemporaryDirectory() as folder:
        outputs = Path(folder, "outputs")
        t2t("decoder", peer, output_dir=model, decode_from_file=inputs, decode_to_file=outputs)
        answers = dict(zip(read_lines(inputs), read_lines(outputs), strict=True))
    command = command_line("server", peer, output_dir=model, port=0)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = next(int(x.rpartition(":")[2]) for x in server.stderr if "Serving on" in x)
            return asyncio.run(load(Clients(port, answers)))
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model_dir", type=Path)
    table("The server", under_load(parser.parse_args().model_dir, loads))


if __name__ == "__main__":
    main()
