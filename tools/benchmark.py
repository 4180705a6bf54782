"""Time a config's last stage beside plain PyTorch. docs/performance.md explains the figures."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

from mmuda.cli.options import add_recipe_options
from mmuda.files import write_json

COLUMNS = {
    "seconds_per_iter": ("s / iteration", ".4g"),
    "peak_mb": ("Peak MB", ".0f"),
    "gflops_per_second": ("GFLOP/s", ".0f"),
    "data_wait": ("Data wait", ".1%"),
    "inference_seconds": ("s / prediction", ".3g"),
    "relative_time": ("Time / mmuda's", ".2f"),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add_recipe_options(parser)
    add("--scale", type=float, default=1.0, metavar="F", help="multiplies the images' sides")
    add(
        "--against",
        nargs="*",
        choices=["literal", "bare", "pytorch-adapt"],
        default=["literal"],
        help="what to time beside mmuda; default: literal",
    )
    add("--rounds", type=int, default=2, metavar="N", help="processes of each; default: 2")
    add("--json", type=Path, metavar="FILE", help="also write the figures here")
    options = parser.parse_args()
    if not options.scale > 0 or options.rounds < 1 or (options.iters or 1) < 1:
        parser.error("--scale, --rounds and --iters must be above 0")
    return options


def measure(contender: str, options: dict[str, Any]) -> dict[str, Any]:
    """In a new process. This one imports no torch: a child's peak memory starts at its parent's."""
    path = filter(None, (str(Path(__file__).parent), os.environ.get("PYTHONPATH")))
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(path)}
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "speed", contender, folder]
        run = subprocess.run(command, input=json.dumps(options), text=True, env=environment)
        if run.returncode:
            sys.exit(run.returncode if run.returncode > 0 else f"{contender} was killed.")
        return json.loads(Path(folder, "figures.json").read_bytes())


def summarise(rounds: list[dict[str, Any]]) -> dict[str, Any]:
    """Medians, but the largest peak. `rounds` keeps each round's time, to show the spread."""
    summary = dict(rounds[0])
    for key in COLUMNS:
        if summary.get(key) is not None:
            summary[key] = (max if key == "peak_mb" else median)(r[key] for r in rounds)
    return summary | {"rounds": [figures["seconds_per_iter"] for figures in rounds]}


def table(results: dict[str, dict[str, Any]]) -> str:
    rows = [["", *(title for title, _ in COLUMNS.values())], ["---"] * (len(COLUMNS) + 1)]
    for name, figures in results.items():
        cells = ((figures.get(key), style) for key, (_, style) in COLUMNS.items())
        rows.append([name, *("" if v is None else format(v, style) for v, style in cells)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main() -> None:
    options = vars(parse_arguments())
    json_file, count = options.pop("json"), options.pop("rounds")
    rounds: dict[str, list] = {name: [] for name in ("mmuda", *options.pop("against"))}
    for number in range(1, count + 1):
        for name, done in rounds.items():
            shapes = rounds["mmuda"][0]["shapes"] if rounds["mmuda"] else None
            done.append(measure(name, options | {"shapes": shapes}))
            print(f"round {number}, {name}: {done[-1]['seconds_per_iter']:.4g} s", flush=True)
    results = {name: summarise(done) for name, done in rounds.items()}
    for figures in results.values():
        figures["relative_time"] = (
            figures["seconds_per_iter"] / results["mmuda"]["seconds_per_iter"]
        )
    print(f"\n{results['mmuda']['device']}; batches of {results['mmuda']['shapes']}\n")
    print(table(results))
    if json_file:
        write_json(json_file, results)


if __name__ == "__main__":
    main()
