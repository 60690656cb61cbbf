"""The real server under a long run with bad input, under five times its load, and when it is killed or stopped."""

import argparse
import asyncio
import tempfile
import time
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
from served import Server, serving
from timing import seconds

import flawscope
from flawscope.arrays import Array
from flawscope.generated import specimen
from flawscope.io.images import encode_png
from flawscope.monitoring import records
from flawscope_client import AsyncClient, Client, ClientError

WARM_UP = 1000


def part(serial: int, flawed: bool = False) -> Array:
    """A small one on plain ground, which is quick to inspect."""
    image = cv2.copyMakeBorder(specimen(1, serial, size=192).image, 128, 128, 128, 128, cv2.BORDER_CONSTANT)
    return cv2.circle(image, (200 + serial % 50, 224), 16, (255, 0, 255), cv2.FILLED) if flawed else image


def outcome(client: Client, image: bytes, part_id: str | None = None) -> str:
    try:
        return client.inspect(image, "part", part_id=part_id).verdict
    except ClientError as error:
        return type(error).__name__


def soak(server: Server, images: list[bytes], count: int) -> float:
    """Gives the requests a second that it carried."""
    bad = [b"", b"junk", images[0][:999], encode_png(part(0)[:99]), encode_png(0 * part(0))]
    sent = [bad[n // 20 % len(bad)] if n % 20 == 0 else images[n // 3 % len(images)] for n in range(count)]
    with Client(server.address) as client, ThreadPoolExecutor(4) as pool:
        expected, memory = {image: outcome(client, image) for image in {*sent}}, []
        found: list[str] = []
        start = time.perf_counter()
        for first in range(0, count, WARM_UP):
            found += pool.map(lambda n: outcome(client, sent[n], str(n)), range(first, min(count, first + WARM_UP)))
            memory.append(server.gigabytes())
    rate = count / (time.perf_counter() - start)
    lost = sum(each != expected[image] for each, image in zip(found, sent, strict=True))
    unlogged = set(map(str, range(count))) - {
        line["part_id"] for line in records.read(server.records, records.Filter())
    }
    print(f"Soak: {dict(Counter(found))}; {lost} lost or wrong, {len(unlogged)} not logged, {rate:.0f} a second.")
    print(f"  {memory[0]:.3f} GB after {WARM_UP}, and {memory[-1]:.3f} at the end: {memory[-1] / memory[0] - 1:+.1%}.")
    return rate


async def overload(server: Server, images: list[bytes], rate: float, timeout: float) -> None:
    async def call(image: bytes) -> tuple[str, float]:
        start, told = time.perf_counter(), "answered"
        try:
            await client.inspect(image, "part")
        except ClientError as error:
            told = type(error).__name__
        return told, time.perf_counter() - start

    async with AsyncClient(server.address, timeout) as client:
        calls: list[asyncio.Task[tuple[str, float]]] = []
        memory, start = [server.gigabytes()], time.perf_counter()
        for half in (1, 2):
            while (now := time.perf_counter() - start) < 10 * half:
                await asyncio.sleep(max(0, len(calls) / rate - now))
                calls.append(asyncio.create_task(call(images[len(calls) % len(images)])))
            memory.append(await asyncio.to_thread(server.gigabytes))
        ended = time.perf_counter()
        done = await asyncio.gather(*calls)
        await client.inspect(images[0], "part", timeout=30)
    print(f"Overload, {len(calls) / (ended - start):.0f} a second with a timeout of {timeout:g} s:")
    for told, count in Counter(told for told, _ in done).items():
        median, slow = np.percentile([1000 * seconds for each, seconds in done if each == told], (50, 99))
        print(f"  {count} {told}, in {median:.0f} ms (p99 {slow:.0f})")
    print(f"  GB at 0, 10 and 20 s: {np.round(memory, 2)}. Idle again after {time.perf_counter() - ended:.1f} s.")


def beside_a_huge_frame(server: Server, small: bytes, huge: bytes, what: str) -> None:
    """Small requests, one after another, for as long as the huge one takes. Their usual time is taken either side."""

    def timed() -> float:
        return 1000 * seconds(client.inspect, small, "part")

    with Client(server.address, 600) as client, Client(server.address, 600) as other, ThreadPoolExecutor(1) as pool:
        alone, beside, start = [timed() for _ in range(30)], [], time.perf_counter()
        busy = pool.submit(outcome, other, huge)
        while not busy.done():
            beside.append(timed())
        took = time.perf_counter() - start
        usual = np.median(alone + [timed() for _ in range(30)])
    median, worst = np.percentile(beside, (50, 100)) / usual
    print(f"Beside {what} ({busy.result()} in {took:.1f} s), {len(beside)} small requests, usually of {usual:.0f} ms,")
    print(f"  took {median:.1f} times as long at the median, and {worst:.1f} times at worst.")


def abandon(server: Server, small: bytes, huge: bytes) -> None:
    with Client(server.address, 1) as impatient, ThreadPoolExecutor(3) as pool:
        outcomes = Counter(pool.map(lambda _: outcome(impatient, huge), range(3)))
    with Client(server.address, 600) as client:
        print(
            f"After {dict(outcomes)} on 96 pages, a small request took {seconds(client.inspect, small, 'part'):.2f} s."
        )


def fairness(server: Server, small: bytes) -> None:
    stack = cv2.imencodemulti(".tiff", [part(100 + page % 8)[..., ::-1] for page in range(96)])[1].tobytes()
    frames = [cv2.resize(part(119, flawed), (10_000,) * 2, interpolation=cv2.INTER_CUBIC) for flawed in (False, True)]
    noisy = cv2.add(
        frames[0], np.random.default_rng(0).integers(60, size=(250, 250, 3), dtype=np.uint8).repeat(40, 0).repeat(40, 1)
    )
    kinds = {"a good": frames[0], "a flawed": frames[1], "a mottled": noisy}
    for kind, frame in kinds.items():
        huge = cv2.imencode(".jpg", frame[..., ::-1])[1].tobytes()
        beside_a_huge_frame(server, small, huge, f"{kind} frame of 100 megapixels")
    beside_a_huge_frame(server, small, stack, "96 pages")
    abandon(server, small, stack)


def kill_and_stop(server: Server, image: bytes) -> None:
    with Client(server.address) as client:
        next(each for each in server.family() if "/detect/" in " ".join(each.cmdline())).kill()
        start = time.perf_counter()
        while client.is_ready():
            time.sleep(0.02)
        noticed = time.perf_counter() - start
        while outcome(client, image).endswith("Error"):
            time.sleep(0.1)
    print(f"Backend killed: unready at {noticed:.1f} s, answering at {time.perf_counter() - start:.1f} s.")
    start = time.perf_counter()
    server.process.terminate()
    print(f"SIGTERM: status {server.process.wait()} after {time.perf_counter() - start:.1f} s.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=10_000)
    parser.add_argument("--only-fairness", action="store_true", help="only small requests beside huge ones")
    args = parser.parse_args()
    warnings.simplefilter("ignore", flawscope.EnrolmentWarning)
    with tempfile.TemporaryDirectory() as scratch, suppress(KeyboardInterrupt):
        flawscope.enroll(map(part, range(16))).save(Path(scratch) / "part.recipe")
        images = [encode_png(part(100 + i, flawed=i % 20 == 19)) for i in range(40)]
        with serving(Path(scratch)) as server:
            if not args.only_fairness:  # First, since a huge frame leaves the server's memory larger.
                carried = soak(server, images, args.requests)
                for timeout in (30, 0.3):  # The second abandons its requests.
                    asyncio.run(overload(server, images, 5 * carried, timeout))
            fairness(server, images[0])
            kill_and_stop(server, images[0])
