#!/usr/bin/env bash
# The README's commands print what it shows. The `python` check runs its Python, .ci/run its tests
# and .ci/install its installation.
source "$(dirname "$0")/../lib.sh"
begin_check
need_conda grpcurl grpcurl
start_server

# check_console TEXT: runs the first command of the block with this text, and compares its output.
check_console() {
    local block command shown
    block=$(doc_block README.md "$1" | sed '2,${/^\$ /,$d}')
    # A command goes on over the indented lines that follow it.
    command=$(awk 'NR > 1 && !/^    / { exit } { sub(/^\$ /, ""); print }' <<<"$block")
    shown=$(tail -n +"$(($(wc -l <<<"$command") + 1))" <<<"$block")
    command=${command/cargo run --release --/dungeon}
    expect_equal "$(eval "${command/localhost:50051/$ADDRESS}")" "$shown"
}

check_console 'cargo run'
check_console 'DungeonService/Solve'
check_console 'DungeonService/SolveBatch'

ln -s "$ROOT/examples" "$SCRATCH/examples"
cd "$SCRATCH" || exit
eval "$(doc_block README.md 'dungeon batch')"
# A column can be read back by taking it for the ids.
expect_equal "$(dungeon batch scored.parquet --id-column min_health | grep -oP '"id":\K\d+' | xargs)" \
    "7 5 150"
