"""Quantizes seeded random programs, and compares each op in litesmith, LiteRT and tflite-micro."""

import argparse
import collections
import resource
import sys
import tempfile
from pathlib import Path

from .check import Checker, mode_of
from .generator import Program

VERDICTS = ["right", "refused", "wrong"]


def parse_arguments():
    parser = argparse.ArgumentParser("python -m tests.random_graphs.quantized", description=__doc__)
    parser.add_argument("seeds", nargs="+", help="numbers, or ranges such as 0:10000")
    parser.add_argument("--litesmith", type=Path, default="target/release/litesmith", help="the binary")
    parser.add_argument("--flags", default="", help="more flags for each conversion")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the last program's files")
    return parser.parse_args()


def seeds(texts):
    for first, _, end in (text.partition(":") for text in texts):
        yield from range(int(first), int(end or int(first) + 1))


def report(outcomes):
    """`outcomes` holds pairs of a mode and an outcome."""
    counts = collections.defaultdict(collections.Counter)
    for mode, outcome in outcomes:
        counts[mode.split()[0] + " for micro" * ("micro" in mode)][outcome.verdict] += 1
    print(f"{'':18}" + "".join(f"{verdict:>10}" for verdict in VERDICTS))
    for mode, own in sorted(counts.items()):
        print(f"{mode:18}" + "".join(f"{own[verdict]:10}" for verdict in VERDICTS))
    refusals = collections.Counter(outcome.detail for _, outcome in outcomes if outcome.verdict == "refused")
    for cause, count in refusals.most_common():
        print(f"refused {count} times: {cause}")
    compared = [op for _, outcome in outcomes for op in outcome.compared]
    print(f"{len(compared)} quantized ops were compared, of {len(set(compared))} pairs of a kind and a type")
    usages = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    cost = 1000 * sum(usage.ru_utime + usage.ru_stime for usage in usages) / max(len(outcomes), 1)
    print(f"{len(outcomes)} graphs, {cost:.0f} ms of CPU each, {sum(own['wrong'] for own in counts.values())} wrong")


def main():
    arguments, outcomes = parse_arguments(), []
    with tempfile.TemporaryDirectory() as temporary:
        checker = Checker(arguments.litesmith.resolve(), arguments.keep or Path(temporary))
        checker.folder.mkdir(exist_ok=True)
        for seed in seeds(arguments.seeds):
            program, mode = Program(seed), f"{mode_of(seed)} {arguments.flags}".strip()
            outcome = checker.check(program, mode)
            outcomes.append((mode, outcome))
            if outcome.verdict == "wrong":
                print(f"seed {seed}, {mode}, {' '.join(program.ops)}: {outcome.detail}", flush=True)
            if seed % 1000 == 999:
                print(f"up to seed {seed}", file=sys.stderr, flush=True)
        checker.close()
    report(outcomes)
    return int(any(outcome.verdict == "wrong" for _, outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
