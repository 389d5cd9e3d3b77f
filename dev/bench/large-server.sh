#!/usr/bin/env bash
# Writes the files of a large server, for `muster-agent --root DIR`: 2 sockets of 64 cores of 2
# threads, 8 GPUs, 8 NVMe drives, and 8 ports with 8 virtual functions each.
# Usage: large-server.sh DIR
set -euo pipefail
mkdir -p "$1"
cd "$1"

# files DIR NAME=CONTENT...
files() {
    local file
    mkdir -p "$1"
    for file in "${@:2}"; do printf '%b\n' "${file#*=}" >"$1/${file%%=*}"; done
}

# link NAME TARGET: relative, as in sysfs.
link() {
    local up=${1//[^\/]/}
    mkdir -p "${1%/*}"
    ln -s "${up//\//../}$2" "$1"
}

# pci_function ADDRESS CLASS VENDOR DEVICE DRIVER [PARENT]: sets `dir`.
pci_function() {
    dir=${6:-sys/devices/pci0000:00}/$1
    files "$dir" "class=0x${2}00" "vendor=0x$3" "device=0x$4" "subsystem_vendor=0x$3" \
        subsystem_device=0x0001 numa_node=0 {max,current}_link_width=16 \
        {max,current}'_link_speed=32.0 GT/s PCIe'
    link "$dir/driver" "sys/bus/pci/drivers/$5"
    link "sys/bus/pci/devices/$1" "$dir"
}

# card BUS CLASS VENDOR DEVICE DRIVER: a function behind a bridge of its own. Sets `bridge` and `dir`.
card() {
    pci_function "0000:00:${1:0:1}${1:0:1}.${1:1}" 0604 1022 14ab pcieport
    bridge=$dir
    pci_function "0000:$1:00.0" "${@:2}" "$bridge"
}

# port NAME ADDRESS: on the function in `dir`.
port() {
    files "$dir/net/$1" type=1 mtu=9000 operstate=up speed=400000 duplex=full "address=$2" \
        addr_assign_type=0 "uevent=INTERFACE=$1"
    link "$dir/net/$1/device" "$dir"
    link "sys/class/net/$1" "$dir/net/$1"
}

files etc 'os-release=ID=ubuntu\nVERSION_ID="24.04"' machine-id=0123456789abcdef0123456789abcdef
files proc 'meminfo=MemTotal: 2113929216 kB' swaps=Filename 'modules=nvidia 1 0 - Live 0x0' \
    'cpuinfo=vendor_id: AuthenticAMD\ncpu family: 25\nmodel: 17\nflags: fpu lm sse sse2 avx2'
files proc/sys/kernel osrelease=6.8.0 hostname=large
files boot "config-6.8.0=$(seq -f 'CONFIG_OPTION_%g=m' 9000)"
files sys/devices/virtual/dmi/id sys_vendor=Example product_name=G8
files sys/module/nvidia version=580.65.06

files sys/devices/system/cpu online=0-255
for ((cpu = 0; cpu < 256; cpu++)); do
    dir=sys/devices/system/cpu/cpu$cpu core=$((cpu % 128))
    threads=$core,$((core + 128)) die=$((core / 8 * 8))
    files "$dir/topology" "physical_package_id=$((core / 64))" "thread_siblings_list=$threads"
    files "$dir/cache/index0" level=1 type=Data size=32K "shared_cpu_list=$threads"
    files "$dir/cache/index1" level=1 type=Instruction size=32K "shared_cpu_list=$threads"
    files "$dir/cache/index2" level=2 type=Unified size=1024K "shared_cpu_list=$threads"
    files "$dir/cache/index3" level=3 type=Unified size=32768K \
        "shared_cpu_list=$die-$((die + 7)),$((die + 128))-$((die + 135))"
done
files sys/devices/system/node/node0 cpulist=0-63,128-191 'meminfo=Node 0 MemTotal: 1056964608 kB'
files sys/devices/system/node/node1 cpulist=64-127,192-255 'meminfo=Node 1 MemTotal: 1056964608 kB'

for index in {0..7}; do
    card "1$index" 0302 10de 2330 nvidia
    files "proc/driver/nvidia/gpus/${dir##*/}" \
        "information=Model: NVIDIA H100 80GB HBM3\nGPU UUID: GPU-$index\nGPU Excluded: No"

    card "2$index" 0108 144d a826 nvme
    drive=$dir/nvme/nvme$index disk=nvme${index}n1
    files "$drive" model=PM1743 firmware_rev=1 "serial=S$index" transport=pcie
    files "$drive/$disk" size=15002931888 removable=0 hidden=0 "wwid=eui.$index"
    files "$drive/$disk/queue" rotational=0 dax=0 zoned=none nr_zones=0
    link "$drive/$disk/device" "$drive"
    link "sys/block/$disk" "$drive/$disk"

    card "3$index" 0200 15b3 1021 mlx5_core
    parent=$dir
    files "$dir" sriov_totalvfs=8 sriov_numvfs=8
    port "ens$index" "02:00:00:00:0$index:ff"
    for function in {0..7}; do
        pci_function "0000:3$index:01.$function" 0200 15b3 101e mlx5_core "$bridge"
        link "$dir/physfn" "$parent"
        port "ens${index}v$function" "02:00:00:00:0$index:0$function"
    done
done
