# shellcheck shell=bash
# Each example's `run` sources this from the top of the repository.
. scripts/setup.sh

# Installs what is missing, and builds lqrouter and the example of that name.
build_example() {
    install_node
    if [ -z "$LQROUTER_BINARY" ]; then
        say "Building. The first time, this takes several minutes."
        cargo build --release --locked
        LQROUTER_BINARY=${CARGO_TARGET_DIR:-target}/release/lqrouter
    fi
    LQROUTER_BINARY=$(realpath "$LQROUTER_BINARY")
    export LQROUTER_BINARY
    [ node_modules/.package-lock.json -nt package-lock.json ] || npm ci
    npm run --silent build -w lqrouter -w "$1"
}
