#!/usr/bin/env bash
# Datasets that PyArrow, Polars, DuckDB, pandas, Delta and Iceberg write today, and the output as
# their readers load it. It also runs the guide's nightly job on good and bad nights.
source "$(dirname "$0")/../lib.sh"
begin_check

need_pip datasets deltalake duckdb numpy pandas polars pyarrow "pyiceberg[sql-sqlite]" pytest zstandard
NIGHTLY_JOB=$(doc_block docs/batch.md 'dungeon batch night/')
export NIGHTLY_JOB
pytest -q -p no:cacheprovider --basetemp "$SCRATCH/pytest" \
    tests/peers/test_datasets.py tests/peers/test_scored.py
