"""Measures the time and memory that it takes to refuse input past each limit.

python -m benchmarks limits
"""

import contextlib
import subprocess
import sys
import tempfile

from tests.support.oversized import LIMITS

# The process reports on itself, since a parent's view of its peak memory includes the parent's own.
MEASURED = """
import re, sys, time
from tosa_deploy.cli import main
status = main(sys.argv[1:])
peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
print("\\n", status, time.process_time(), peak)
"""
BUDGET_SECONDS = 1


def measure(limit):
    """The exit status, CPU seconds and peak megabytes of the whole command."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        command = [sys.executable, "-c", MEASURED, *limit.make().split()]
        result = subprocess.run(command, capture_output=True, text=True, check=True)
    if limit.cause not in result.stdout + result.stderr:
        sys.exit(f"{limit.subject}: refused for another cause, or not at all: {result.stderr}")
    status, seconds, kilobytes = result.stdout.split()[-3:]
    return int(status), float(seconds), int(kilobytes) / 1000


def main():
    slow = []
    for title, limits in LIMITS.items():
        print(f"\n{title}\n\n| What | Limit | Exit status | CPU s | Peak MB |\n|---|---|---|---|---|")
        for limit in limits:
            status, seconds, megabytes = measure(limit)
            print(
                f"| {limit.subject} | {limit.limit} | {status} | {seconds:.2f} | {megabytes:.0f} |",
                flush=True,
            )
            if seconds > BUDGET_SECONDS:
                slow.append(limit.subject)
    return f"refused in more than {BUDGET_SECONDS} s: {'; '.join(slow)}" if slow else 0


if __name__ == "__main__":
    sys.exit(main())
