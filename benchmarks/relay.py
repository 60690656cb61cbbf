"""A link that can be cut, by ending this process: python relay.py PORT_OR_SOCKET PORT"""

import asyncio
import sys
from contextlib import suppress


async def copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while data := await source.read(2**16):
            sink.write(data)
    sink.close()


async def main(near: str, far: int) -> None:
    async def connected(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", far)
            await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))
        writer.close()

    if near.isdecimal():
        await (await asyncio.start_server(connected, "127.0.0.1", int(near))).serve_forever()
    else:
        await (await asyncio.start_unix_server(connected, near)).serve_forever()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], int(sys.argv[2])))
