"""python -m benchmarks [NAME...]"""

import sys
from importlib import import_module

from fedclip.tables import markdown_table

NAMES = ("reader", "step", "rounds", "epoch", "timeline", "commands", "memory")

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(NAMES):
        sys.exit(f"there is no benchmark {unknown.pop()!r}; choose from {', '.join(NAMES)}")
    for name in sys.argv[1:] or NAMES:
        print(markdown_table(import_module(f"benchmarks.{name}").run()), flush=True)
