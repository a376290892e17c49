# shellcheck shell=bash
# Installs what a build needs and is missing. Source it before running cargo yourself, to share one build
# cache with scripts/run and scripts/test:  . scripts/setup.sh

say() { echo "==> $*" >&2; }

has() { command -v "$1" >/dev/null; }

as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

# Installs those of the Debian packages that are missing. Other systems get a list to check.
install_packages() {
    local package missing=()
    if ! has apt-get; then
        say "This is not Debian or Ubuntu. Make sure that you have the equivalent of: $*"
        return
    fi
    for package; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
    done
    [ ${#missing[@]} = 0 ] && return
    say "Installing ${missing[*]}"
    as_root apt-get update -qq &&
        as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

install_rust() {
    local bin=${CARGO_HOME:-$HOME/.cargo}/bin
    has cargo || export PATH=$bin:$PATH
    has cargo && return
    say "Installing Rust with rustup, in ${bin%/bin}"
    install_packages ca-certificates curl &&
        curl --proto '=https' --tlsv1.2 -sSf https://sh.rustup.rs | sh -s -- -y --no-modify-path && has cargo
}

has_node() {
    has node && has npm && node -e 'const [a, b] = process.versions.node.split("."); process.exit(+(a * 1000 + +b < 20019))'
}

# Only the npm packages need it. Debian 12 and Ubuntu 24.04 have Node 18, which is too old.
install_node() {
    local folder=${XDG_CACHE_HOME:-$HOME/.cache}/lqrouter-node conda
    has_node && return
    export PATH=$folder/bin:$PATH
    for conda in micromamba mamba conda; do
        if ! has_node && has "$conda"; then
            say "Fetching Node from conda-forge into $folder"
            "$conda" create -y -q -p "$folder" -c conda-forge 'nodejs>=22' >&2 || say "$conda could not fetch it"
            hash -r
        fi
    done
    if ! has_node && [ "$(uname)" = Linux ]; then
        local name=node-v24.11.0-linux-$(uname -m | sed 's/x86_64/x64/; s/aarch64/arm64/')
        say "Fetching $name into $folder"
        install_packages ca-certificates curl && mkdir -p "$folder" &&
            curl -fsSL "${NODEJS_ORG_MIRROR:-https://nodejs.org/dist}/v24.11.0/$name.tar.gz" |
            tar -xz -C "$folder" --strip-components=1 || say "That failed"
        hash -r
    fi
    has_node && return
    say "This needs Node 20.19 or later, with npm. Install it from https://nodejs.org, or put micromamba on the PATH."
    return 1
}

has_postgres() { [ -x "/usr/lib/postgresql/$1/bin/initdb" ] || [ -x "/opt/lqrouter/postgresql/$1/bin/initdb" ]; }

# Installs a major version for the tests: the system's package, or else conda-forge's, or else PostgreSQL's own.
# The folder is not in $HOME, because tests that run as root start the server as another user.
install_postgres() {
    local version=$1 folder=/opt/lqrouter/postgresql/$1 conda
    has_postgres "$version" && return
    if has apt-get && as_root apt-get update -qq && apt-get install -s "postgresql-$version" &>/dev/null; then
        install_packages "postgresql-$version"
    fi
    for conda in micromamba mamba conda; do
        if ! has_postgres "$version" && has "$conda"; then
            say "Fetching PostgreSQL $version from conda-forge into $folder"
            as_root install -d -o "$(id -u)" "${folder%/*}" &&
                "$conda" create -y -q -p "$folder" -c conda-forge "postgresql=$version" >&2 || say "$conda could not fetch it"
        fi
    done
    if ! has_postgres "$version" && has apt-get; then
        say "Adding PostgreSQL's own apt repository, for version $version"
        install_packages ca-certificates postgresql-common &&
            as_root /usr/share/postgresql-common/pgdg/apt.postgresql.org.sh -y >&2 &&
            install_packages "postgresql-$version" || say "That failed"
    fi
    has_postgres "$version" && return
    say "The tests need PostgreSQL $version. Put micromamba on the PATH, or link an installation to $folder."
    return 1
}

# The version is the one that the rocksdb crate bundles, since its bindings are made from that header.
link_prebuilt_rocksdb() {
    local version=11.8.1 conda
    local folder=${XDG_CACHE_HOME:-$HOME/.cache}/rocksdb-$version
    for conda in micromamba mamba conda; do
        if [ ! -e "$folder/lib/librocksdb.so" ] && [ "$(uname)" = Linux ] && has "$conda"; then
            say "Fetching RocksDB $version from conda-forge into $folder"
            "$conda" create -y -q -p "$folder" -c conda-forge "rocksdb=$version=*default" >&2 || say "$conda could not fetch it"
        fi
    done
    if [ -e "$folder/lib/librocksdb.so" ]; then
        export ROCKSDB_LIB_DIR=$folder/lib
        export RUSTFLAGS="-C link-arg=-Wl,-rpath,$folder/lib"
    else
        say "No prebuilt RocksDB, so the first build of each profile compiles it: about 25 minutes on two cores."
        say "With micromamba, mamba or conda on the PATH (Linux), it is downloaded instead."
    fi
}

install_packages build-essential libclang-dev libssl-dev pkg-config && install_rust && link_prebuilt_rocksdb
