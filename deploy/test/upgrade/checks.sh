# shellcheck shell=bash
# What upgrade.sh expects of the fleet.
# shellcheck disable=SC2016,SC2154 # expanded on a machine; shared with upgrade.sh

KEPT_VIEWS=(changes label_changes taint_changes rule_versions bindings node_requests node_taints hardware_drift)

# none WHAT: fails if there is any input, and shows it.
none() {
    local found
    found=$(cat)
    [[ -z $found ]] || { echo "$1:"$'\n'"$found" >&2 && return 1; }
}

# old_queries: the SQL of the old manual and of the old dashboards, with a NUL after each.
old_queries() {
    blocks "$old/docs/sql.md" sql
    jq -j '(.. | .rawSql? // empty), .templating.list[].query | . + "\u0000"' "$old"/deploy/grafana/dashboards/*.json |
        sed -E -e "s/\\\$__timeFilter\(([^)]*)\)/\1 > now() - interval '1 day'/g" \
            -e "s/\\\$__unixEpochFrom\(\)/$(date -d '1 hour ago' +%s)/g" -e "s/\\\$__unixEpochTo\(\)/$(date -d '1 hour' +%s)/g" \
            -e "s|\\\$\{label:sqlstring\}|'muster/nic-speed-mbps'|g" -e "s/\\\$\{node:sqlstring\}/'kube05'/g"
}

# record DIRECTORY: what the old release's command and queries say, as one fact a line.
record() {
    local directory=$work/$1 question view query queries rows
    rm -rf "$directory" && mkdir "$directory"
    sql 'SELECT max(revision) FROM muster.changes' >"$directory/revision"
    for question in 'get nodes --no-inventory' 'get rules' 'get bindings -A' 'get violations' 'get drift' 'get tokens' 'get enrolments'; do
        on hub "old-bin/muster $question -o json" | jq -r --arg question "$question" '
            del(.revision, .bindings[]?.revision, (.nodes[]? | .revision, .lastSeenTime, .agentVersion, .labels, .labelSources)) |
            (.nodes? | arrays) |= INDEX(.name) | (.rules? | arrays) |= INDEX(.metadata.name) |
            paths(scalars) as $path | "\($question): \($path | join(".")) = \(getpath($path))"'
    done | sort >"$directory/objects"
    for view in "${KEPT_VIEWS[@]}"; do
        # The first record is of the old release. A binding gets a new revision with its cards.
        [[ -e $work/$view.columns ]] || sql "SELECT string_agg(quote_ident(column_name), ',') FROM information_schema.columns
            WHERE table_schema = 'muster' AND table_name = '$view' AND (table_name, column_name) <> ('bindings', 'revision')" \
            >"$work/$view.columns"
        sql "SELECT '$view', $(<"$work/$view.columns") FROM muster.$view"
    done | sort >"$directory/rows"
    mapfile -d '' queries < <(old_queries)
    for query in "${queries[@]}"; do
        rows=$(sql "$query")
        [[ -z $rows ]] || echo "has rows: $(tr -d '0-9\n' <<<"$query")"
    done | sort >"$directory/queries"
}

# A pattern for the keys that the changelog's table of corrections names.
corrected_keys() {
    sed -n '/^### Corrected/,/^### [^C]/p' CHANGELOG.md | grep '^|' | cut -d'|' -f2 | grep -o '`[^`]*`' | tr -d '`' |
        sed -e 's/\./\\./g' -e 's/\*/.*/g' -e 'y/{,}/(|)/' | paste -sd'|'
}

# nothing_changed WHEN: since `record before`. History is read too, to catch what came and went.
nothing_changed() {
    local since corrected
    since="revision > $(<"$work/before/revision")" corrected=$(corrected_keys)
    record after
    sql "SELECT node, key, old_value, new_value FROM muster.label_changes
        WHERE $since AND key NOT LIKE 'count-%' ORDER BY 1, 2, revision" | tee "$work/labels" | sed 's/^/    label: /'
    {
        awk -F'|' '{ print $2 }' "$work/labels" | sort -u | grep -Ev "(^|/)($corrected)\$" | sed 's/^/unlisted label: /' || true
        sql "SELECT 'taint', * FROM muster.taint_changes WHERE $since"
        diff <(grep ^hardware_drift "$work/before/rows") <(grep ^hardware_drift "$work/after/rows") || true
        comm -13 "$work"/{before,after}/objects | grep -E '^get violations|^get nodes.*\.(taints|problems)\.' | sed 's/^/new: /' || true
        for file in objects rows queries; do
            comm -23 "$work"/{before,after}/$file | grep -Ev "\.(capacity|allocatable)\.($corrected) =" | sed 's/^/lost: /' || true
        done
    } | none "$1"
    pass "$1: nothing is lost, no taint or drift appears, and only listed labels change"
}

# A label that is corrected must change in one step, and not be away until the agent is upgraded.
no_label_went_and_returned() {
    sql "SELECT gone.node, key FROM muster.label_changes AS gone JOIN muster.label_changes AS back USING (node, key)
        WHERE gone.cause = 'upgrade' AND gone.new_value IS NULL AND back.revision > gone.revision" | none 'went and returned'
    pass 'no label went and returned'
}

# has_seen_all CLIENT: its watcher was told of each count of each writer, once and in order.
has_seen_all() {
    local writer
    for writer in "${clients[@]}"; do
        jq -r ".labels[\"count-$writer\"] // empty" "$work/home/watch-$1.out" | uniq |
            diff - "$work/home/write-$writer.out" || return
    done
}

clients_missed_nothing() {
    local client
    touch "$work/home/stop"
    eventually on kube06 '! systemctl is-active "write-*"'
    if grep failed "$work"/home/write-*.out >&2; then
        on kube06 'journalctl -u "write-*"' >&2
        return 1
    fi
    for client in "${clients[@]}"; do eventually has_seen_all "$client"; done
    quietly kube06 'systemctl stop "watch-*"'
    pass "all $(cat "$work"/home/write-*.out | wc -l) edits were accepted, and every watcher saw each"
}

settings_are_kept() {
    quietly hub "muster settings >settings.txt; cat settings.txt
        for setting in 'grace +${grace}s' 'retention +(400d|1year)' 'pci-classes +02,03'; do grep -E \"\$setting\" settings.txt; done"
    pass "the old flags are the fleet's settings"
}

each_replica_has_its_own_cards() {
    is_true 'count(*) = 7 AND count(DISTINCT (node, device)) = 7 FROM muster.binding_devices'
    quietly hub 'for pod in tune-0 tune-1; do muster get pod $pod -o env; done | sort | xargs | tee /dev/stderr |
        grep -x "CUDA_VISIBLE_DEVICES=GPU-1 CUDA_VISIBLE_DEVICES=GPU-2"'
    quietly hub 'muster place -l "kubernetes.io/hostname in (kube04,kube06)" --request nvidia.com/gpu=1 --tolerate "*" && exit 1; (($? == 3))'
    pass 'each replica has cards of its own, and a full node takes no more'
}

# old_examples_work CLIENT: they are written for an older fleet that is not secured, so
# grpcurl gets a token, and a time is brought forward.
old_examples_work() {
    local page scripts script count=0
    # The README's come last, since they leave a label that others set.
    quietly hub 'muster label nodes --all size-'
    for page in docs/{cli,fleet,placement,rules,agent,security}.md README.md; do
        mapfile -d '' scripts < <(blocks "$old/$page" sh)
        for script in "${scripts[@]}"; do
            [[ $script != make* && $script != *'muster-agent run'* ]] || continue
            script=${script//127.0.0.1:/hub:} script=${script//HOST:/hub:} script=${script//--at 2h/--at 1m}
            quietly hub "PATH=/root/$1-bin:\$PATH:/root/old-bin SQL_URL=postgres://dashboard:\$(<dashboard.password)@localhost/muster
                ${script//-plaintext/-cacert .config/muster/ca.crt -H \"authorization: Bearer \$(<admin.token)\"}"
            count=$((count + 1))
        done
    done
    pass "$count examples of the old manual work with the $1 command"
}
