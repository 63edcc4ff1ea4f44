"""Runs the benchmarks, all or those named, and prints their tables. Run it from the checkout.

A section's own options go to its module: python -m benchmarks.link --help
"""

import argparse
import ast
import pkgutil
import sys
from importlib import import_module
from pathlib import Path

FOLDER = Path(__file__).parent


def find_sections():
    """Each module's name and the first line of its docstring, read without importing it."""
    names = [module.name for module in pkgutil.iter_modules([str(FOLDER)]) if not module.name.startswith("_")]
    return {
        name: ast.get_docstring(ast.parse((FOLDER / f"{name}.py").read_bytes())).splitlines()[0]
        for name in sorted(names)
    }


def run_section(name):
    """Whether it succeeded. One that fails does not stop the rest."""
    print(f"\n## {name}\n", flush=True)
    sys.argv = [f"benchmarks.{name}"]
    try:
        status = import_module(sys.argv[0]).main()
    except SystemExit as stop:
        status = stop.code
    if isinstance(status, str):
        print(f"{name}: {status}", file=sys.stderr)
    return not status


def main():
    sections = find_sections()
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="sections:\n" + "\n".join(f"  {name:<10} {summary}" for name, summary in sections.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION", type=str.lower)
    chosen = parser.parse_args().sections or list(sections)
    if unknown := [name for name in chosen if name not in sections]:
        parser.error(f"no section '{unknown[0]}'; choose from {', '.join(sections)}")
    failed = [name for name in chosen if not run_section(name)]
    return f"failed: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main())
