"""The speed tables of docs/benchmarks.md. Linux only, since it reads peak memory from /proc.

    python benchmarks/speed.py [--only peers sizes designs commands] [--largest 1000000]

The peers need `pip install fdars`, and an Rscript on the PATH that has refund.
"""

import argparse

import speed_commands
import speed_operations
import speed_peers

SIZES = (50, 500, 5_000, 50_000, 1_000_000)
SECTIONS = {
    "peers": speed_peers.table,
    "sizes": speed_operations.by_size,
    "designs": speed_operations.by_design,
    "commands": speed_commands.table,
}


def markdown(table):
    rows = [["", *table.columns], ["---"] * (1 + table.shape[1])]
    rows += [[name, *cells] for name, cells in table.fillna("").iterrows()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--largest", type=int, default=SIZES[-1])
    options = parser.parse_args()
    sizes = [size for size in SIZES if size <= options.largest]
    for name in options.only:
        print(f"## {name}\n\n{markdown(SECTIONS[name](sizes))}\n", flush=True)
