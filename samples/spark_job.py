"""Latency percentiles and token totals per model, from the folder that `sselog export` fills.

    spark-submit samples/spark_job.py EXPORT

It prints one JSON object per model. EXPORT is any path or URL that the cluster can read.
"""

import json
import sys

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as f

PERCENTILES = (50, 95, 99)


def per_model(spark: SparkSession, export: str) -> DataFrame:
    streams = spark.read.parquet(f"{export}/streams")
    # What an agent serves repeats what it has received.
    received = streams.where(~f.col("direction").eqNullSafe("served") & f.col("model").isNotNull())
    latencies = [
        f.percentile(f"{figure}_ms", percent / 100).alias(f"{figure}_p{percent}")
        for figure in ("first_token", "duration")
        for percent in PERCENTILES
    ]
    tokens = [f.sum(name).alias(name) for name in ("input_tokens", "output_tokens")]
    totals = received.groupBy("model").agg(f.count("*").alias("streams"), *latencies, *tokens)
    return totals.orderBy("model")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with SparkSession.builder.appName("sselog per model").getOrCreate() as session:
        for row in per_model(session, sys.argv[1]).collect():
            print(json.dumps(row.asDict()))
