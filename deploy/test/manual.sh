# shellcheck shell=bash
# Follows a manual on the machines of machines.sh, and counts the checks that pass.
# shellcheck disable=SC2016 # scripts in single quotes are expanded on the machine that runs them

if ((EUID != 0)) || [[ ! -x /usr/lib/systemd/systemd ]] || ! command -v pg_createcluster >/dev/null; then
    echo "skipped: ${0##*/} needs root, systemd and Debian's postgresql"
    [[ ${MUSTER_TEST_REQUIRE:-} != *tools* ]]
    exit
fi
# shellcheck source=deploy/test/machines.sh
source deploy/test/machines.sh
manual=docs/operations.md hubs=(hub) nodes=() passed=0
# Compressing unoptimised programs would take longer than all the rest.
export DPKG_DEB_COMPRESSOR_TYPE=none

pass() {
    echo "ok: $1"
    passed=$((passed + 1))
}

# quietly NAME SCRIPT: as `on`, but shows the output only of a failure.
quietly() {
    on "$1" "$2" </dev/null >"$work/output" 2>&1 || { echo "failed on $1: $2" && cat "$work/output" && return 1; } >&2
}

# blocks PAGE LANGUAGE [HEADING]: the code of that page or section, with a NUL after each block.
blocks() {
    awk -v fence="\`\`\`$2" -v heading="${3:+## $3}" '/^## / { section = $0 }
        /^```$/ && inside { printf "%c", 0; inside = 0 }
        inside { print }
        $0 == fence && (heading == "" || section == heading) { inside = 1 }' "$1"
}

# follow HEADING: runs the sh blocks of that section of $manual, each where its first line says.
follow() {
    local scripts script machines name
    mapfile -d '' scripts < <(blocks "$manual" sh "$1")
    ((${#scripts[@]})) || { echo "$manual has no commands under \"$1\"" >&2 && return 1; }
    for script in "${scripts[@]}"; do
        machines=("${hubs[@]}")
        [[ $script != '# On each node'* ]] || machines=("${nodes[@]}")
        for name in "${machines[@]}"; do quietly "$name" "$script"; done
    done
    pass "$1"
}

start_postgres() {
    quietly hub 'install -d -o postgres -g postgres /run/postgresql /var/lib/postgresql /etc/postgresql
        pg_createcluster --start "$(ls /usr/lib/postgresql | sort -n | tail -n 1)" main -- --no-sync'
}

# open_postgres OPENSSL_FLAG...: lets the other machines in, with the certificate /root/db.crt.
open_postgres() {
    quietly hub 'cd /etc/postgresql/*/main; echo "host muster muster 10.77.0.0/24 trust" >>pg_hba.conf
        openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=hub -keyout db.key -out /root/db.crt '"$*"'
        install -m 644 /root/db.crt .; chown postgres db.key
        for setting in listen_addresses=* ssl=on "ssl_cert_file=$PWD/db.crt" "ssl_key_file=$PWD/db.key"; do
            pg_conftool set "${setting%=*}" "${setting#*=}"
        done
        pg_ctlcluster "$(basename "$(dirname "$PWD")")" main restart'
}

# attached NAME...: waits for the agent of each.
attached() {
    local name
    for name in "$@"; do
        eventually on "$name" 'systemctl show --value -p StatusText muster-agent | grep ^attached'
    done
}

# alerts_have_metrics FILE
alerts_have_metrics() {
    local metric
    on hub 'curl --fail --silent http://127.0.0.1:7448/metrics >metrics.txt'
    grep -oE 'muster_[a-z_]+' "$1" | while read -r metric; do
        grep -q "^$metric" "$work/home/metrics.txt" || { echo "no metric $metric" >&2 && exit 1; }
    done
    pass 'every metric that an alert uses is served'
}

# reloads: how often the machines' systemds have reloaded.
reloads() {
    local name
    for name in "${!init_of[@]}"; do on "$name" 'journalctl _PID=1'; done | grep -c Reloading || true
}
