#!/usr/bin/env bash
# The Node example.
# shellcheck source=tests/peers/clients/lib.sh
source "$(dirname "$0")/../clients/lib.sh"
begin_check
command -v npm >/dev/null || need_conda node nodejs=22
enter_copy

check_example "$(documented Node sh)"
check_other_targets

cd examples/node

# A batch loses and repeats nothing when its server is killed or drained, and then replaced. The
# example stops itself at its first line about the batch, so that the call is open at that moment.
cat >"$SCRATCH/pause.cjs" <<'END'
const log = console.log;
console.log = (line) => {
  log(line);
  if (line.startsWith("level-500")) process.kill(process.pid, "SIGSTOP");
};
END
export DUNGEON_SERVER
for signal in KILL TERM; do
    DUNGEON_SERVER=127.0.0.1:$(free_port)
    DUNGEON_LISTEN=$DUNGEON_SERVER start_server --drain-timeout 500ms
    old_server=$PID
    spawn example node --require "$SCRATCH/pause.cjs" main.js
    example=$PID example_log=$LOG
    wait_for "the batch to begin" has_logged level-500
    kill "-$signal" "$old_server"
    wait "$old_server" 2>/dev/null || true
    kill -CONT "$example"
    wait_for "the call to break" has_logged "resuming at item"
    DUNGEON_LISTEN=$DUNGEON_SERVER start_server
    wait "$example"
    expect_equal "$(grep -v '^resuming at item [1-9]' "$example_log")" \
        "$(documented "Calling it from your language" text)"
done

# A healthy batch outlasts its call's deadline. The first call gets 5 s and not a minute, and the
# example is held at its first line about the batch until they have gone.
cat >late.mjs <<'END'
import { dungeon } from "./schema.js";
const client = dungeon.v1.DungeonService.prototype;
const solveBatch = client.solveBatch;
client.solveBatch = function () {
  client.solveBatch = solveBatch;
  return this.solveBatch({ deadline: Date.now() + 5_000 });
};
const log = console.log;
console.log = (line) => {
  log(line);
  if (line.startsWith("level-500")) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5_000);
};
END
expect_equal "$(node --import ./late.mjs main.js 2>late.log)" \
    "$(documented "Calling it from your language" text)"
expect_contains "$(<late.log)" DEADLINE_EXCEEDED

# Cells that the encoder would change in silence.
to_grid() { node --input-type=module -e "import { toGrid } from './grid.js'; toGrid([[0], [$1]])"; }
to_grid "-(2 ** 31), 2 ** 31 - 1, -0"
for cell in 1.5 NaN null 2147483648 -2147483649 '"7"'; do
    expect_contains "$(refused to_grid "0, $cell")" "row 2, column 2 is ${cell//\"/}; expected"
done
