#!/bin/sh
# Makes whichever of /dev/nvidiactl and /dev/nvidiaN are missing, with the owner and mode that the
# driver asks for. The driver makes none itself, NVML can only as root, and GPU Operator makes them
# only inside its container. udev gives the argument `late`, since the services may be running.
set -eu

# Before version 240, as in RHEL 8, systemd lets a service open only the devices of drivers that
# were loaded when it started. A pattern, unlike a name, need not match a unit.
if [ "${1:-}" = late ] && [ "$(systemctl --version | sed -n '1s/^systemd \([0-9]*\).*/\1/p')" -lt 240 ]; then
    trap 'systemctl --no-block try-restart "muster-agent.*" "muster-checks.*"' EXIT
fi

driver=/proc/driver/nvidia
[ -r "$driver/params" ] || exit 0

# value KEY FILE...
value() {
    key=$1
    shift
    sed -n "s/^$key:[[:space:]]*\([0-9][0-9]*\)\$/\1/p" "$@"
}

[ "$(value ModifyDeviceFiles "$driver/params")" = 1 ] || exit 0
owner=$(value DeviceFileUID "$driver/params"):$(value DeviceFileGID "$driver/params")
mode=$(printf %o "$(value DeviceFileMode "$driver/params")")

# udev runs this for several cards at once, so another run may make the node first.
make_node() {
    [ ! -e "$1" ] || return 0
    mknod -m "$mode" "$1" c 195 "$2" 2>/dev/null || [ -c "$1" ]
    chown "$owner" "$1"
}

make_node /dev/nvidiactl 255
for minor in $(value 'Device Minor' "$driver"/gpus/*/information); do
    make_node "/dev/nvidia$minor" "$minor"
done
