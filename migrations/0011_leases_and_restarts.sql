-- Rises whenever an aggregator keeps an agent out. The others then give every node fresh grace too.
ALTER TABLE muster_store.leases ADD refusals bigint NOT NULL DEFAULT 0;

-- The transaction that wrote the first migration's row. Loading a dump changes that.
ALTER TABLE muster_store.head RENAME birthmark TO first_migration_xid;

-- When the Postgres that took the last write had started. Files that were restored, or a standby that
-- lagged, look like any other restart, so revisions skip ahead after each.
ALTER TABLE muster_store.head ADD postgres_started_at timestamptz;

-- The revisions that lie between these two are not of this history.
CREATE TABLE muster_store.skipped_revisions (
    last_before bigint NOT NULL,
    first_after bigint PRIMARY KEY
);
