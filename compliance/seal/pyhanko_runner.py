"""Using pyHanko quietly and from any thread. Import this before pyHanko itself."""

import asyncio
import logging
import warnings
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

# Merely importing pyHanko warns about DSA, which vigil neither signs with nor accepts.
warnings.filterwarnings("ignore", message="DSA is deprecated", module="pyhanko")

# It logs a traceback for each finding about a file. The seal's report says the same in words.
for _library in ("pyhanko", "pyhanko_certvalidator"):
    logging.getLogger(_library).addHandler(logging.NullHandler())
    logging.getLogger(_library).propagate = False


def finish(work: Coroutine[object, None, T]) -> T:
    """Run one of pyHanko's coroutines. Its own blocking wrappers fail where the caller has an event loop."""
    with ThreadPoolExecutor(max_workers=1) as thread:
        return thread.submit(asyncio.run, work).result()
