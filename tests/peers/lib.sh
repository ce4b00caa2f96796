# shellcheck shell=bash
# Helpers for the checks beside it. Sourcing this file starts nothing and sets no trap.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
PEERS_CACHE=${PEERS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/dungeon-peers}
# The commit of each release, oldest first.
# shellcheck disable=SC2034 # The checks read it.
RELEASES=(cb498d2 063c564 4e2ba7a)

fail() {
    echo "error: $*" >&2
    exit 1
}

# --- Installing. Each of these does nothing when what it names is already there.

# need_apt PACKAGE...: installs from Debian, system-wide.
need_apt() {
    local package missing=()
    for package; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>&1) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    { apt_as_root update && apt_as_root install --no-install-recommends "${missing[@]}"; } >&2 ||
        fail "apt-get could not install ${missing[*]}"
}

# need_promtool: only unpacks Debian's package, since installing it would start a Prometheus.
need_promtool() { install_once unpack_promtool "$PEERS_CACHE/promtool" promtool; }

# need_conda NAME SPEC...: installs from conda-forge into a folder NAME, whose bin joins PATH.
need_conda() { install_once create_conda "$PEERS_CACHE/conda/$1" "${@:2}"; }

# need_pip NAME SPEC...: installs from PyPI into a virtual environment NAME, whose bin joins PATH.
need_pip() { install_once create_venv "$PEERS_CACHE/pip/$1" "${@:2}"; }

# need_cargo_about: installs the tool that gathers licences, in the version that the image uses.
need_cargo_about() {
    install_once build_crate "$PEERS_CACHE/cargo-about" --features cli \
        "$(grep -o 'cargo-about@[0-9.]*' "$ROOT/Dockerfile")"
}

# need_release COMMIT: builds one of RELEASES from git history. Sets RELEASE_BIN to its programs.
# shellcheck disable=SC2034 # The checks read it.
need_release() {
    local PATH=$PATH
    install_once build_commit "$PEERS_CACHE/release/$1" "$1"
    RELEASE_BIN=$PEERS_CACHE/release/$1/bin
}

# build_crate FOLDER ARGUMENT...: lightly optimised, since building takes longer than any use here.
build_crate() {
    CARGO_PROFILE_RELEASE_LTO=off CARGO_PROFILE_RELEASE_OPT_LEVEL=1 \
        cargo install --quiet --locked --root "$@"
}

# build_commit FOLDER COMMIT: unoptimised, since only its behaviour is in question.
build_commit() {
    mkdir -p "$1/source" && git -C "$ROOT" archive "$2" | tar -x -C "$1/source" &&
        cargo install --quiet --locked --debug --config profile.dev.opt-level=0 \
            --path "$1/source" --root "$1" && rm -r "$1/source"
}

apt_as_root() {
    command -v apt-get >/dev/null || fail "this check installs from Debian, but apt-get is missing"
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=900)
    ((EUID == 0)) || apt=(sudo "${apt[@]}")
    mkdir -p "$PEERS_CACHE"
    # apt-get waits for dpkg's lock, but not for its own on the lists and downloads.
    flock --close "$PEERS_CACHE/apt.lock" "${apt[@]}" "$@"
}

unpack_promtool() {
    apt_as_root update && mkdir "$1" && cd "$1" || return
    # Up to Debian 12 it is part of the prometheus package.
    { apt-get -qq download promtool 2>/dev/null || apt-get -qq download prometheus; } &&
        dpkg-deb --extract ./*.deb . && ln -s usr/bin bin
}

create_conda() {
    command -v micromamba >/dev/null ||
        fail "this check installs ${*:2} from conda-forge with micromamba; put that on PATH first"
    MAMBA_ROOT_PREFIX=$PEERS_CACHE/mamba \
        micromamba create -q -y --override-channels -c conda-forge -p "$@"
}

create_venv() {
    python3 -m venv "$1" && "$1/bin/pip" install -q --disable-pip-version-check "${@:2}"
}

# install_once CREATE FOLDER SPEC...: fills the folder afresh unless it holds these very specs.
install_once() {
    local create=$1 folder=$2
    shift 2
    mkdir -p "$(dirname "$folder")"
    (
        flock 9
        [[ -f $folder/.installed && $(<"$folder/.installed") == "$*" ]] && exit
        rm -rf "$folder"
        "$create" "$folder" "$@" && echo "$*" >"$folder/.installed"
    ) 9>"$folder.lock" >&2 || fail "could not install $*"
    PATH=$folder/bin:$PATH
}

# From here Cargo's dev profile is not optimised, and builds in a folder of its own, where it
# neither waits for `cargo test` nor replaces its programs.
build_unoptimised() {
    export CARGO_PROFILE_DEV_OPT_LEVEL=0 CARGO_TARGET_DIR=$ROOT/target/unoptimised
}

# Sets DUNGEON_BIN, building a release unless it is set, and puts both programs on PATH.
find_binaries() {
    if [[ -z ${DUNGEON_BIN:-} ]]; then
        (cd "$ROOT" && cargo build --locked --release --bins --target-dir target) ||
            fail "the release build failed"
        DUNGEON_BIN=$ROOT/target/release
    fi
    [[ -x $DUNGEON_BIN/dungeon && -x $DUNGEON_BIN/dungeon-server ]] ||
        fail "DUNGEON_BIN is $DUNGEON_BIN; expected a folder with dungeon and dungeon-server"
    DUNGEON_BIN=$(cd "$DUNGEON_BIN" && pwd)
    export DUNGEON_BIN PATH=$DUNGEON_BIN:$PATH
}

# --- Running.

# Every check calls this first. From here any failing command fails the check, the working folder
# is the repository, and SCRATCH is an empty folder that goes when the check ends.
begin_check() {
    set -Eeuo pipefail
    shopt -s inherit_errexit
    find_binaries
    cd "$ROOT"
    SCRATCH=$(mktemp -d)
    # A check adds the id of any process of its own that is not its direct child.
    STRAYS=()
    # The caller's own settings must not send a check anywhere but loopback.
    local name
    for name in "${!DUNGEON_@}" "${!OTEL_@}" RUST_LOG; do
        [[ $name == DUNGEON_BIN ]] || unset "$name"
    done
    export no_proxy=127.0.0.1,localhost${no_proxy:+,$no_proxy}
    trap 'echo "error: ${BASH_SOURCE[0]##*/}:$LINENO: $BASH_COMMAND" >&2' ERR
    trap end_check EXIT
}

# Ends what the check left running, and shows the end of each log if it failed.
end_check() {
    local status=$? pid log
    set +e
    trap - ERR
    for pid in "${STRAYS[@]}" $(jobs -p); do
        kill -KILL "$pid"
        wait "$pid"
    done 2>/dev/null
    for log in "$SCRATCH"/*.log; do
        [[ $status != 0 && -s $log ]] && echo "--- ${log##*/}" && tail -n 15 "$log"
    done
    rm -rf "$SCRATCH"
    exit "$status"
}

# spawn NAME COMMAND...: runs it in the background until the check ends. Sets PID, and LOG to the
# file that takes its output.
spawn() {
    LOG=$(mktemp "$SCRATCH/$1.XXX.log")
    "${@:2}" >"$LOG" 2>&1 &
    PID=$!
}

# start_server [FLAG...]: starts dungeon-server on free loopback ports, or on DUNGEON_LISTEN if
# that is set. Sets ADDRESS and ADMIN_ADDRESS, as well as PID and LOG.
start_server() {
    DUNGEON_LISTEN=${DUNGEON_LISTEN:-127.0.0.1:0} DUNGEON_ADMIN_LISTEN=127.0.0.1:0 \
        spawn server dungeon-server "$@"
    await_server
}

# Waits for the server that was spawned last to listen, and sets ADDRESS and ADMIN_ADDRESS.
# shellcheck disable=SC2034 # The checks read them.
await_server() {
    wait_for "the server to listen" has_logged listening
    wait_for "the admin port" has_logged admin_address
    ADDRESS=$(grep -oP '\baddress(=|":")\K[^ "]+' "$LOG")
    ADMIN_ADDRESS=$(grep -oP '\badmin_address(=|":")\K[^ "]+' "$LOG")
}

# has_logged TEXT: whether the process that was spawned last has. Fails the check if it has ended.
has_logged() {
    grep -qF "$1" "$LOG" && return
    kill -0 "$PID" 2>/dev/null || fail "${LOG##*/} ended without '$1'"
    return 1
}

# wait_for WHAT COMMAND...: repeats the command until it succeeds, for at most two minutes.
wait_for() {
    local deadline=$((SECONDS + 120))
    until "${@:2}" >/dev/null; do
        ((SECONDS < deadline)) || fail "gave up waiting for $1"
        sleep 0.1
    done
}

# metric ADMIN_ADDRESS SERIES: prints the value of one series, such as dungeon_open_calls.
metric() {
    curl -fsS "http://$1/metrics" | awk -v series="$2" '$1 == series { print $2 }'
}

# Prints a free loopback port, for a peer that cannot pick its own. It is below those that the
# kernel hands out, so no connection takes it meanwhile.
free_port() {
    local port
    until
        port=$((10000 + SRANDOM % 22000))
        ! grep -qs ":$(printf %04X "$port") " /proc/net/tcp /proc/net/tcp6
    do :; done
    echo "$port"
}

# doc_block PAGE TEXT: prints the first fenced block of the page that has this text in it.
doc_block() {
    awk -v text="$2" '
        /^```/ && inside && index(block, text) { printf "%s", block; found = 1; exit }
        /^```/ { inside = !inside; block = ""; next }
        { block = block $0 "\n" }
        END { exit !found }' "$ROOT/$1" || fail "$1 has no block with '$2'"
}

# refused COMMAND...: prints all that the command says, and fails the check if it succeeds.
refused() {
    if "$@" 2>&1; then fail "line ${BASH_LINENO[0]}: '$*' succeeded; expected it to fail"; fi
}

# expect_equal FOUND EXPECTED
expect_equal() {
    [[ $1 == "$2" ]] || fail "line ${BASH_LINENO[0]}: found '$1'; expected '$2'"
}

# expect_contains TEXT PART
expect_contains() {
    [[ $1 == *"$2"* ]] || fail "line ${BASH_LINENO[0]}: found '$1'; expected '$2' in it"
}
