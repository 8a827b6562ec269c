"""How long does an explanation take? Times a command alone, under `cuprof --explain`, and under
`ncu --set full` on the kernels that cuprof has explained."""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

# ncu is stopped once it has taken this many times as long as cuprof.
NCU_TIME_FACTOR = 5


def seconds_of(command: list[str], limit: float | None = None) -> float:
    """Returns infinity if the command is still running after `limit` seconds."""
    timeout = ["timeout", "--kill-after=5", str(limit)] if limit else []
    start = time.perf_counter()
    finished = subprocess.run(
        [*timeout, *command], capture_output=True, text=True, check=False
    )
    seconds = time.perf_counter() - start
    if limit and seconds >= limit:
        return float("inf")
    if finished.returncode != 0:
        raise SystemExit(f"{command} failed:\n{finished.stdout}{finished.stderr}")
    return seconds


def explained_symbols(cuprof: str, recording: Path) -> list[str]:
    report = subprocess.check_output([cuprof, "report", "--json", recording])
    return [row["symbol"] for row in json.loads(report)["explanations"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cuprof", default="cuprof")
    parser.add_argument("command", nargs="+")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        recording = Path(folder, "explained.cuprof")
        alone = seconds_of(args.command)
        cuprof = [args.cuprof, "--explain", "-o", str(recording), "--"]
        explained = seconds_of([*cuprof, *args.command])
        symbols = explained_symbols(args.cuprof, recording)
    ncu = ["ncu", "--set=full", "--clock-control=none", "--kernel-name-base=mangled"]
    ncu += [f"--kernel-name=regex:^({'|'.join(symbols)})$"]
    limit = NCU_TIME_FACTOR * explained

    print("| The command runs | Seconds |\n| --- | --- |")
    print(f"| alone | {alone:.1f} |")
    print(f"| under `--explain`, on {len(symbols)} kernels | {explained:.1f} |")
    seconds = seconds_of([*ncu, *args.command], limit)
    shown = f"{seconds:.1f}" if seconds < limit else f"stopped at {limit:.1f}"
    print(f"| under ncu, on each launch of those kernels | {shown} |")


if __name__ == "__main__":
    main()
