"""Peak memory through approving and auditing 2,000 items with 1 MB images, and how often each image is stored.

Run it from the repository's root: python -m benchmarks.stress_memory [ITEMS]. It needs 2 MB of disk for each item.
"""

import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks._shared import peak_memory as peak
from compliance.seal.certificates import load_sealer
from tests.support.endpoint import serving
from tests.support.world import World
from vigil.plans.approve import approve, check_plan

MEMORY_LIMIT = 1000 * 1000 * 1000
SIDE = 1024


def write_items(folder: Path, count: int) -> int:
    """Noise does not compress, so each image is 1 MB both on disk and as sent. Returns their total size."""
    chance = np.random.default_rng(0)
    (folder / "images").mkdir()
    with (folder / "items.jsonl").open("w") as file:
        for n in range(count):
            noise = Image.frombytes("L", (SIDE, SIDE), chance.bytes(SIDE * SIDE))
            noise.save(folder / f"images/{n}.png", compress_level=0)
            item = {"question": f"Is scan {n} clear?", "options": ["yes", "no"], "answer_idx": "AB"[n % 2]}
            print(json.dumps(item | {"image": f"images/{n}.png"}), file=file)
    return sum(path.stat().st_size for path in (folder / "images").iterdir())


def main(count: int) -> None:
    sent: Counter[bool] = Counter()

    def answer(request) -> str:
        server.requests.clear()  # or the endpoint, which shares this process, would hold every image
        sent[int(request.headers["content-length"]) > SIDE * SIDE] += 1
        return "A"

    with tempfile.TemporaryDirectory(prefix="vigil-stress-") as name, serving(answer) as server:
        folder = Path(name)
        load_sealer(folder / "keys")
        world, supplied = World(folder, folder / "keys"), write_items(folder, count)
        plan = {
            "model": "ward",
            "intended_use": "Measures memory.",
            "endpoints": [{"url": server.url}],
            "audits": {"stress": {"items": "items.jsonl"}},
            "criteria": [{"metric": "stress.accuracy", "at_least": 0.7}],
        }
        approve(world.installation, check_plan(world.write("plan.yaml", plan)), by="the benchmark")
        print(
            f"{count:,} items, {supplied / 1e6:,.0f} MB of images; peak after approval {peak() / 1e6:.0f} MB",
            flush=True,
        )
        decision = world.audit(world.ward("1", server.url))
        sizes = [path.stat().st_size for path in (folder / "home").rglob("*") if path.is_file()]
        copies = sum(size == supplied // count for size in sizes)

    print(f"{sent.total():,} calls, {sent[True]:,} with an image; verdict {decision.verdict}")
    print(f"Peak after the audit and its dossier: {peak() / 1e6:.0f} MB")
    print(f"Stored: {copies:,} images, and {(sum(sizes) - supplied) / 1e6:.0f} MB of everything else")
    # Beside the images, an item's rows and transcripts take far less than a second copy would.
    if decision.verdict == "invalid" or peak() >= MEMORY_LIMIT or copies != count or sum(sizes) > 1.2 * supplied:
        sys.exit("Over a limit.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2000)
