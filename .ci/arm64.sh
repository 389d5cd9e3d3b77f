#!/usr/bin/env bash
# Builds the agent for arm64 with the oldest supported Rust and glibc, and checks under qemu that it
# starts on that glibc and reports the flags of the emulated CPU.
# Needs crossbuild-essential-arm64 and qemu-user.
# MUSTER_ARM_RUST names a Rust installation that has the target; otherwise one is fetched.
set -euo pipefail
cd "$(dirname "$0")/.."

target=aarch64-unknown-linux-gnu
rust=${MUSTER_ARM_RUST:-$PWD/target/arm64-rust}
if [[ ! -d $rust/lib/rustlib/$target ]]; then
    micromamba create --yes --quiet --prefix "$rust" --channel conda-forge \
        rust=1.94.0 "rust-std-$target=1.94.0"
fi

glibc=$PWD/target/arm64-sysroot
deploy/sysroot.sh "$glibc" aarch64 aarch64-linux-gnu-gcc
sysroot=$glibc/aarch64-conda-linux-gnu/sysroot
# A system that old has its own libgcc_s, which the sysroot lacks.
micromamba install --yes --quiet --prefix "$glibc" --channel conda-forge libgcc-devel_linux-aarch64
install -t "$sysroot/lib64" "$glibc"/lib/gcc/*/*/libgcc_s.so.1
PATH="$rust/bin:$PATH" CC_aarch64_unknown_linux_gnu=$glibc/cc CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=$glibc/cc \
    cargo build --locked --quiet -p muster-agent --target "$target" --target-dir target/arm64

# check CPU FLAG ABSENT_FLAG
check() {
    local json
    json=$(qemu-aarch64 -cpu "$1" -L "$sysroot" "target/arm64/$target/debug/muster-agent" scan -o json)
    if [[ $json != *'"architecture": "arm64"'* || $json != *"\"$2\""* || $json == *"\"$3\""* ]]; then
        echo "On $1, expected arm64 with $2 and without $3:" >&2
        head -n 80 <<<"$json" >&2
        exit 1
    fi
    echo "arm64 on $1 and glibc 2.28: has $2, lacks $3"
}
check cortex-a53 CRC32 ATOMICS
check max SVE2 SSE2
