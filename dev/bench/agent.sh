#!/usr/bin/env bash
# Measures the agent: CPU for a scan, link change to committed label, memory and idle cost.
#
#   make build && sudo dev/bench/agent.sh [OTHER_AGENT]
#
# Another build of the agent is measured in the same run, turn and turn about, so that both meet the
# same noise. It all runs in a network namespace, but for the scans. Needs Postgres, ip, perf and unshare.
set -euo pipefail
export LC_ALL=C

here=$(realpath "$(dirname "$0")")
muster=${MUSTER:-$here/../../target/bin/muster}
declare -A agent=([this]=${AGENT:-$here/../../target/bin/muster-agent})
[[ -z ${1:-} ]] || agent[other]=$1
scans=${SCANS:-300}
changes=${CHANGES:-300}
idle_seconds=${IDLE_SECONDS:-120}
# Changes go round this many links, so that none counts as flapping.
links=10

# note MEASURE SIDE VALUE
note() { echo "$3" >>"$work/$1.$2"; }

# report TITLE MEASURE QUANTILE: a line with that quantile of each side's values, and their ratio.
report() {
    local side
    for side in this other; do
        [[ -z ${agent[$side]:-} ]] || sort -g "$work/$2.$side" |
            awk -v quantile="$3" '{ v[NR] = $1 } END { print v[int(NR * quantile + 0.999)] }'
    done | xargs | awk -v title="$1" '{
        printf "%-52s %9.4g", title, $1
        if ($2) printf " %9.4g %7.2f", $2, $1 / $2
        print "" }'
}

# Prints the CPU milliseconds of all threads of a command, or with `-p PID` of that process.
cpu_milliseconds() {
    perf stat -x, -e task-clock "$@" 2>&1 >/dev/null |
        awk -F, '/task-clock/ { print $2 == "msec" ? $1 : $1 / 1e6 }'
}

if [[ -z ${work:-} ]]; then
    work=$(mktemp -d)
    export work
    trap 'rm -rf "$work"' EXIT
    chmod 755 "$work"
    "$here/large-server.sh" "$work/large"
    printf '%-52s %9s %9s %7s\n' '' this "${1:+other}" "${1:+ratio}"
    for ((scan = 0; scan < scans; scan++)); do
        for side in "${!agent[@]}"; do
            note scan "$side" "$(cpu_milliseconds "${agent[$side]}" scan -o json)"
            ((scan % 10)) || note large-scan "$side" \
                "$(cpu_milliseconds "${agent[$side]}" scan -o json --root "$work/large")"
        done
    done
    report 'One scan, median CPU ms' scan 0.5
    report 'One scan of the large server, median CPU ms' large-scan 0.5
    unshare --net --mount "$0" "$@"
    exit
fi

mount -t sysfs sysfs /sys
ip link set lo up
children=()
trap 'kill "${children[@]}" 2>/dev/null || true; wait' EXIT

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
      labelsTemplate: 'up=x{{ range .network.virtual }}.{{ .name }}{{ end }}.x'
      matchFeatures:
        - feature: network.virtual
          matchExpressions:
            operstate: {op: In, value: [up]}
RULE

declare -A process=()
# start NAME SIDE FLAG...
start() {
    "${agent[$2]}" run --aggregator "$MUSTER_SERVER" --name "$1" "${@:3}" 2>>"$work/log" &
    process[$1]=$!
    children+=($!)
    eventually "$muster" get node "$1"
}

for side in "${!agent[@]}"; do
    for ((link = 0; link < links; link++)); do
        ip link add "tap${side:0:1}$link" type veth peer name "veth${side:0:1}$link"
        ip link set "veth${side:0:1}$link" up
    done
    start "$side" "$side" --include-interface "tap${side:0:1}*"
done

# A watch shows only what is committed. Both helpers stay open, so no process start is timed.
exec {rows}< <(exec "$muster" get nodes -w --no-headers -L feature.node.kubernetes.io/up)
watch=$!
exec {commands}> >(exec ip -batch -)
children+=($! "$watch")
next_row() { read -r -t 30 -u "$rows" row || { echo "The watch showed no change" >&2 && exit 1; }; }
next_row

for ((change = 0; change < changes; change++)); do
    if ((change / links % 2)); then wanted=down; else wanted=up; fi
    for side in "${!agent[@]}"; do
        sleep 0.1
        link=tap${side:0:1}$((change % links))
        begin=${EPOCHREALTIME/./}
        echo "link set $link $wanted" >&"$commands"
        while :; do
            next_row
            if [[ $row == *".$link."* ]]; then state=up; else state=down; fi
            [[ $row != "$side "* || $state != "$wanted" ]] || break
        done
        note link "$side" "$((${EPOCHREALTIME/./} - begin))e-3"
    done
done
report 'Link change to committed label, median ms' link 0.5
report 'Link change to committed label, p99 ms' link 0.99
kill "$watch"
exec {commands}>&-

# The bytes that an agent's connection has carried, both ways, with 52 of headers for each packet.
traffic() {
    ss --tcp --info --processes --oneline | grep -F "pid=${process[$1]}," | tr ' ' '\n' |
        awk -F: '/^bytes_(sent|received)/ { n += $2 } /^segs_/ { n += 52 * $2 } END { print n }'
}

# idle NAME MEASURE SIDE
idle() {
    local before cpu
    before=$(traffic "$1")
    cpu=$(cpu_milliseconds -p "${process[$1]}" -- sleep "$idle_seconds")
    note "$2-cpu" "$3" "$(awk "BEGIN { print $cpu / $idle_seconds / 10 }")"
    note "$2-traffic" "$3" $((($(traffic "$1") - before) * 60 / idle_seconds))
    note "$2-memory" "$3" "$(awk '/^Rss:/ { print $2 / 1024 }' "/proc/${process[$1]}/smaps_rollup")"
}

for side in "${!agent[@]}"; do start "large-$side" "$side" --root "$work/large"; done
sleep 1
idlers=()
for side in "${!agent[@]}"; do
    idle "$side" idle "$side" &
    idlers+=($!)
    idle "large-$side" large "$side" &
    idlers+=($!)
done
wait "${idlers[@]}"
report 'Resident MiB' idle-memory 1
report 'Idle CPU, % of a core' idle-cpu 1
report 'Idle traffic, bytes a minute' idle-traffic 1
report 'Resident MiB on the large server' large-memory 1
report 'Idle CPU on the large server, % of a core' large-cpu 1
