"""python -m benchmarks [NAME...]"""

import subprocess
import sys
from importlib import import_module

from fedclip.tables import markdown_table

NAMES = ("reader", "step", "rounds", "epoch", "timeline", "commands", "memory")

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(NAMES):
        sys.exit(f"there is no benchmark {unknown.pop()!r}; choose from {', '.join(NAMES)}")
    if len(names := sys.argv[1:] or NAMES) == 1:
        print(markdown_table(import_module(f"benchmarks.{names[0]}").run()), flush=True)
    else:
        for name in names:  # each in its own process, or one's allocator and threads would be the next one's peers'
            subprocess.run([sys.executable, "-m", "benchmarks", name], check=True)
