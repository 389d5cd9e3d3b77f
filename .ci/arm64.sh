#!/usr/bin/env bash
# Builds the agent for arm64 with the oldest supported Rust, and checks under qemu that it reports
# the flags of the emulated CPU. Needs crossbuild-essential-arm64 and qemu-user.
# MUSTER_ARM_RUST names a Rust installation that has the target; otherwise one is fetched.
set -euo pipefail
cd "$(dirname "$0")/.."

target=aarch64-unknown-linux-gnu
rust=${MUSTER_ARM_RUST:-$PWD/target/arm64-rust}
if [[ ! -d $rust/lib/rustlib/$target ]]; then
    micromamba create --yes --quiet --prefix "$rust" --channel conda-forge \
        rust=1.94.0 "rust-std-$target=1.94.0"
fi

PATH="$rust/bin:$PATH" CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc \
    cargo build --locked --quiet -p muster-agent --target "$target" --target-dir target/arm64

# check CPU FLAG ABSENT_FLAG
check() {
    local json
    json=$(qemu-aarch64 -cpu "$1" -L /usr/aarch64-linux-gnu \
        "target/arm64/$target/debug/muster-agent" scan -o json)
    if [[ $json != *'"architecture": "arm64"'* || $json != *"\"$2\""* || $json == *"\"$3\""* ]]; then
        echo "On $1, expected arm64 with $2 and without $3:" >&2
        head -n 80 <<<"$json" >&2
        exit 1
    fi
    echo "arm64 on $1: has $2, lacks $3"
}
check cortex-a53 CRC32 ATOMICS
check max SVE2 SSE2
