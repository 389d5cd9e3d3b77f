#!/usr/bin/env bash
# Becomes systemd on a throwaway copy of this machine. `machines.sh` runs it in new namespaces.
# Usage: boot.sh NAME SCRATCH HOME
set -euo pipefail
name=$1 scratch=$2 home=$3
root=$scratch/root

mount -t tmpfs tmpfs "$scratch"
mkdir "$root" "$scratch/upper" "$scratch/work"
mount -t overlay overlay -o "lowerdir=/,upperdir=$scratch/upper,workdir=$scratch/work" "$root"
cd "$root"

mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
mount -t sysfs -o ro sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
for directory in dev run tmp etc/systemd/system etc/postgresql var/lib/postgresql; do
    mkdir -p "$directory"
    mount -t tmpfs -o mode=755 tmpfs "$directory"
done
chmod 1777 tmp
mount --bind "$home" root
cp -a /dev/{null,zero,full,random,urandom,tty} dev/
mkdir dev/pts dev/shm
mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
mount -t tmpfs tmpfs dev/shm
ln -s pts/ptmx dev/ptmx
ln -s /proc/self/fd dev/fd
ln -s fd/0 dev/stdin
ln -s fd/1 dev/stdout
ln -s fd/2 dev/stderr

# Only the journal and Postgres are left, so that nothing touches the real machine's devices.
find usr/lib/systemd/system -mindepth 1 -maxdepth 1 ! -name 'postgresql*' ! -name 'systemd-journald.s*' \
    -exec rm -rf {} +
rm -rf usr/lib/systemd/system-generators usr/sbin/policy-rc.d etc/dpkg/dpkg.cfg.d etc/hosts etc/hostname etc/machine-id
for target in sysinit basic sockets shutdown multi-user network network-online; do
    printf '[Unit]\nDefaultDependencies=no\n' >"usr/lib/systemd/system/$target.target"
done
printf '[Unit]\nWants=systemd-journald.service systemd-journald.socket\n' >etc/systemd/system/test.target
printf '[Journal]\nReadKMsg=no\nAudit=no\n' >etc/systemd/journald.conf
printf '127.0.0.1 localhost %s\n10.77.0.1 hub\n' "${name/hub/}" >etc/hosts
echo "$name" >etc/hostname

mkdir .old
pivot_root . .old
umount --lazy /.old
# As on a real machine. Services get their credentials by a mount that must propagate.
mount --make-shared /run
exec env -i container=test /usr/lib/systemd/systemd --system --unit=test.target
