#!/usr/bin/env bash
# Invents hardware for a test machine.
# Usage: invent.sh gpus ROOT COUNT   H100s under NVIDIA's driver, on the buses from 1 up
#        invent.sh tree ROOT         the rest of a machine, for `muster-agent --root`
set -euo pipefail
cd "$2"

put() { install -D -m 644 /dev/stdin "$1" <<<"$2"; }

# card DIRECTORY CLASS VENDOR DEVICE
card() {
    put "$1/class" "0x${2}00"
    put "$1/vendor" "0x$3"
    put "$1/device" "0x$4"
}

gpus() {
    local bus address
    for ((bus = 1; bus <= $1; bus++)); do
        address=0000:0$bus:00.0
        card "sys/bus/pci/devices/$address" 0302 10de 2330
        ln -s ../../drivers/nvidia "sys/bus/pci/devices/$address/driver"
        put "proc/driver/nvidia/gpus/$address/information" \
            "$(printf 'Model: \t NVIDIA H100 80GB HBM3\nGPU UUID: \t GPU-%s\nDevice Minor: \t %s' "$bus" $((bus - 1)))"
    done
    put proc/driver/nvidia/version 'NVRM version: NVIDIA UNIX x86_64 Kernel Module  550.54.15'
}

# plug SLOT CLASS VENDOR DEVICE KIND NAME LIST: a card with one port or disk, which LIST links to.
plug() {
    local function=sys/devices/pci0000:00/0000:00:0$1.0
    card "$function" "${@:2:3}"
    mkdir -p "$function/$5/$6" "$7" sys/bus/pci/devices
    ln -sr "$function" sys/bus/pci/devices/
    ln -s ../.. "$function/$5/$6/device"
    ln -sr "$function/$5/$6" "$7/"
}

tree() {
    local cpu port
    mkdir -p proc
    for cpu in {0..7}; do
        printf 'processor\t: %s\nvendor_id\t: GenuineIntel\ncpu family\t: 6\nmodel\t\t: 85\n' "$cpu"
        printf 'model name\t: Test CPU\nflags\t\t: fpu lm sse sse2 aes xsave avx avx2\n\n'
        put "sys/devices/system/cpu/cpu$cpu/topology/physical_package_id" 0
        put "sys/devices/system/cpu/cpu$cpu/topology/core_id" "$cpu"
        put "sys/devices/system/cpu/cpu$cpu/topology/thread_siblings_list" "$cpu"
    done >proc/cpuinfo
    put sys/devices/system/cpu/online 0-7
    put proc/meminfo 'MemTotal:       67108864 kB'
    put proc/sys/kernel/osrelease 6.1.0-test
    put etc/os-release ID=debian
    put proc/sys/kernel/hostname "$HOSTNAME"
    put etc/machine-id "$(openssl rand -hex 16)"
    put etc/muster/features.d/site example.com/burn-in
    for port in 0 1; do
        plug $((port + 1)) 0200 8086 15f3 net "eth$port" sys/class/net
        put "sys/class/net/eth$port/operstate" up
        put "sys/class/net/eth$port/type" 1
        put "sys/class/net/eth$port/speed" 1000
        put "sys/class/net/eth$port/address" "00:1b:21:00:00:0$port"
    done
    plug 3 0108 144d a808 block nvme0n1 sys/block
    put sys/block/nvme0n1/size 7501476528
    put sys/block/nvme0n1/queue/rotational 0
}

"$1" "${@:3}"
