#!/bin/sh
# Installs, on Debian or Ubuntu, whichever of its arguments is missing: compiler, postgres.
set -eu

say() { printf 'muster: %s\n' "$*" >&2; }

has() { command -v "$1" >/dev/null; }

# Looks where `muster up` does.
has_postgres() {
    [ -z "${MUSTER_POSTGRES_BIN:-}" ] || return 0
    for initdb in "$(command -v initdb)" /usr/lib/postgresql/*/bin/initdb /usr/pgsql*/bin/initdb \
        /usr/local/pgsql*/bin/initdb /usr/lib*/postgresql*/bin/initdb; do
        [ ! -x "$initdb" ] || return 0
    done
    return 1
}

# Run as root.
install_packages() {
    # Debian would otherwise create and start a system-wide cluster, which Muster does not use.
    setting=/etc/postgresql-common/createcluster.d/muster-setup.conf
    case " $* " in *" postgresql "*)
        trap 'rm -f "$setting"' EXIT
        trap 'exit 1' INT TERM
        mkdir -p "${setting%/*}"
        echo 'create_main_cluster = false' >"$setting"
        ;;
    esac
    apt-get update -qq || say 'some package lists could not be updated; trying with those at hand'
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        -o DPkg::Lock::Timeout=300 "$@" >/dev/null
}

if [ "${1:-}" = --install ]; then
    shift
    install_packages "$@"
    exit
fi

if ! has cargo; then
    say 'Rust is not installed. Install 1.94 or later (https://rustup.rs), then try again.'
    exit 1
fi

missing=
for need in "$@"; do
    case $need in
    compiler) has cc || missing="$missing gcc libc6-dev" ;;
    postgres) has_postgres || missing="$missing postgresql" ;;
    *) say "usage: $0 [compiler] [postgres]" && exit 2 ;;
    esac
done
[ -n "$missing" ] || exit 0

# shellcheck disable=SC2086 # one word for each package
set -- $missing
if ! has apt-get; then
    say "these are missing: $*. Install your system's equivalents, then try again."
    exit 1
fi
say "installing what is missing: $*"
if [ "$(id -u)" = 0 ]; then
    "$0" --install "$@" && exit
elif has sudo; then
    sudo "$0" --install "$@" && exit
fi
say "could not install them. As root, run: apt-get install $*"
say 'Without root, unpack Postgres 14 or later anywhere and set MUSTER_POSTGRES_BIN to its bin directory.'
exit 1
