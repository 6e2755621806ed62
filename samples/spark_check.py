"""Exports logs, runs spark_job.py on the export in local mode, and compares with `sselog sql`.

    python samples/spark_check.py [LOG ...]

It needs pyspark and Java. Without a log it makes those of two hosts, and exports each twice:
first with streams still running. The exit code is 1 if the two answers differ.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession
from spark_job import per_model

SAMPLES = Path(__file__).parent
RECORDS = 30_000


def sselog(*arguments: object) -> str:
    command = [sys.executable, "-m", "sselog", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def export_sample_logs(folder: Path, export: Path) -> list[Path]:
    logs = [folder / "host1.jsonl", folder / "host2.jsonl"]
    generator = [sys.executable, SAMPLES.parent / "benchmarks" / "sample_log.py"]
    for records in (RECORDS // 2, RECORDS):
        for seed, log in enumerate(logs):
            subprocess.run([*generator, log, str(records), "--seed", str(seed)], check=True)
            sselog("export", export, "--log", log)
    return logs


def by_spark(export: Path) -> list[dict[str, Any]]:
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    local = {
        "spark.master": "local[2]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(export.with_name("warehouse")),
    }
    with SparkSession.builder.config(map=local).getOrCreate() as spark:
        return [row.asDict() for row in per_model(spark, str(export)).collect()]


def by_sql(logs: list[Path]) -> list[dict[str, Any]]:
    query = SAMPLES / "queries" / "per_model.sql"
    printed = sselog("sql", "--json", "--file", query, *(f"--log={log}" for log in logs))
    return [json.loads(line) for line in printed.split("\n")[:-1]]


def agree(ours: dict[str, Any], theirs: dict[str, Any]) -> bool:
    def same(one: Any, other: Any) -> bool:
        return math.isclose(one, other) if type(one) is type(other) is float else one == other

    return ours.keys() == theirs.keys() and all(same(ours[key], theirs[key]) for key in ours)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        export, logs = Path(folder, "export"), [Path(given) for given in sys.argv[1:]]
        for log in logs:
            sselog("export", export, "--log", log)
        logs = logs or export_sample_logs(Path(folder), export)
        if not (expected := by_sql(logs)):
            sys.exit("there is no stream from a model to compare")
        found = by_spark(export)
    for row in found:
        print(json.dumps(row))
    if len(found) != len(expected) or not all(map(agree, expected, found)):
        sys.exit("sselog sql has another answer:\n" + "\n".join(map(json.dumps, expected)))
    print(f"Spark and sselog sql agree on {len(found)} models")


if __name__ == "__main__":
    main()
