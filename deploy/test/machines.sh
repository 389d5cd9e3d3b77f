# shellcheck shell=bash
# Test machines: each has namespaces, a root file system and a systemd of its own. They share /root,
# and reach only each other. Everything is removed on exit.

work=$(mktemp -d /var/tmp/muster-test.XXXXXX)
chmod 755 "$work"
mkdir "$work/home"
cgroup=$(findmnt -n -o TARGET -t cgroup2 | head -n 1)$(sed -n 's/^0:://p' /proc/self/cgroup)/${work##*/}
declare -A init_of=()

tear_down() {
    local status=$? name
    for name in "${!init_of[@]}"; do
        ((status == 0)) || on "$name" 'journalctl -n 30 --no-pager' >&2 || true
        kill -KILL "${init_of[$name]}"
    done
    wait
    [[ ! -d $cgroup ]] || find "$cgroup" -depth -type d -delete
    rm -rf "$work"
}
trap tear_down EXIT

# on NAME SCRIPT
on() {
    nsenter --target "${init_of[$1]}" --mount --uts --ipc --net --pid --cgroup \
        env -i HOME=/root PATH=/usr/sbin:/usr/bin DEBIAN_FRONTEND=noninteractive \
        bash -euo pipefail -c "cd; $2"
}

# eventually COMMAND...
eventually() {
    local deadline=$((SECONDS + 120))
    until "$@" >"$work/last-try" 2>&1; do
        ((SECONDS < deadline)) || { echo "gave up on: $*" && cat "$work/last-try" && return 1; } >&2
        sleep 0.2
    done
}

# boot NAME: the first machine is the hub, 10.77.0.1, and later ones are plugged into it.
boot() {
    local name=$1 number=$((${#init_of[@]} + 1))
    mkdir -p "$work/$name" "$cgroup/$name"
    (
        echo "$BASHPID" >"$cgroup/$name/cgroup.procs"
        exec unshare --cgroup --mount --net --pid --ipc --uts --fork --kill-child \
            "$(dirname "${BASH_SOURCE[0]}")/boot.sh" "$name" "$work/$name" "$work/home"
    ) 2>"$work/$name.log" &
    eventually pgrep --parent $! --exact systemd || { cat "$work/$name.log" >&2 && return 1; }
    init_of[$name]=$(<"$work/last-try")
    eventually on "$name" 'systemctl is-active systemd-journald'

    if ((number == 1)); then
        on hub 'ip link add lan type bridge'
    else
        ip link add "to-$number" netns "${init_of[hub]}" type veth peer name lan netns "${init_of[$name]}"
        on hub "ip link set to-$number master lan up"
    fi
    on "$name" "ip link set lo up; ip address add 10.77.0.$number/24 dev lan; ip link set lan up"
}
