#!/usr/bin/env bash
# Measures the agent: CPU for a scan, link change to committed label, memory and idle cost.
#
#   make build && sudo bench/agent.sh
#
# All but the scan runs in a network namespace of its own. Needs Postgres, ip, perf and unshare.
set -euo pipefail
export LC_ALL=C

bin=$(realpath "$(dirname "$0")/..")/target/bin
agent=${AGENT:-$bin/muster-agent}
muster=${MUSTER:-$bin/muster}
changes=${CHANGES:-300}
idle_seconds=${IDLE_SECONDS:-120}
# Changes go round this many links, so that none counts as flapping.
links=10

# Prints percentiles of the numbers on standard input.
percentiles() {
    sort -n | awk '{ v[NR] = $1 } END {
        printf "min %.1f, median %.1f, p99 %.1f, max %.1f ms (%d runs)\n",
            v[1], v[int((NR + 1) / 2)], v[int(NR * 0.99 + 0.999)], v[NR], NR }'
}

# Prints the CPU milliseconds of all threads of a command, or with `-p PID` of that process.
cpu_milliseconds() {
    perf stat -x, -e task-clock "$@" 2>&1 >/dev/null |
        awk -F, '/task-clock/ { print $2 == "msec" ? $1 : $1 / 1e6 }'
}

if [[ ${1:-} != --inside ]]; then
    printf 'One scan, CPU: '
    for _ in $(seq 100); do cpu_milliseconds "$agent" scan -o json; done | percentiles
    exec unshare --net --mount "$0" --inside
fi

mount -t sysfs sysfs /sys
ip link set lo up
work=$(mktemp -d)
chmod 755 "$work"
children=()
trap 'kill "${children[@]}" 2>/dev/null || true; wait; rm -rf "$work"' EXIT

export MUSTER_SERVER=http://127.0.0.1:17447
"$muster" up --no-agent --data-dir "$work/data" --listen "${MUSTER_SERVER#http://}" >"$work/log" 2>&1 &
children+=($!)

# Retries a command for a minute.
eventually() {
    for _ in $(seq 600); do
        if "$@" >/dev/null 2>&1; then return; fi
        sleep 0.1
    done
    cat "$work/log" >&2
    "$@"
}

eventually "$muster" get nodes
"$muster" apply -f - >/dev/null <<'RULE'
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeatureRule
metadata: {name: links}
spec:
  rules:
    - name: links that are up
      labelsTemplate: |
        {{ range .network.virtual }}link-{{ .name }}=up
        {{ end }}
      matchFeatures:
        - feature: network.virtual
          matchExpressions:
            operstate: {op: In, value: [up]}
RULE

for ((link = 0; link < links; link++)); do
    ip link add "port$link" type veth peer name "veth$link"
    ip link set "veth$link" up
done
"$agent" run --aggregator "$MUSTER_SERVER" --name bench --include-interface 'port*' 2>>"$work/log" &
agent_pid=$!
children+=("$agent_pid")
eventually "$muster" get node bench

# A watch shows only what is committed. Both helpers stay open, so no process start is timed.
exec {rows}< <(exec "$muster" get nodes -w --no-headers --show-labels)
watch_pid=$!
exec {commands}> >(exec ip -batch -)
children+=($! "$watch_pid")
next_row() { read -r -t 30 -u "$rows" row || { echo "The watch showed no change" >&2 && exit 1; }; }
next_row

printf 'Link change to committed label: '
for ((change = 0; change < changes; change++)); do
    sleep 0.1
    link=$((change % links))
    if ((change / links % 2)); then wanted=down; else wanted=up; fi
    start=${EPOCHREALTIME/./}
    echo "link set port$link $wanted" >&"$commands"
    while :; do
        next_row
        if [[ $row == *"link-port$link=up"* ]]; then state=up; else state=down; fi
        [[ $state != "$wanted" ]] || break
    done
    echo "$((${EPOCHREALTIME/./} - start))" >>"$work/microseconds"
done
awk '{ print $1 / 1000 }' "$work/microseconds" | percentiles
kill "$watch_pid"
exec {commands}>&-

# Only the agent's connection is left on loopback; Postgres is reached through a Unix socket.
sleep 1
loopback_bytes() { cat /sys/class/net/lo/statistics/rx_bytes; }
before=$(loopback_bytes)
cpu=$(cpu_milliseconds -p "$agent_pid" -- sleep "$idle_seconds")
awk -v cpu="$cpu" -v bytes=$(($(loopback_bytes) - before)) -v seconds="$idle_seconds" 'BEGIN {
    printf "Idle: %.3f%% of a core, %.0f bytes a minute\n", cpu / seconds / 10, bytes * 60 / seconds }'
awk '/^(Rss|Pss|Anonymous):/ { printf "%s %.1f MiB\n", $1, $2 / 1024 }' "/proc/$agent_pid/smaps_rollup"
