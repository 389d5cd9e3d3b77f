#!/usr/bin/env bash
# Sets a fleet up as the last release's manual says, and upgrades it as today's says, while clients
# work. OLD_SOURCE is that release's source tree. Programs may also be given as what `make dist`
# made. It needs grpcurl. With MUSTER_SHARED, the captured machines there join the fleet too.
# Usage, as root: upgrade.sh OLD_SOURCE OLD_PROGRAMS PROGRAMS
# shellcheck disable=SC2016 # scripts in single quotes are expanded on the machine that runs them
set -euo pipefail
(($# == 3)) || { sed -n 's/^# Usage/Usage/p' "$0" >&2 && exit 2; }
old=$(realpath "$1") old_programs=$(realpath "$2") programs=$(realpath "$3")
cd "$(dirname "$0")/../.."
# shellcheck source=deploy/test/manual.sh
source deploy/test/manual.sh
# shellcheck source=deploy/test/upgrade/fleet.sh
source deploy/test/upgrade/fleet.sh
# shellcheck source=deploy/test/upgrade/checks.sh
source deploy/test/upgrade/checks.sh

# upgrade hubs|nodes NAME...: only those.
upgrade() {
    local hubs=() nodes=()
    local -n chosen=$1
    # shellcheck disable=SC2034 # `follow` reads it, by its other name
    chosen=("${@:2}")
    follow 'Upgrade and remove'
}

# pack SOURCE PROGRAMS DIRECTORY REVISION CLIENT: its packages, and their programs in CLIENT-bin.
pack() {
    local package
    if compgen -G "$2/*.deb" >/dev/null; then
        cp -r "$2" "$work/home/$3"
    else
        "$1/deploy/package.sh" "$2" "$work/home/$3" "$4" >/dev/null
    fi
    for package in "$work/home/$3"/muster{,-aggregator}_*.deb; do dpkg-deb -x "$package" "$work/home/$5-root"; done
    ln -s "$5-root/usr/bin" "$work/home/$5-bin"
}

# The revision makes it an upgrade even before the version is raised.
pack "$old" "$old_programs" dist 1 old
pack . "$programs" new 2 new
cp "$(command -v grpcurl)" "$work/home/old-bin"
cp -r "$old/deploy" deploy/test/upgrade/{client,invent}.sh "$work/home"

set_up_fleet
use_fleet
record before
reloads_before=$(reloads)
start_clients

quietly hub 'new-bin/muster-database backup before.dump'
upgrade hubs hub
clients_go_on
upgrade hubs hub2
clients_go_on
outlast_grace
nothing_changed 'with new aggregators and old agents'
link_speed_is_reported 2500
pass 'an old agent still reports'

record before
upgrade nodes "${nodes[@]}"
restart_captured
outlast_grace
nothing_changed 'with new agents under their old unit'
[[ $(reloads) == "$reloads_before" ]]
pass 'systemd was not reloaded'

record before
for name in "${hubs[@]}"; do quietly "$name" 'systemctl daemon-reload; systemctl restart muster-aggregator'; done
for name in "${nodes[@]}"; do
    quietly "$name" 'systemctl daemon-reload; systemctl restart muster-agent; systemctl enable --now muster-checks muster-lldp'
done
quietly hub 'muster apply -f /usr/share/muster/rules/health.yaml'
outlast_grace
nothing_changed 'with the new units and health.yaml'
link_speed_is_reported 5000
clients_missed_nothing
no_label_went_and_returned
settings_are_kept
each_replica_has_its_own_cards

clear_for_examples
for client in old new; do old_examples_work $client; done
manual=$old/docs/operations.md hubs=(hub)
follow Monitor
alerts_have_metrics "$old/deploy/prometheus/alerts.yaml"
follow Rotate
go_back
echo "upgrade: $passed passed, 0 failed"
