"""Share a CPU's cores between steps, rather than within each.

Threads that share one operation wait for each other hundreds of times a layer, and all stall when one loses its core.
"""

import math
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch

Result = TypeVar("Result")

STEP_TOKENS = 1024  # a core is quickest while the states fit its cache
MOST_LANES = 4  # each needs the interpreter between operations
MULTIPLICATIONS_A_THREAD = 4 * 10**11  # in a batch: about a second's work
MOST_BATCH_TOKENS = 16384


@cache
def keep_to_cpu_quota(limit_file: Path = Path("/sys/fs/cgroup/cpu.max")) -> None:
    """torch counts the host's cores. In a container with a smaller quota, so many threads throttle each other."""
    if "OMP_NUM_THREADS" in os.environ or not limit_file.is_file():
        return
    quota, period = limit_file.read_text().split()
    if quota != "max":
        torch.set_num_threads(min(torch.get_num_threads(), max(int(quota) // int(period), 1)))


def cpu_batch_tokens(weights: int) -> int:
    """Enough to leave full steps after early exits, yet quick: progress and a worker's watchdog count batches."""
    return min(max(MULTIPLICATIONS_A_THREAD * torch.get_num_threads() // weights, STEP_TOKENS), MOST_BATCH_TOKENS)


def in_steps(work: Callable[[slice], Result], lengths: Sequence[int]) -> list[Result]:
    """Call `work` on consecutive runs of chunks, side by side if there are enough of them."""
    threads = torch.get_num_threads()
    lanes = max(count for count in range(1, MOST_LANES + 1) if threads % count == 0)
    if lanes == 1 or len(lengths) < lanes:
        return [work(step) for step in even_steps(lengths, 1)]
    return list(_pool(lanes, threads).map(work, even_steps(lengths, lanes)))


def even_steps(lengths: Sequence[int], lanes: int) -> list[slice]:
    """Runs of about equal tokens, as many for each lane."""
    tokens = sum(lengths)
    count = lanes * math.ceil(tokens / lanes / STEP_TOKENS)
    middles = np.cumsum(lengths) - np.divide(lengths, 2)
    edges = np.unique(np.searchsorted(middles, np.linspace(0, tokens, count + 1)))
    return [slice(start, stop) for start, stop in pairwise(edges.tolist())]


@cache
def _pool(lanes: int, threads: int) -> ThreadPoolExecutor:
    pool, all_started = ThreadPoolExecutor(lanes, "lane"), threading.Barrier(lanes)

    def start(_: int) -> None:
        torch.get_num_threads()  # a thread's first call resets its count, so that must come first
        torch.set_num_threads(threads // lanes)
        all_started.wait()

    list(pool.map(start, range(lanes)))
    torch.set_num_threads(threads)  # threads started later take the count that was set last
    return pool


os.register_at_fork(after_in_child=_pool.cache_clear)  # a child has none of the pool's threads
