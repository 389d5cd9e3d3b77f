#!/usr/bin/env bash
# Follows docs/operations.md from packages to a secured fleet, on three machines under a real
# systemd, and then checks the sandboxes, the refusals, removal and the RPMs.
# Usage: production.sh PROGRAMS
# shellcheck disable=SC2016 # scripts in single quotes are expanded on the machine that runs them
set -euo pipefail
programs=$(realpath "$1")
cd "$(dirname "$0")/../.."

# shellcheck source=deploy/test/manual.sh
source deploy/test/manual.sh
nodes=(node-a node-b)

# refused NAME CAUSE SCRIPT
refused() {
    local output
    if output=$(on "$1" "$3" 2>&1) || [[ $output != *"$2"* ]]; then
        echo "expected \"$2\" from: $3"$'\n'"$output" >&2
        return 1
    fi
    pass "refused: $2"
}

both_are_attached() {
    attached "${nodes[@]}"
    eventually on hub '[[ $(muster get nodes -l rack=r7 -o name | xargs) == "node-a node-b" ]]'
}

# Debugging information would take longer to pack than all the rest.
mkdir "$work/programs"
for name in muster{,-agent,-aggregator,-kube}; do strip -o "$work/programs/$name" "$programs/$name"; done
deploy/package.sh "$work/programs" "$work/home/dist" 1 >/dev/null
deploy/package.sh "$work/programs" "$work/home/new" 2 >/dev/null
for name in hub "${nodes[@]}"; do boot "$name"; done
start_postgres
reloads_at_first=$(reloads)

follow Install
follow 'Enrol a rack'
both_are_attached
[[ $(reloads) == "$reloads_at_first" ]]
pass 'installing does not reload systemd'
uids=$(on hub 'muster get nodes -o "jsonpath={.items[*].uid}"')
changes='runuser -u postgres -- psql -At muster -c "SELECT count(*) FROM muster.label_changes" 2>/dev/null'
changes_at_first=$(on hub "$changes")

# Only a scan lists the checks that are off.
on node-a 'muster-agent scan -o json | jq -S "del(.probes.notes[] | select(startswith(\"these checks are off\")))" >unconfined.json'
eventually on hub 'muster get node node-a -o json | jq -S .inventory | diff unconfined.json -'
pass 'the sandboxed agent sees what root sees'

# No driver is behind these, so a permitted open finds no device and a forbidden one is denied.
on node-a 'mknod -m 666 /dev/nvidiactl c 195 255; mknod -m 666 /dev/nvidia0 c 195 0; mknod -m 666 /dev/other c 121 0
    sed -e "s/^Type=.*/Type=oneshot/" -e "/^Restart=/d" -e "/^WatchdogSec=/d" \
        -e "s|^ExecStart=.*|ExecStart=-/bin/sh -c \"for d in nvidiactl nvidia0 other; do true 3<>/dev/\$\$d; done\"|" \
        /usr/lib/systemd/system/muster-agent.service >/etc/systemd/system/gpu-check.service
    systemctl daemon-reload; systemctl start gpu-check'
eventually on node-a 'journalctl -t sh >gpu.log; grep "other: Operation not permitted" gpu.log
    [[ $(grep -c "nvidia.*No such device" gpu.log) == 2 ]]'
pass "the agent's sandbox admits NVIDIA's devices, and no others"

on hub 'systemd-analyze security --threshold=20 muster-aggregator' | tail -n 1
on node-a 'systemd-analyze security --threshold=20 muster-agent' | tail -n 1
on node-a '[[ $(ps -o uid= -p "$(systemctl show -P MainPID muster-agent)") -ne 0 ]]'
pass 'exposure is 2.0 or less'

on node-a 'systemctl is-active muster-lldp && grep -q "CapEff:.0000000000002000" "/proc/$(systemctl show -P MainPID muster-lldp)/status"' >/dev/null
pass 'the listener for LLDP runs, with one capability'

# The check says what its sandbox lets it do.
on node-a 'install -d /etc/muster/checks.d; cd /etc/muster/checks.d
    printf "%s\n" "#!/bin/bash" "(: </var/lib/muster-agent/identity.pem) 2>/dev/null && echo -n key" \
        "(: </dev/tcp/hub/7447) 2>/dev/null && echo -n network" "grep CapEff /proc/self/status" "exit 2" >sandbox
    chmod 755 sandbox; systemctl restart muster-checks'
eventually on hub 'muster get findings | grep -E "^node-a +critical +site/sandbox .* CapEff:.0000000400220000$"'
on hub 'muster get node node-a -o json | jq -e ".taints[0].key | endswith(\"hardware-fault\")"' >/dev/null
on node-a 'rm /etc/muster/checks.d/sandbox; systemctl restart muster-checks'
eventually on hub '[[ -z $(muster get nodes -l muster/hardware-fault -o name) ]]'
changes_at_first=$(on hub "$changes")
pass "a site's check taints its node, and has three capabilities, no key and no network"

on node-b 'mkdir -p /etc/systemd/system/muster-agent.service.d
    printf "[Service]\nWatchdogSec=3\nWatchdogSignal=KILL\n" >/etc/systemd/system/muster-agent.service.d/soon.conf
    systemctl daemon-reload; systemctl restart muster-agent; systemctl kill -s STOP muster-agent'
eventually on node-b '[[ $(systemctl show -P NRestarts muster-agent) -gt 0 ]]'
on node-b 'rm -r /etc/systemd/system/muster-agent.service.d; systemctl daemon-reload; systemctl restart muster-agent'
pass 'the watchdog restarts a hung agent'

follow 'Let people and dashboards in'
dashboard='PGPASSWORD=$(<dashboard.password) psql -At -h localhost -U dashboard muster -c'
[[ $(on hub "$dashboard 'SELECT count(*) FROM muster.nodes'") == 2 ]]
refused hub 'permission denied' "$dashboard 'TABLE muster_store.authority_keys'"
on hub 'tar -xf dist/muster-*.tar.gz -C /tmp; mkdir /tmp/etc; cp /tmp/muster-*/share/muster/*.env /tmp/etc/
    [[ $(stat -c %a /tmp/etc/*.env /etc/muster/*.env ./*.token dashboard.password | sort -u) == 600 ]]; rm -r /tmp/muster-*'
pass 'every file with a secret is private'

open_postgres -days 1
second='dpkg-deb -x dist/muster-aggregator_*.deb /tmp/second; /tmp/second/usr/bin/muster-aggregator init --database-url'
refused node-b 'put sslrootcert=FILE in the URL' "$second postgres://muster@hub/muster"
refused node-b 'already secured' "$second 'postgres://muster@hub/muster?sslrootcert=db.crt'"
refused node-b 'already secured' "PGSSLMODE=require; export PGSSLMODE; $second postgres://muster@hub/muster"

follow Monitor
alerts_have_metrics deploy/prometheus/alerts.yaml
grep -qx 'muster_nodes{state="ready"} 2' "$work/home/metrics.txt"

# No cluster is behind this address; the bridge's own tests have one.
on hub 'apt-get install -y ./dist/muster-kube_*.deb; umask 077
    echo "{current-context: c, contexts: [{name: c, context: {cluster: c}}],
        clusters: [{name: c, cluster: {server: \"http://127.0.0.1:6443\"}}]}" >/etc/muster/kubeconfig
    printf "MUSTER_SERVER=https://hub:7447\nMUSTER_TOKEN=%s\n" "$(<alice.token)" >>/etc/muster/kube.env
    systemctl start muster-kube' >/dev/null 2>&1
eventually on hub 'journalctl -u muster-kube >kube.log; grep "watching Muster" kube.log; grep "6443: Connection refused" kube.log'
refused hub 'Permission denied' 'runuser -u nobody -- cat /run/muster-kube/kubeconfig'
on hub 'systemd-analyze security --threshold=20 muster-kube; systemctl stop muster-kube' | tail -n 1
pass 'the sandboxed bridge reads its kubeconfig, and reaches Muster'

follow 'Back up and restore'
both_are_attached
dump=$(sha256sum <"$work/home/muster.dump")
cluster='$(pg_lsclusters -h | cut -d" " -f1,2)'
on hub "pg_ctlcluster $cluster stop --mode fast"
refused hub 'muster.dump is as it was' 'muster-database backup muster.dump'
on hub "pg_ctlcluster $cluster start; head -c -9000 muster.dump >cut.dump"
[[ $(sha256sum <"$work/home/muster.dump") == "$dump" && $(stat -c %a "$work/home/muster.dump") == 600 ]]
refused hub 'nothing was changed' 'muster-database restore cut.dump'
both_are_attached
[[ $(on hub "$dashboard 'SELECT count(*) FROM muster.nodes'") == 2 ]]
pass 'a failed backup and a failed restore leave all that was there'

# As the packages of 0.1.0 have it.
on node-a 'echo "[ ! -d /run/systemd/system ] || systemctl daemon-reload" >>/var/lib/dpkg/info/muster-agent.postrm'
main_process='systemctl show -P MainPID muster-agent'
reloads_before=$(reloads) process_before=$(on node-a "$main_process")
follow 'Upgrade and remove'
both_are_attached
[[ $(reloads) == "$reloads_before" && $(on node-a "$main_process") != "$process_before" ]]
pass 'an upgrade restarts the service, and does not reload systemd'

reinstall='dpkg -i new/muster-agent_*.deb >/dev/null 2>&1'
process_before=$(on node-a "$main_process")
on node-a "printf '#!/bin/sh\nexit 101\n' | install /dev/stdin /usr/sbin/policy-rc.d; $reinstall; rm /usr/sbin/policy-rc.d"
[[ $(on node-a "$main_process") == "$process_before" ]]
[[ $(on node-a "systemctl stop muster-agent; $reinstall; $main_process; systemctl start muster-agent") == 0 ]]
pass 'an upgrade obeys policy-rc.d, and leaves a stopped service stopped'
follow Rotate

on node-a 'apt-get remove -y muster-agent; ! pgrep muster-agent; apt-get install -y ./new/muster-agent_*.deb' >/dev/null 2>&1
both_are_attached
[[ $(on hub 'muster get nodes -o "jsonpath={.items[*].uid}"') == "$uids" && $(on hub "$changes") == "$changes_at_first" ]]
pass 'restore, upgrade and reinstall keep each node, and change no label'

join='muster-agent join https://hub:7447 --state-dir "$(mktemp -d)" --token-file'
on hub 'muster token create once --save once.token; muster token create brief --ttl 1s --save brief.token
    sed -E "s/_[^_]+\$/_$(printf %064d 0)/" once.token >foreign.token' 2>/dev/null
refused node-a 'wrong CA' "$join foreign.token --name spare"
on node-a "$join once.token --name spare" >/dev/null 2>&1
refused node-a 'already been used' "$join once.token --name another"
eventually on node-a "($join brief.token --name node-a || true) 2>&1 | grep expired"
pass 'refused: expired'
refused node-a 'already enrolled' "$join join.token --name node-b"
refused node-a 'speaks only for itself' 'timeout 5 muster-agent run --state-dir /var/lib/muster-agent --name node-b'
refused hub 'viewer role' 'muster get nodes --token-file join.token'
refused hub 'scheduler role' 'muster delete pod web --token-file alice.token'
refused hub 'admin role' 'muster cordon node-a --token-file batch.token'
refused hub 'credential' 'HOME=/nonexistent muster get nodes --server http://hub:7447'
on hub 'muster revoke node node-b' >/dev/null
eventually on node-b 'journalctl -u muster-agent | grep "has been revoked"'
pass 'refused: revoked'

on hub 'journalctl >journal.txt; ps -e -o args >>journal.txt; ! grep -Ff admin.token -f join.token journal.txt || exit 1'
pass 'no token is in the journal or in arguments'
on node-b 'apt-get purge -y muster-agent >/dev/null; [[ ! -e /var/lib/private/muster-agent && ! -e /etc/muster/agent.env ]]'
pass 'purging deletes the key'

if command -v rpmbuild >/dev/null; then
    # shellcheck source=deploy/test/rpm.sh
    source deploy/test/rpm.sh
else
    echo "skipped: the RPMs, which need Debian's rpm"
    [[ ${MUSTER_TEST_REQUIRE:-} != *tools* ]]
fi
echo "production: $passed passed, 0 failed"
