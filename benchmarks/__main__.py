"""python -m benchmarks DATA [MODULE | MODULE.TABLE]...: print tables in Markdown.

A module lists its tables in TABLES: functions that take the data folder and yield rows, the
heading first.
"""

import argparse
from importlib import import_module
from pathlib import Path

MODULES = [
    "ksvd",
    "omp",
    "lasso",
    "structure",
    "unrolled",
    "training",
    "noise",
    "damage",
    "files",
    "formats",
    "raw",
    "instruments",
    "modalities",
    "scale",
    "series",
    "signals",
    "sweep",
    "trust",
]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help="the folder that holds set12, cc15, files and the rest")
parser.add_argument("names", nargs="*", default=MODULES)

if __name__ == "__main__":
    arguments = parser.parse_args()
    for name in arguments.names:
        module, _, only = name.partition(".")
        tables = {table.__name__: table for table in import_module(f"benchmarks.{module}").TABLES}
        for title in [only] if only else tables:
            print(f"\n### {module}.{title}\n")
            for number, row in enumerate(tables[title](arguments.data)):
                print("|", " | ".join(map(str, row)), "|", flush=True)
                if number == 0:
                    print("|" + "---|" * len(row))
