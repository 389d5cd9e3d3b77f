# shellcheck shell=sh
# What a package with a service does when it comes and goes. package.sh puts this at the top of each
# script of both formats, after setting `package`, and `invoke` to what starts and stops a service.
# Nothing here reloads systemd: that can take GPUs away from running containers.
# shellcheck disable=SC2154
set -e
settings=/etc/muster/${package#muster-}.env
units=$package
[ "$package" != muster-agent ] || units="$units muster-checks muster-lldp"

set_up() {
    # A lasting user, so that `init` can reach Postgres as it while the service is stopped.
    if [ "$package" = muster-aggregator ] && ! getent passwd muster >/dev/null; then
        useradd --system --user-group --home-dir /nonexistent --shell /usr/sbin/nologin muster
    fi
    [ -e "$settings" ] || install -D -m 600 "/usr/share/muster/${settings##*/}" "$settings"

    for name in $units; do
        # systemd's own package reloads it whenever dpkg or rpm unpacks a unit.
        install -C -D -m 644 "/usr/share/muster/$name.service" "/usr/lib/systemd/system/$name.service"

        # Only what ran before runs afterwards.
        [ -d /run/systemd/system ] || continue
        was_running=/var/lib/$name.was-running
        if [ -e "$was_running" ] || systemctl --quiet is-active "$name"; then
            "$invoke" restart "$name.service" || true
        fi
        rm -f "$was_running"
    done
}

stop_services() {
    [ -d /run/systemd/system ] || return 0
    for name in $units; do
        # So that a reinstall carries on.
        if systemctl --quiet is-active "$name"; then
            touch "/var/lib/$name.was-running"
        fi
        "$invoke" stop "$name.service" || true
    done
}

remove_units() {
    for name in $units; do
        rm -f "/usr/lib/systemd/system/$name.service"
    done
}

# The settings and the node's key, but never the database.
purge() {
    rm -f "$settings"
    for name in $units; do
        rm -rf "/var/lib/${name:?}" "/var/lib/private/${name:?}" "/var/lib/$name.was-running" \
            "/etc/systemd/system/multi-user.target.wants/$name.service"
    done
}
