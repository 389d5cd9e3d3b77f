#!/usr/bin/env bash
# The agent's unit under a real systemd, on a machine that gets NVIDIA's driver while it runs.
# The driver is a mock, laid out as GPU Operator does. Usage, as root: agent-unit.sh PROGRAMS
set -euo pipefail
programs=$(realpath "$1")
cd "$(dirname "$0")"
# shellcheck source=deploy/test/machines.sh
. ./machines.sh

cp "$programs/muster-agent" ../systemd/{muster-agent.service,nvidia-nodes.sh} "$work/home"
cc -shared -fPIC -DCONTROLS='"/nonexistent"' -DIS_STALE=0 -DDEVICE='"/dev/nvidiactl"' \
    -o "$work/home/libnvidia-ml.so.1" ../../agent/src/probes/gpu/nvml/mock.c
boot hub

echo 'Serials are opened to the agent on a machine without libnss-systemd'
# shellcheck disable=SC2016 # expanded on the machine
on hub '
    sed -i s/systemd//g /etc/nsswitch.conf
    install -D muster-agent /usr/local/bin/muster-agent
    install -D nvidia-nodes.sh /usr/local/lib/muster/nvidia-nodes
    cp muster-agent.service /etc/systemd/system
    mkdir -p /etc/muster
    printf "%s\n" MUSTER_AGGREGATOR=127.0.0.1:1 MUSTER_INTERVAL=50ms >/etc/muster/agent.env

    mount --make-rshared /
    for directory in /sys/firmware /sys/bus/pci/devices /proc/driver; do
        mount -t tmpfs -o mode=755 tmpfs $directory
    done
    install -D -m 400 /dev/null /sys/firmware/dmi/tables/DMI
    card=/sys/bus/pci/devices/0000:01:00.0
    mkdir $card
    echo 0x030200 >$card/class
    echo 0x10de >$card/vendor
    echo 0xfffe >$card/device

    systemctl start muster-agent
    agent=$(systemctl show --value -p MainPID muster-agent)
    echo $agent >first-agent
    [[ $(stat -c %g:%a /sys/firmware/dmi/tables/DMI) == $(stat -c %g /proc/$agent):440 ]]
    ! getent group muster-agent'
eventually on hub 'grep -q 0000:01:00.0 /var/lib/muster-agent/gpus'

echo 'A driver that comes later, with its nodes closed to all but the group video, is used'
# shellcheck disable=SC2016
on hub '
    mkdir -p /run/nvidia/driver /proc/driver/nvidia/gpus/0000:01:00.0
    mount -t tmpfs -o mode=755 tmpfs /run/nvidia/driver
    mkdir /run/nvidia/driver/etc
    install -D -t /run/nvidia/driver/usr/lib64 libnvidia-ml.so.1
    printf "%s\n" "ModifyDeviceFiles: 1" "DeviceFileUID: 0" "DeviceFileMode: 432" \
        "DeviceFileGID: $(getent group video | cut -d: -f3)" >/proc/driver/nvidia/params
    printf "Model: \t Unknown\nDevice Minor: \t 3\n" >/proc/driver/nvidia/gpus/0000:01:00.0/information
    ln -s nvidia /sys/bus/pci/devices/0000:01:00.0/driver
    /usr/local/lib/muster/nvidia-nodes
    [[ $(stat -c "%a %U:%G %Hr:%Lr" /dev/nvidia3 /dev/nvidiactl | xargs) == \
        "660 root:video 195:3 660 root:video 195:255" ]]'
eventually on hub 'grep -q "H100 80GB HBM3" /var/lib/muster-agent/gpus'
on hub 'systemctl show --value -p MainPID muster-agent | cmp - first-agent'

echo 'The unit makes the nodes of a driver that was there before it'
on hub 'rm /dev/nvidia*; systemctl restart muster-agent; [[ -c /dev/nvidia3 && -c /dev/nvidiactl ]]'

echo "A late driver restarts the agent only under a systemd as old as RHEL 8's"
# shellcheck disable=SC2016
on hub '
    agent() { systemctl show --value -p MainPID muster-agent; }
    agent >second-agent
    /usr/local/lib/muster/nvidia-nodes late
    [[ -z $(systemctl list-jobs --no-legend) && $(agent) == $(<second-agent) ]]
    printf "%s\n" "#!/bin/sh" "[ \$1 != --version ] || exec echo \"systemd 239 (239-82.el8)\"" \
        "exec /usr/bin/systemctl \"\$@\"" | install -D /dev/stdin old/systemctl
    PATH=~/old:$PATH /usr/local/lib/muster/nvidia-nodes late'
eventually on hub 'systemctl is-active muster-agent && ! systemctl show --value -p MainPID muster-agent | cmp - second-agent'

systemd-analyze security --offline=true --threshold=20 ../systemd/muster-agent.service | tail -n 1
