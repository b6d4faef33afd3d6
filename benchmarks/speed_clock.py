"""Timing one call."""

import re
import time
from pathlib import Path


def timed(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def warm(work, budget=1.0):
    """The median time of the calls that fit in the budget, or of one."""
    times = [timed(work)[0]]
    while sum(times) < budget and len(times) < 101:
        times.append(timed(work)[0])
    return sorted(times)[len(times) // 2]


def forget_peak():
    Path("/proc/self/clear_refs").write_text("5")


def peak_megabytes():
    return int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def show(seconds):
    if seconds >= 1:
        return f"{seconds:.1f} s"
    return f"{1e3 * seconds:.{int(seconds < 0.01)}f} ms"
