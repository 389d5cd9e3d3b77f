# shellcheck shell=bash
# The fleet of upgrade.sh: two aggregators, kube04 with a mock of NVML, and kube05 and kube06 on
# invented trees. Its clients run on kube06.
# shellcheck disable=SC2016,SC2034,SC2154 # expanded on a machine; shared with upgrade.sh
grace=20 clients=(old new grpcurl) captured=()

set_up_fleet() {
    local name
    nodes=(kube04 kube05 kube06)
    for name in hub hub2 "${nodes[@]}"; do
        boot "$name"
        on "$name" 'echo 10.77.0.2 hub2 >>/etc/hosts'
    done
    start_postgres
    open_postgres -addext subjectAltName=DNS:hub -addext basicConstraints=CA:FALSE

    cc -shared -fPIC -DCONTROLS='"/nonexistent"' -DIS_STALE=0 -o "$work/home/libnvidia-ml.so.1" \
        agent/src/probes/gpu/nvml/mock.c
    quietly kube04 'install libnvidia-ml.so.1 /usr/lib; mount --make-rshared /
        for directory in /sys/bus/pci/devices /proc/driver; do mount -t tmpfs -o mode=755 tmpfs $directory; done
        ./invent.sh gpus / 2'
    for name in kube05 kube06; do quietly $name 'mkdir /opt/tree; ./invent.sh tree /opt/tree; ./invent.sh gpus /opt/tree 4'; done

    local manual=$old/docs/operations.md
    follow Install
    follow 'Let people and dashboards in'
    quietly hub2 'apt-get install -y ./dist/muster-aggregator_*.deb; install -m 644 db.crt /etc/muster/db-ca.crt
        printf "%s\n" MUSTER_LISTEN=0.0.0.0:7447 >>/etc/muster/aggregator.env \
            "MUSTER_DATABASE_URL=postgres://muster@hub/muster?sslmode=verify-full&sslrootcert=/etc/muster/db-ca.crt"'
    for name in hub hub2; do
        quietly $name "printf 'MUSTER_%s\n' HEARTBEAT=2s GRACE=${grace}s RETENTION=400d PCI_CLASSES=02,03 >>/etc/muster/aggregator.env
            systemctl enable muster-aggregator; systemctl restart muster-aggregator"
    done
    # A machine's fingerprint is that of its tree, so it must join with it.
    for name in kube05 kube06; do
        on $name 'printf "#!/bin/sh\nMUSTER_ROOT=/opt/tree exec /usr/bin/muster-agent \"\$@\"\n" | install /dev/stdin /usr/sbin/muster-agent
            mkdir /etc/systemd/system/muster-agent.service.d
            printf "[Service]\nEnvironment=MUSTER_ROOT=/opt/tree\n" >/etc/systemd/system/muster-agent.service.d/tree.conf'
    done
    follow 'Enrol a rack'
    for name in "${nodes[@]}"; do
        quietly "$name" 'printf "MUSTER_%s\n" AGGREGATOR=https://hub:7447,https://hub2:7447 INTERVAL=1s >>/etc/muster/agent.env
            systemctl restart muster-agent'
    done
    quietly hub 'muster login https://hub:7447,https://hub2:7447 --token-file admin.token'
    hubs=(hub hub2)
    attached "${nodes[@]}"
    enrol_captured
}

enrol_captured() {
    local archive name
    for archive in "${MUSTER_SHARED:-/nonexistent}"/hardware/machines/*/root.tar.gz; do
        [[ -f $archive ]] || { echo 'skipped: captured machines, which need MUSTER_SHARED' && return; }
        name=$(basename "$(dirname "$archive")")
        captured+=("$name")
        on kube06 "mkdir -p /opt/$name/root; tar -xzf - -C /opt/$name/root" <"$archive"
        quietly kube06 "export MUSTER_ROOT=/opt/$name/root MUSTER_STATE_DIR=/opt/$name/state
            /usr/bin/muster-agent join https://hub:7447,https://hub2:7447 --name $name --token-file join.token
            systemd-run --unit captured-$name -E MUSTER_ROOT -E MUSTER_STATE_DIR /usr/bin/muster-agent run --interval 5s"
    done
}

restart_captured() { quietly kube06 'systemctl restart "captured-*"'; }

# The manual's examples take for granted that every node has memory, and that some have no taint.
clear_for_examples() {
    quietly hub 'muster delete rule gpu-dedicated --yes'
    ((${#captured[@]} == 0)) || quietly kube06 "systemctl stop 'captured-*'; new-bin/muster delete nodes ${captured[*]} --yes"
}

# sql QUERY: as the dashboards' login.
sql() { on hub 'PGPASSWORD=$(<dashboard.password) psql -XAt -v ON_ERROR_STOP=1 -h localhost -U dashboard muster' <<<"$1"; }

is_true() { [[ $(sql "SELECT $1") == t ]]; }

link_speed_is_reported() {
    on kube06 "echo $1 >/opt/tree/sys/class/net/eth0/speed"
    eventually is_true "labels ->> 'muster/nic-speed-mbps' = '$1' FROM muster.nodes WHERE name = 'kube06'"
}

# Gives the fleet something of every kind to lose.
use_fleet() {
    eventually is_true "count(*) = $((3 + ${#captured[@]})) FROM muster.nodes WHERE ready"
    eventually is_true "count(*) = 2 FROM muster.gpus WHERE node = 'kube04' AND memory_bytes > 0"
    quietly hub 'muster apply --yes -f /usr/share/muster/rules
        muster delete rule virtualization --yes
        muster label nodes kube04 kube05 kube06 pool=hypervisors --reason "for guests"
        muster taint node kube05 dedicated=ml:PreferNoSchedule
        muster reserve node kube06 cpu=500m memory=1Gi
        muster token create gone --role viewer; muster token revoke gone
        muster bind --name train -l pool --request nvidia.com/gpu=2 --replicas 2 --node kube06 --tolerate "*"
        muster bind --name tune --request nvidia.com/gpu=1 --replicas 2 --node kube04 --tolerate "*" --lease 1h
        muster bind --name serve --request nvidia.com/gpu=1,cpu=1 --node kube05 --tolerate "*"
        muster cordon kube05 --reason "a card is gone"
        echo "{\"name\": \"win01\", \"inventory\": {\"system\": {\"os\": \"windows\"}, \"cpu\": {\"threads\": 16}}}" |
            old-bin/grpcurl -cacert .config/muster/ca.crt -H "authorization: Bearer $(<admin.token)" -d @ \
                hub:7447 muster.v1.AgentService/ReportInventory'
    on kube05 'cd /opt/tree; echo 100 >sys/class/net/eth1/speed; rm -r {sys/bus/pci/devices,proc/driver/nvidia/gpus}/0000:04:00.0'
    eventually is_true "count(DISTINCT kind) = 2 FROM muster.hardware_drift WHERE node = 'kube05'"
}

start_clients() {
    local client job
    for job in watch write; do
        for client in "${clients[@]}"; do
            quietly kube06 "systemd-run --unit $job-$client --same-dir -E HOME=/root -E PATH=/usr/bin:/root/old-bin \
                -p StandardOutput=file:/root/$job-$client.out -p StandardError=journal ./client.sh $job $client"
            eventually test -s "$work/home/$job-$client.out"
        done
    done
}

clients_go_on() {
    local client output
    for client in "${clients[@]}"; do
        output=$work/home/write-$client.out
        eventually grep -x $(($(wc -l <"$output") + 3)) "$output"
    done
}

# Any node that was going to be called unreachable has been by the time this returns.
outlast_grace() {
    attached "${nodes[@]}"
    local deadline
    deadline=$(date -u -d "$((2 * grace)) seconds" +%FT%T)
    eventually on hub "muster get nodes -o json --no-inventory |
        jq -e 'all(.nodes[] | select(.name != \"win01\"); .lastSeenTime > \"$deadline\")'"
}

go_back() {
    local name
    for name in hub hub2; do quietly $name 'systemctl stop muster-aggregator'; done
    quietly hub 'muster-database restore before.dump'
    for name in hub hub2; do
        quietly $name 'apt-get install -y --allow-downgrades ./dist/muster_*.deb ./dist/muster-aggregator_*.deb
            systemctl start muster-aggregator'
    done
    for name in "${nodes[@]}"; do quietly "$name" 'apt-get install -y --allow-downgrades ./dist/muster-agent_*.deb'; done
    attached "${nodes[@]}"
    link_speed_is_reported 10000
    is_true 'count(*) = 5 FROM muster.bindings'
    pass 'the dump and the old packages bring the old release back'
}
