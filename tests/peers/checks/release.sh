#!/usr/bin/env bash
# Finishes a job that each release left half done.
source "$(dirname "$0")/../lib.sh"
begin_check

# check_resume ARGUMENT...: a limit on file size stops the released command in the middle of a line,
# as a full disk would, and this tree finishes the job.
check_resume() {
    local lines
    rm -f whole.jsonl* half.jsonl*
    "$RELEASE_BIN/dungeon" batch "$@" --output whole.jsonl
    (ulimit -c 0 -f 1000 && refused "$RELEASE_BIN/dungeon" batch "$@" --output half.jsonl)
    lines=$(wc -l <half.jsonl)
    ((0 < lines && lines < $(wc -l <whole.jsonl))) ||
        fail "the released command left $lines lines; expected a part"
    dungeon batch "$@" --output half.jsonl --resume
    cmp half.jsonl whole.jsonl
}

for commit in "${RELEASES[@]}"; do
    echo "== $commit"
    need_release "$commit"
    mkdir -p "$SCRATCH/$commit/job"
    cd "$SCRATCH/$commit" || exit
    "$RELEASE_BIN/dungeon" generate --count 50000 --size 5 >job/levels.jsonl
    check_resume job/levels.jsonl --route
    # The first release had no folders and no --flat.
    if [[ $commit != "${RELEASES[0]}" ]]; then
        check_resume job --route --flat
    fi
done
