#!/usr/bin/env python3
"""Compares the rollup example with a computation that shares no code with it, on two real files.

Usage: check_rollup.py ROLLUP DATA_FOLDER
"""

import csv
import gzip
import json
import math
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from functools import reduce
from pathlib import Path
from zoneinfo import ZoneInfo

MINUTE, HOUR, DAY = 60_000, 3_600_000, 86_400_000
TAXI, QUAKES = "nyc-taxi-2019-03.csv", "usgs-earthquakes-2018-02.jsonl"

Row = tuple[int, str, Decimal]
Windows = dict[tuple[str, int, int], tuple[int, float]]


@dataclass
class Case:
    file: str
    time: str
    key: str
    value: str
    window: int
    slide: int
    out_of_order: int
    zone: str = "UTC"


CASES = [
    Case(TAXI, "pickup", "pickup_borough", "total", HOUR, HOUR, 2 * HOUR),
    Case(TAXI, "pickup", "payment", "tip", HOUR, 10 * MINUTE, 2 * HOUR),
    Case(TAXI, "pickup", "pickup_zone", "distance", 10 * MINUTE, 10 * MINUTE, 0),
    # The clocks went forward on the 10th.
    Case(TAXI, "pickup", "pickup_borough", "total", DAY, DAY, 2 * HOUR, "America/New_York"),
    Case(QUAKES, "properties.time", "properties.net", "properties.mag", 2 * DAY, DAY, DAY, "Asia/Kolkata"),
    Case(QUAKES, "properties.time", "properties.net", "properties.mag", HOUR, HOUR, 7 * DAY),
    Case(QUAKES, "properties.time", "properties.alert", "properties.felt", DAY, 5 * HOUR, 7 * DAY),
    Case(QUAKES, "properties.time", "properties.net", "properties.mag", 6 * HOUR, HOUR, HOUR),
]


def read(path: Path, case: Case) -> list[Row]:
    fields = case.time, case.key, case.value
    with path.open(newline="", encoding="utf-8") as file:
        if path.suffix == ".csv":
            rows = [[row[field] for field in fields] for row in csv.DictReader(file)]
            for row in rows:
                time = datetime.fromisoformat(row[0]).replace(tzinfo=ZoneInfo(case.zone))
                row[0] = int(time.timestamp()) * 1000
        else:
            records = [json.loads(line, parse_float=Decimal) for line in file]
            rows = [[reduce(dict.get, f.split("."), record) for f in fields] for record in records]
    return [(time, key or "", Decimal(value or 0)) for time, key, value in rows]


def windows_of(time: int, case: Case) -> list[tuple[int, int]]:
    """The starts and ends. They are multiples of the slide on the zone's clocks."""
    zone, epoch = ZoneInfo(case.zone), datetime.fromisoformat("1970-01-01")

    def instant(local: int) -> int:
        return int((epoch + timedelta(milliseconds=local)).replace(tzinfo=zone).timestamp()) * 1000

    shown = datetime.fromtimestamp(time / 1000, zone).replace(tzinfo=None)
    local = (shown - epoch) // timedelta(milliseconds=1)
    starts = range(local - local % case.slide, local - case.window, -case.slide)
    return [(instant(start), instant(start + case.window)) for start in starts]


def compute(rows: list[Row], case: Case) -> tuple[Windows, int]:
    """Flink's rules, a record at a time. Gives the windows and the number of late records."""
    values: dict[tuple[str, int, int], list[Decimal]] = defaultdict(list)
    watermark, late = -math.inf, 0
    for time, key, value in rows:
        still_open = [(start, end) for start, end in windows_of(time, case) if end - 1 > watermark]
        for start, end in still_open:
            values[key, start, end].append(value)
        late += not still_open
        watermark = max(watermark, time - case.out_of_order - 1)
    return {window: (len(each), float(sum(each))) for window, each in values.items()}, late


def run(rollup: str, path: Path, case: Case, flags: list[str], output: Path | None) -> tuple[str, int]:
    """Gives the lines and the number of late records."""
    command = [rollup, str(path), "--time", case.time, "--key", case.key, "--sum", case.value]
    command += ["--window", f"{case.window}ms", "--out-of-order", f"{case.out_of_order}ms"]
    command += ["--slide", f"{case.slide}ms"] if case.slide != case.window else []
    command += ["--time-zone", case.zone] if case.zone != "UTC" else []
    command += ["--output", str(output)] if output else []
    done = subprocess.run(command + flags, check=False, capture_output=True, encoding="utf-8", timeout=120)
    late = re.search(r"^(\d+) records? (was|were) late", done.stderr, re.MULTILINE)
    if done.returncode != 0 or not late:
        sys.exit(f"{' '.join(command + flags)} failed:\n{done.stderr}")
    parts = [part.read_text("utf-8") for part in output.glob("[!.]*")] if output else []
    return done.stdout + "".join(parts), int(late[1])


def difference(found: tuple[str, int], expected: tuple[Windows, int]) -> str | None:
    (text, late), (windows, expected_late) = found, expected
    if late != expected_late:
        return f"{late} records were late, not {expected_late}"
    missing = dict(windows)
    for line in map(json.loads, text.splitlines()):
        count, total = missing.pop((line["key"], line["start"], line["end"]), (None, None))
        if line["count"] != count or not math.isclose(line["sum"], total, abs_tol=1e-9):
            return f"{line} should have count {count} and sum {total}"
    return f"{len(missing)} windows are missing" if missing else None


def main(rollup: str, data: Path, scratch: Path) -> int:
    runs = failures = 0
    for number, case in enumerate(CASES):
        path, packed = data / case.file, scratch / f"{case.file}.gz"
        packed.write_bytes(gzip.compress(path.read_bytes()))
        expected = compute(read(path, case), case)
        ways: list[tuple[Path, list[str], Path | None]] = [
            (path, ["-p", subtasks, "-D", f"pipeline.operator-chaining.enabled={chained}"], None)
            for subtasks in ("1", "2", "5")
            for chained in ("true", "false")
        ]
        checkpoints = ["-p", "2", "--checkpoint-dir", str(scratch / f"state-{number}")]
        ways.append((packed, checkpoints, scratch / f"out-{number}"))
        for source, flags, output in ways:
            runs += 1
            if problem := difference(run(rollup, source, case, flags, output), expected):
                failures += 1
                print(f"{case} {' '.join(flags)}: {problem}")
    print(f"{runs - failures} of {runs} runs agree")
    return int(failures > 0)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(sys.argv[1], Path(sys.argv[2]), Path(folder)))
