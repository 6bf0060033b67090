"""The bootstrap's draws. They depend on the seed and the number of clusters alone, so metrics share them."""

from collections.abc import Iterable, Iterator
from threading import Lock

import numpy as np
from numpy.typing import NDArray

_KEPT_CLUSTERS = 100_000  # 200 MB

_kept: dict[tuple[int, int, int], list[NDArray[np.uint8]]] = {}
_lock = Lock()


def resamples(clusters: int, seed: int, count: int) -> Iterable[NDArray[np.uint8]]:
    """Batches with a row for each resample, which says how often each cluster was drawn."""
    if clusters > _KEPT_CLUSTERS:
        return _draw(clusters, seed, count)
    with _lock:
        batches = _kept.pop((clusters, seed, count), None)
        while sum(size for size, *_ in _kept) + clusters > _KEPT_CLUSTERS:
            del _kept[next(iter(_kept))]  # the one unused for longest
        _kept[clusters, seed, count] = batches or list(_draw(clusters, seed, count))
        return _kept[clusters, seed, count]


def _draw(clusters: int, seed: int, count: int) -> Iterator[NDArray[np.uint8]]:
    generator = np.random.RandomState(seed)  # the only NumPy generator whose draws are promised never to change
    batch = max(1, 250_000 // clusters)
    for start in range(0, count, batch):
        draws = generator.randint(clusters, size=(min(batch, count - start), clusters), dtype=np.int32)
        # A byte is enough: the chance that one cluster is drawn 256 times is under 1 in 256 factorial.
        yield np.array([np.bincount(row, minlength=clusters) for row in draws], dtype=np.uint8)
