#!/usr/bin/env bash
# grpcurl finds and makes every call by reflection alone.
source "$(dirname "$0")/../lib.sh"
begin_check
need_conda grpcurl grpcurl
need_apt jq
start_server

call() { grpcurl -plaintext -d "$2" "$ADDRESS" "dungeon.v1.DungeonService/$1"; }

expect_contains "$(grpcurl -plaintext "$ADDRESS" list)" dungeon.v1.DungeonService
expect_contains "$(grpcurl -plaintext "$ADDRESS" describe dungeon.v1.DungeonService.Solve)" \
    "Solves one grid."
expect_equal "$(grpcurl -plaintext "$ADDRESS" grpc.health.v1.Health/Check | jq -r .status)" SERVING
expect_equal "dungeon-server $(call GetInfo '{}' | jq -r .version)" "$(dungeon-server --version)"

grid='{"rows": [{"cells": [-2, -3, 3]}, {"cells": [-5, -10, 1]}, {"cells": [10, 30, -5]}]}'
reply=$(call Solve "{\"grid\": $grid, \"with_route\": true}")
expect_equal "$(jq -c '.solution | [.minHealth, .route.moves]' <<<"$reply")" '["7","RRDD"]'

reply=$(call SolveBatch "{\"items\": [{}]} {\"items\": [{\"grid\": $grid}]}")
expect_equal "$(jq -sc '[.[].results[] | .error.reason // .solution.minHealth]' <<<"$reply")" \
    '["EMPTY_GRID","7"]'

# One room, and in base64 the cells -2 and -3.
room='"rows": 1, "cols": 1, "cell_type": "CELL_TYPE_INT8"'
reply=$(call SolveStack "{\"count\": 2, \"grids\": {$room, \"cells\": \"/v0=\"}}")
expect_equal "$(jq -c .minHealth <<<"$reply")" '["3","4"]'
reply=$(call SolveLarge "{\"total_rows\": 2, \"first_row\": 1, \"band\": {$room, \"cells\": \"/g==\"}}
    {\"band\": {$room, \"cells\": \"/Q==\"}}")
expect_equal "$(jq -r .solution.minHealth <<<"$reply")" 6

# Reflection knows the type of an error's details too.
reply=$(refused call Solve '{"grid": {"rows": [{"cells": [1, 2]}, {"cells": [3]}]}}')
expect_contains "$reply" "Code: InvalidArgument"
expect_contains "$reply" '"reason": "RAGGED_GRID"'
