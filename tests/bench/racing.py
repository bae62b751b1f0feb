"""Runs one job on several engines in turns, once their results agree."""

import statistics
from concurrent.futures import ProcessPoolExecutor

import engines
import numpy as np
from steps import Array

Pools = dict[str, ProcessPoolExecutor]
Seconds = dict[str, float]


def start_pools(*peers: str) -> Pools:
    return {engine: engines.new_process() for engine in ["symprim", *peers]}


def race(pools: Pools, name: str, arrays: list[Array], tolerance: float = 3e-4) -> tuple[Seconds, Seconds]:
    """Each engine's time for a step and for its first call."""
    first = {e: pool.submit(engines.start, e, name, arrays).result() for e, pool in pools.items()}
    for engine, (_, results) in first.items():
        for found, wanted in zip(results, first["symprim"][1], strict=True):
            np.testing.assert_allclose(found, wanted, 0, tolerance * np.abs(wanted).max(), err_msg=f"{engine}: {name}")
    turns = [{e: pool.submit(engines.median_seconds).result() for e, pool in pools.items()} for _ in range(5)]
    return {e: statistics.median(turn[e] for turn in turns) for e in pools}, {e: first[e][0] for e in pools}


def speed_up(times: Seconds) -> float:
    return min(seconds for engine, seconds in times.items() if engine != "symprim") / times["symprim"]


def print_header(*titles: str) -> None:
    print("|", " | ".join(titles), "|\n" + "| --- " * len(titles) + "|")


def print_row(labels: list[object], times: Seconds, unit: float, digits: int) -> None:
    cells = [*map(str, labels), *(f"{t / unit:,.{digits}f}" for t in times.values()), f"{speed_up(times):.2f}x"]
    print("|", " | ".join(cells), "|", flush=True)
