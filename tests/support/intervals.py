import numpy as np


def span(found):
    return found.value, found.low, found.high


def drawn(clusters, seed, count):
    """What every stored bootstrap interval rests on, drawn in one go."""
    picks = np.random.RandomState(seed).randint(clusters, size=(count, clusters))
    return np.array([np.bincount(row, minlength=clusters) for row in picks])
