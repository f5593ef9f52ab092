"""aiohttp, only fetching a list."""

import asyncio
import sys
from pathlib import Path

import aiohttp


async def main() -> None:
    urls = iter(Path(sys.argv[1]).read_text().split())

    async def work() -> None:
        for url in urls:
            async with session.get(url) as response:
                await response.read()

    async with aiohttp.ClientSession() as session:
        await asyncio.gather(*(work() for _ in range(16)))


if __name__ == "__main__":
    asyncio.run(main())
