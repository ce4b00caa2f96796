"""Solves a Parquet table of (id, grid), and writes (id, min_health, error_reason, error)."""

import argparse
from collections.abc import Iterable, Iterator

import pyarrow as pa
from pyspark.sql import SparkSession
from pyspark.sql.types import LongType, StringType, StructType

from dungeon_client import Client

GRID_TYPES = [f"array<array<{cell}>>" for cell in ("tinyint", "smallint", "int", "bigint")]
# Spark counts its batches in rows, and thousands of large grids do not fit its heap.
SMALL_BATCHES = {
    "spark.sql.parquet.columnarReaderBatchSize": "32",
    "spark.sql.execution.arrow.maxBytesPerBatch": "8m",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input")
    parser.add_argument("output")
    parser.add_argument("--server", required=True, help="a gRPC target, or a list such as A,B,C")
    parser.add_argument("--route", action="store_true", help="add the column moves")
    args = parser.parse_args()

    spark = SparkSession.builder.appName("dungeon-solver").getOrCreate()
    for name, value in SMALL_BATCHES.items():
        if not spark.sparkContext.getConf().contains(name):  # `--conf` has the last word.
            spark.conf.set(name, value)
    grids = spark.read.parquet(args.input).select("id", "grid")
    found = grids.schema["grid"].dataType.simpleString()
    if found not in GRID_TYPES:
        parser.error(f"the column grid is {found}; expected one of {', '.join(GRID_TYPES)}")
    schema = StructType([grids.schema["id"]]).add("min_health", LongType())
    schema.add("error_reason", StringType()).add("error", StringType())
    if args.route:
        schema.add("moves", StringType())

    def solve_partition(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Runs on an executor."""
        with Client(args.server) as client:
            for batch in batches:
                solved = client.solve_table(batch, route=args.route, errors="keep")
                yield solved.select(schema.names)

    grids.mapInArrow(solve_partition, schema).write.parquet(args.output)


if __name__ == "__main__":
    main()
