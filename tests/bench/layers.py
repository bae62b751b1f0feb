"""Times the training steps of layers beside PyTorch eager and Inductor, and prints Markdown."""

import statistics

import engines
from racing import print_header, print_row, race, speed_up, start_pools
from steps import LAYERS, random_arrays

SIZES = [{"n": 16, "h": 32, "t": 2048}, {"n": 1, "h": 32, "t": 128}]


def main() -> None:
    engines.keep_freed_memory()
    pools, ratios = start_pools("eager", "inductor"), []
    print_header("layer", "first input", "symprim, ms", "eager", "Inductor", "speed-up")
    for name in LAYERS:
        for sizes in SIZES:
            arrays = random_arrays(name, sizes)
            times, _ = race(pools, name, arrays)
            ratios.append(speed_up(times))
            print_row([name, list(arrays[0].shape)], times, 1e-3, 2)
    print(f"\nGeometric mean: {statistics.geometric_mean(ratios):.2f}x")


if __name__ == "__main__":
    main()
