#!/bin/sh
# Runs the bundled Postgres. Only the aggregator's pod can reach its socket.
set -eu

if [ ! -d "$PGDATA" ]; then
    # A start that is cut short leaves no half-made database.
    rm -rf "$PGDATA.new"
    initdb --pgdata="$PGDATA.new" --username="$PGUSER" --auth-local=trust --auth-host=reject --encoding=UTF8 --no-locale
    mv "$PGDATA.new" "$PGDATA"
fi
# Kubernetes may open a volume to the pod's group, which Postgres refuses.
chmod 700 "$PGDATA"
# Process numbers start afresh in a container, so an earlier one's locks could name a live process.
rm -f "$PGDATA/postmaster.pid" "$PGHOST"/.s.PGSQL.*
exec postgres -c listen_addresses= -c unix_socket_directories="$PGHOST" -c jit=off -c log_checkpoints=off
