#!/usr/bin/env bash
# The Python package with the newest and the oldest libraries, its docs, and its example.
# shellcheck source=tests/peers/clients/lib.sh
source "$(dirname "$0")/../clients/lib.sh"
begin_check
need_apt openssl procps
enter_copy
tests=$ROOT/clients/python/tests

need_python python-newest newest grpcio-tools pandas polars duckdb gevent
clients/python/update-schema fresh.binpb
cmp fresh.binpb clients/python/src/dungeon_client/schema.binpb ||
    fail "the package's copy of the schema is stale; run clients/python/update-schema"

enter_venv
check_example "$(documented Python sh)"
check_other_targets
run_pytest "$tests" "$ROOT/tests/peers/clients/test_service_config.py"

oldest_polars=$(grep -oP '^OLDEST_POLARS = "\K[\d.]+' clients/python/src/dungeon_client/_lazy_polars.py)
need_python python-oldest-polars newest "polars==$oldest_polars"
enter_venv
pip install --quiet --no-deps ./clients/python
run_pytest "$tests/test_lazy_polars.py"

pip wheel --quiet --no-deps --wheel-dir dist ./clients/python
need_python python-oldest oldest grpcio-tools gevent
enter_venv
pip install --quiet --no-index dist/*.whl
run_pytest "$tests" --ignore="$tests"/test_{dataframes,table,lazy_polars,docs}.py

# From git, with nothing but what the package requires, and with Polars but no PyArrow.
python -m venv bare
bare/bin/pip install --quiet --no-compile "git+file://$ROOT#subdirectory=clients/python" polars
expect_contains "$(refused bare/bin/python -c 'import pyarrow')" "No module named"
expect_equal "$(bare/bin/python -c '
import polars
from dungeon_client import Client
with Client.local() as client:
    print(client.solve_many(polars.Series([[[-6]], [[1, -2]]]), route=True).moves)')" "['', 'R']"
