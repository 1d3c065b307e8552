"""Plants faults in the optimizer, one at a time, and checks that the random patterns catch each.

A fault is one condition of a rewrite that always holds. One build, of a copy of the source, serves for all of them.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent.parent
PASSES = Path("crates/tfl/src/passes")
CONDITIONS = Path("crates/ir/src/rewrite/mod.rs")
# Later seeds are tried only where the earlier ones find nothing.
SEEDS = ["0:3", "3:20", "20:100", "100:300"]
# For each file, a part of the line of each condition. Without any one of them, some program gets a wrong result.
FAULTS = {
    "optimize/activations.rs": [
        "the constants are not those of GELU",
        "uniform(ir, one)? == 1.0",
        "(sum.scale, sum.offset) == (1.0, 1.0)",
        "with a slope above 1",
    ],
    "optimize/arithmetic.rs": ["== neutral &&"],
    "optimize/clamps.rs": ["narrowed(known, bounds) == known", "the value before the activation is used elsewhere"],
    "optimize/fold_input.rs": [
        "an activation comes between",
        "the constant widens the input",
        "the padding would not be shifted",
    ],
    "optimize/normalizations.rs": [
        "&SUM)? == powers",
        "&EXP)? == [x]",
        "&SUM)?)? == x",
        "same_x == x",
        "is_bare(ir, product) && is_bare(ir, moved_product)",
    ],
    "optimize/padding.rs": ["amount == 0", "steps.padding == Padding::Valid", "the padding could be a maximum"],
    "optimize/reductions.rs": ["sum.exclusive", "the search is along another axis"],
    "optimize/reshapes.rs": ["the elements change their order"],
    "optimize/slices.rs": [
        "*length == -1 || length == size",
        "source == other",
        "ir.ints(start)? == starts",
        "indices.is_sorted_by",
        "the updates do not fill the result",
    ],
    "optimize/transposes.rs": ["keeps_order(ir.shape(input)?, &order)"],
    "optimize/logic.rs": ["another operand may widen the result"],
    "optimize/products.rs": [
        "order == swapping_last_two(order.len())",
        "the layer has a bias or an activation",
    ],
    "broadcasts.rs": ["all(is_supplied)", "the matrices themselves are broadcast"],
}
SWITCH = """
    let place = std::panic::Location::caller();
    let holds = holds || std::env::var("PLANTED").is_ok_and(|own| own == format!("{}:{}", place.file(), place.line()));
"""


def build(folder):
    """The tests' binary, in which $PLANTED names a condition by its file and line."""
    source = folder / "source"
    shutil.rmtree(source, ignore_errors=True)
    for name in ["crates", "python"]:
        shutil.copytree(ROOT / name, source / name)
    for path in [*ROOT.glob("*.toml"), ROOT / "Cargo.lock", ROOT / "README.md"]:
        shutil.copy2(path, source)
    conditions = source / CONDITIONS
    signature = r"pub fn (require|expect)\(holds: bool.*\{"
    text, count = re.subn(signature, lambda found: f"#[track_caller]\n{found[0]}{SWITCH}", conditions.read_text())
    assert count == 2, "`require` and `expect` have changed"
    conditions.write_text(text)
    # So that a second run builds only what has changed.
    shutil.copystat(ROOT / CONDITIONS, conditions)
    command = ["cargo", "test", "--no-run", "-p", "litesmith", "--test", "litesmith", "--message-format=json"]
    command += ["--target-dir", folder / "target"]
    built = subprocess.run(command, cwd=source, check=True, stdout=subprocess.PIPE, text=True)
    return next(filter(None, (json.loads(line).get("executable") for line in built.stdout.splitlines())))


def place_of(file, part):
    lines = (ROOT / PASSES / file).read_text().splitlines()
    numbers = [at for at, line in enumerate(lines, 1) if part in line and re.search(r"\b(require|expect)\(", line)]
    if len(numbers) != 1:
        sys.exit(f"{file} has {len(numbers)} conditions with `{part}`")
    return f"{PASSES / file}:{numbers[0]}"


def first_seeds_with_a_fault(binary, file, place):
    """Tries the patterns of all rewrites in `file`, with the condition at `place` planted."""
    functions = re.findall(r"fn (\w+)", (ROOT / PASSES / file).read_text())
    for seeds in SEEDS:
        settings = {"PLANTED": place, "SEEDS": seeds, "CASES": "passes/optimize/", "REWRITES": ",".join(functions)}
        command = [binary, "patterns/long", "--ignored"]
        if subprocess.run(command, env=os.environ | settings, capture_output=True).returncode:
            # The same programs must be right without the fault.
            unplanted = os.environ | settings | {"PLANTED": ""}
            if subprocess.run(command, env=unplanted, capture_output=True).returncode:
                sys.exit(f"the seeds {seeds} find a fault in {file} where none was planted")
            return seeds
    return None


def main():
    parser = argparse.ArgumentParser("python -m tests.random_graphs.planted", description=__doc__)
    parser.add_argument("parts", nargs="*", help="plant only the faults whose file or text holds one of these")
    parser.add_argument("--folder", type=Path, default=ROOT / "target/planted", help="for the copy and its build")
    arguments = parser.parse_args()
    faults = {f"{file}: {part}": (file, place_of(file, part)) for file, parts in FAULTS.items() for part in parts}
    chosen = [name for name in faults if any(part in name for part in arguments.parts or [""])]
    binary = build(arguments.folder.resolve())
    caught = 0
    for name in chosen:
        seeds = first_seeds_with_a_fault(binary, *faults[name])
        print(f"{f'caught by {seeds}' if seeds else 'MISSED':18}{name}", flush=True)
        caught += seeds is not None
    print(f"{caught} of {len(chosen)} planted faults were caught")
    return int(caught < len(chosen))


if __name__ == "__main__":
    sys.exit(main())
