#!/bin/busybox sh
# shellcheck shell=dash
# The guest's first process. It brings up only the port that leads to the aggregator, and then runs
# each line that comes over the second serial port.
/bin/busybox --install -s /bin
export PATH=/bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
hostname guest
printf 'root:x:0:0::/:\nagent:x:999:999::/:\n' >/etc/passwd
printf 'ID=guest\n' >/etc/os-release
mkdir -m 777 /state
# As the unit does.
chmod a+r /sys/class/dmi/id/*_serial /sys/class/dmi/id/product_uuid /sys/firmware/dmi/tables/DMI

modprobe -a virtio_pci virtio_net
ip link set lo up
ip link set eth0 name uplink up
ip address add 10.0.2.15/24 dev uplink

exec <>/dev/ttyS1 >&0 2>&1
stty raw -echo
echo '@@ 0'
# Not in the first process, whose `read` would be cut short whenever an orphan ended.
while read -r command; do
    sh -ec "$command" </dev/null
    printf '\n@@ %s\n' $?
done </dev/ttyS1 &
wait
