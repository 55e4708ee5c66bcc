"""Runs a command until its own standard input closes, then ends all that the command started.

Its parent holds the other end of that pipe, so this happens even when the parent is killed outright. It may
write there the ids of further processes to end, one on each line.
Usage: python guard.py SCRATCH_FOLDER COMMAND...
"""

import ctypes
import shutil
import subprocess
import sys
from contextlib import suppress

import psutil

PR_SET_CHILD_SUBREAPER = 36


def main(scratch: str, *command: str) -> None:
    if sys.platform == "linux":  # orphans then become this process's children
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    if command:
        subprocess.Popen(command, stdin=subprocess.DEVNULL)
    others = []
    for line in sys.stdin.buffer:
        with suppress(psutil.Error):
            others.append(psutil.Process(int(line)))
    for process in others:
        with suppress(psutil.Error):
            process.kill()
    while family := psutil.Process().children(recursive=True):
        for process in family:
            with suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(family, timeout=0.05)
    shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
