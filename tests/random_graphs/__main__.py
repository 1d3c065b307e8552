"""Converts seeded random programs, and checks LiteRT's results against those of their own framework."""

import argparse
import collections
import re
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from .check import Checker, is_trained
from .worker import Crash

# By the seed's last digit. A JAX program costs a compilation.
DIALECTS = ["tf", "tfl", "tf", "stablehlo", "tfl", "tf", "tfl", "tf", "stablehlo", "tfl"]
# These run only when they are named, and then on every seed.
FORMATS = ["keras", "onnx", "torch"]
VERDICTS = ["right", "rounding", "not finite", "refused", "wrong"]


def parse_arguments():
    parser = argparse.ArgumentParser("python -m tests.random_graphs", description=__doc__)
    parser.add_argument("seeds", nargs="+", help="numbers, or ranges such as 0:20000")
    parser.add_argument("--litesmith", default="target/release/litesmith", help="the binary")
    parser.add_argument("--dialect", choices=sorted({*DIALECTS, *FORMATS}), help="take only this dialect")
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="print each program, and leave the last one's files"
    )
    return parser.parse_args()


def seeds(texts):
    for first, _, end in (text.partition(":") for text in texts):
        yield from range(int(first), int(end or int(first) + 1))


def row_of(dialect, variant):
    if named := re.search(r"--target (\S+)", variant) or re.search(r"--quantize (\S+)", variant):
        return named[1]
    return "old runtime" if "--runtime-version" in variant else "one pass" if "opt" in variant else dialect


class Tally:
    def __init__(self):
        self.counts, self.refusals = collections.defaultdict(collections.Counter), collections.Counter()
        self.graphs, self.unexported, self.fired = 0, 0, set()

    def add(self, dialect, variant, outcome):
        self.counts[row_of(dialect, variant)][outcome.verdict] += 1
        self.refusals.update([outcome.detail] if outcome.verdict == "refused" else [])
        self.fired |= outcome.fired

    def wrong(self):
        return sum(counts["wrong"] for counts in self.counts.values())

    def report(self, rewrites):
        print(f"{'':14}" + "".join(f"{verdict:>12}" for verdict in VERDICTS))
        for kind, counts in sorted(self.counts.items(), key=lambda item: (item[0] not in DIALECTS + FORMATS, item[0])):
            print(f"{kind:14}" + "".join(f"{counts[verdict]:12}" for verdict in VERDICTS))
        for cause, count in self.refusals.most_common():
            print(f"refused {count} times: {cause}")
        idle = sorted(rewrites - self.fired)
        print(f"{len(idle)} of {len(rewrites)} rewrites never fired: {' '.join(idle)}")
        usages = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
        cost = 1000 * sum(usage.ru_utime + usage.ru_stime for usage in usages) / max(self.graphs, 1)
        print(f"{self.unexported} more programs were dropped, as the framework cannot export or run them")
        print(f"{self.graphs} graphs, {cost:.0f} ms of CPU each, {self.wrong()} wrong")


def try_seed(checker, tally, dialect, seed, shows):
    try:
        program = checker.generate(dialect, seed)
        variants = checker.variants(dialect, program)
        outcomes = checker.check(dialect, program, variants)
    except Crash:
        outcomes = None
    if not outcomes:
        tally.unexported += 1
        return
    if shows:
        print(f"seed {seed}, {dialect}:\n{program}\n")
    tally.graphs += 1
    for variant, outcome in zip(variants, outcomes, strict=True):
        tally.add("trained" if is_trained(program) else dialect, variant, outcome)
    # A fault in float tends to come back in the other variants.
    wrong = [variant for variant, outcome in zip(variants, outcomes, strict=True) if outcome.verdict == "wrong"]
    if wrong:
        print(f"seed {seed}, {dialect}, {wrong[0]}: {checker.explain(dialect, program, wrong[0])}\n", flush=True)


def main():
    arguments, tally = parse_arguments(), Tally()
    help = subprocess.run([arguments.litesmith, "opt", "--help"], capture_output=True, text=True, check=True).stdout
    rewrites = set(re.findall(r"^  (\w+)$", help.partition("\nRewrites")[2], re.MULTILINE))
    with tempfile.TemporaryDirectory() as temporary:
        checker = Checker(arguments.litesmith, arguments.keep or Path(temporary))
        checker.folder.mkdir(exist_ok=True)
        for seed in seeds(arguments.seeds):
            dialect = arguments.dialect if arguments.dialect in FORMATS else DIALECTS[seed % len(DIALECTS)]
            if arguments.dialect in (None, dialect):
                try_seed(checker, tally, dialect, seed, arguments.keep)
            if seed % 1000 == 999:
                print(f"up to seed {seed}: {tally.wrong()} wrong\n", file=sys.stderr, flush=True)
        checker.close()
    tally.report(rewrites)
    return int(tally.wrong() > 0)


if __name__ == "__main__":
    sys.exit(main())
