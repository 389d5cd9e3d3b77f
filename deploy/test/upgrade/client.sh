#!/usr/bin/env bash
# One client that works through an upgrade: the old `muster`, the new one, or grpcurl.
# Usage: client.sh write old|new|grpcurl   counts up in a label, and prints each value that is accepted
#        client.sh watch old|new|grpcurl   prints each version of the node that it is told of, as JSON
set -euo pipefail
client=$2 node=kube06

# call METHOD REQUEST: at the first aggregator that gives a whole answer.
call() {
    local hub
    for hub in hub hub2; do
        grpcurl -cacert ~/.config/muster/ca.crt -H "authorization: Bearer $(<admin.token)" -d "$2" \
            "$hub:7447" "muster.v1.$1" && return
    done
    return 1
}

# edit COUNT. A client of the API retries by itself, under one request id.
edit() {
    if [[ $client != grpcurl ]]; then
        "$client-bin/muster" label node $node "count-$client=$1" --overwrite
        return
    fi
    for _ in {1..10}; do
        call NodeService/EditNodes "{\"names\": [\"$node\"], \"labels\": [\"count-$client=$1\"],
            \"overwrite\": true, \"requestId\": \"count-$1\"}" && return
        sleep 0.3
    done
    return 1
}

ask() {
    if [[ $client == grpcurl ]]; then
        call PlacementService/Place '{"question": {"selector": "rack=r7", "requests": {"cpu": "1"}}}'
    else
        "$client-bin/muster" place -l rack=r7 --request cpu=1 --tolerate '*'
    fi
}

write() {
    local count=0
    until [[ -e stop ]]; do
        count=$((count + 1))
        if edit $count >/dev/null && ask >/dev/null; then echo $count; else echo "failed $count"; fi
        sleep 1
    done
}

watch() {
    [[ $client == grpcurl ]] || exec "$client-bin/muster" get node $node --watch -o json
    local revision event
    event=$(call NodeService/GetNode "{\"name\": \"$node\"}")
    revision=$(jq .revision <<<"$event")
    jq .node <<<"$event"
    for hub in $(yes hub hub2 | head -n 1000); do
        while read -r event; do
            revision=$(jq .revision <<<"$event")
            jq '.node // empty' <<<"$event"
        done < <(grpcurl -cacert ~/.config/muster/ca.crt -H "authorization: Bearer $(<alice.token)" \
            -d "{\"name\": \"$node\", \"afterRevision\": $revision}" "$hub:7447" muster.v1.NodeService/WatchNodes |
            jq --unbuffered -c .)
        sleep 0.3
    done
}

"$1"
