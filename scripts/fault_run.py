"""Push work through two workers while killing workers, Redis and Postgres, then audit what was stored.

    python scripts/fault_run.py [--documents 100000] [--stand-in]
    python scripts/fault_run.py --files 1000

Texts go through the real scoring path with a tiny random backbone. Exits 1 if the audit finds a fault.
"""

import argparse
import os
import random
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))


def run(arguments: argparse.Namespace, folder: Path) -> dict[str, int]:
    os.environ["OMP_NUM_THREADS"] = "1"
    if arguments.stand_in or arguments.files:
        from stand_in import Controls  # type: ignore[import-not-found]

        os.environ.update(Controls(folder).environment())
    terms = arguments.kills, time.monotonic() + 60 * arguments.minutes, random.Random(arguments.seed), folder
    if arguments.files:
        import fault_files

        return fault_files.run(arguments.files, *terms)
    import fault_texts

    return fault_texts.run(arguments.documents, *terms)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--documents", type=int, default=100_000)
    parser.add_argument("--files", type=int, help="send this many files from S3 in place of texts")
    parser.add_argument("--stand-in", action="store_true", help="score by agreed words, so workers start quickly")
    parser.add_argument("--kills", type=int, default=60)
    parser.add_argument("--minutes", type=float, default=20, help="the run fails if it takes longer")
    parser.add_argument("--seed", type=int, default=0)
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        faults = run(parser.parse_args(), Path(folder))
    print(f"{time.monotonic() - started:.0f} s on {os.cpu_count()} cores; faults: {faults}")
    sys.exit(1 if any(faults.values()) else 0)


if __name__ == "__main__":
    main()
