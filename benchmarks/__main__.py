"""Print tables in Markdown: python -m benchmarks DATA [MODULE | MODULE.TABLE]...

A module lists its tables in TABLES: functions that take the data folder and yield rows, the
heading first. A function's docstring gives its method, and is printed above its table.
"""

import argparse
import inspect
from importlib import import_module
from pathlib import Path

FOLDERS = {
    "benchmarks": "unrolled ksvd noise trust damage faint volumes series modalities signals "
    "training",
    "benchmarks.coding": "omp lasso structure",
    "benchmarks.io": "files formats raw instruments",
    "benchmarks.speed": "scale sweep",
}
MODULES = {name: f"{folder}.{name}" for folder, names in FOLDERS.items() for name in names.split()}

parser = argparse.ArgumentParser(description=__doc__, epilog=f"Modules: {', '.join(MODULES)}.")
parser.add_argument("data", type=Path, help="the folder that holds set12, cc15, files and the rest")
parser.add_argument("names", nargs="*", default=list(MODULES))


def tables(name):
    """Those of a module, or the one that is named, by their full names."""
    module, _, only = name.partition(".")
    if module not in MODULES:
        parser.error(f"there is no module {module}: choose from {', '.join(MODULES)}")
    found = {f"{module}.{each.__name__}": each for each in import_module(MODULES[module]).TABLES}
    if only and name not in found:
        parser.error(f"there is no table {name}: choose from {', '.join(found)}")
    return {name: found[name]} if only else found


if __name__ == "__main__":
    arguments = parser.parse_args()
    for name in arguments.names:
        for title, table in tables(name).items():
            print(f"\n### {title}\n")
            if method := inspect.getdoc(table):
                print(f"{method}\n")
            for number, row in enumerate(table(arguments.data)):
                print("|", " | ".join(map(str, row)), "|", flush=True)
                if number == 0:
                    print("|" + "---|" * len(row))
