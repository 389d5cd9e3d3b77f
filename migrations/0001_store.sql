-- The aggregators' own tables. Dashboards read the views in schema `muster` instead.

CREATE SCHEMA IF NOT EXISTS muster_store;

-- Writers lock this one row until they commit, so revisions are gapless and in commit order.
CREATE TABLE muster_store.head (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    revision bigint NOT NULL,
    batch_id bigint NOT NULL,
    -- Where revisions started again after the last restore.
    restored_revision bigint NOT NULL DEFAULT 0,
    -- The transaction that wrote the first migration's row. Loading a dump changes that.
    birthmark text
);
INSERT INTO muster_store.head (revision, batch_id) VALUES (0, 0);

-- Inventory sections, once for each content.
CREATE TABLE muster_store.sections (
    kind text COLLATE "C" NOT NULL,
    digest text COLLATE "C" NOT NULL,
    data bytea NOT NULL,
    -- `data` as JSON, for the kinds that views read.
    facts jsonb,
    -- When the last node stopped using it. It is kept for as long as the log mentions it.
    released_revision bigint,
    PRIMARY KEY (kind, digest)
);
CREATE INDEX ON muster_store.sections (released_revision) WHERE released_revision IS NOT NULL;

CREATE TABLE muster_store.nodes (
    name text COLLATE "C" PRIMARY KEY,
    -- Digests by kind.
    sections jsonb NOT NULL,
    labels jsonb NOT NULL,
    -- Only for labels that are not built in.
    label_sources jsonb NOT NULL,
    state jsonb NOT NULL
);

-- Every other kind of object.
CREATE TABLE muster_store.objects (
    kind text COLLATE "C" NOT NULL,
    key text COLLATE "C" NOT NULL,
    state jsonb NOT NULL,
    PRIMARY KEY (kind, key)
);

-- One row for each change of an object. `json` is used because it is the cheaper type to write.
CREATE TABLE muster_store.log (
    revision bigint PRIMARY KEY,
    -- Random. A reader that no longer finds its last one knows that the database was restored.
    batch_id bigint NOT NULL,
    changed_at timestamptz NOT NULL,
    kind text COLLATE "C" NOT NULL,
    key text COLLATE "C" NOT NULL,
    cause text NOT NULL,
    actor text NOT NULL,
    reason text NOT NULL,
    -- The object before the change, for the kinds that can be watched.
    old_state json,
    -- The object after the change; null if it was deleted.
    state json,
    -- For a node: the labels, taints and sections that changed.
    diff json
);
CREATE INDEX ON muster_store.log (key, revision) WHERE kind = 'node';

-- Flushed in bulk, outside the log.
CREATE TABLE muster_store.last_seen (
    node text COLLATE "C" PRIMARY KEY,
    seen_at timestamptz NOT NULL
) WITH (fillfactor = 50);

-- Each running aggregator renews one row.
CREATE TABLE muster_store.leases (
    aggregator text PRIMARY KEY,
    address text NOT NULL,
    version text NOT NULL,
    renewals bigint NOT NULL DEFAULT 0,
    renewed_at timestamptz NOT NULL DEFAULT now(),
    silent_nodes bigint NOT NULL,
    mass_silence boolean NOT NULL
);

-- A row that fits in a page stays there: moving a value out costs more than writing it.
ALTER TABLE muster_store.nodes SET (toast_tuple_target = 4000),
    ALTER labels SET STORAGE MAIN, ALTER label_sources SET STORAGE MAIN,
    ALTER sections SET STORAGE MAIN, ALTER state SET STORAGE MAIN;
ALTER TABLE muster_store.log SET (toast_tuple_target = 4000),
    ALTER old_state SET STORAGE MAIN, ALTER state SET STORAGE MAIN, ALTER diff SET STORAGE MAIN;

-- lz4 writes more than twice as fast as the default, but not every build has it.
DO $$
BEGIN
    ALTER TABLE muster_store.sections
        ALTER data SET COMPRESSION lz4, ALTER facts SET COMPRESSION lz4;
    ALTER TABLE muster_store.nodes
        ALTER labels SET COMPRESSION lz4, ALTER label_sources SET COMPRESSION lz4,
        ALTER sections SET COMPRESSION lz4, ALTER state SET COMPRESSION lz4;
    ALTER TABLE muster_store.objects ALTER state SET COMPRESSION lz4;
    ALTER TABLE muster_store.log
        ALTER old_state SET COMPRESSION lz4, ALTER state SET COMPRESSION lz4,
        ALTER diff SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
    NULL;
END
$$;

-- Writes one batch. Two tables are passed as an array for each column: sections, then changes.
-- A function, because it keeps its plan, and behind PgBouncer no statement can stay prepared.
CREATE FUNCTION muster_store.write_batch(
    head_revision bigint, head_batch_id bigint,
    section_kinds text[], digests text[], section_data bytea[], section_facts text[],
    are_released boolean[],
    revisions bigint[], times text[], kinds text[], keys text[], causes text[], actors text[],
    reasons text[], states text[], diffs text[], are_last boolean[], node_sections text[],
    node_labels text[], node_label_sources text[], old_states text[]
) RETURNS void LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    INSERT INTO muster_store.sections
    SELECT kind, digest, data, facts::jsonb, CASE WHEN released THEN head_revision END
    FROM unnest(section_kinds, digests, section_data, section_facts, are_released)
        AS s (kind, digest, data, facts, released)
    ON CONFLICT (kind, digest) DO UPDATE SET released_revision = excluded.released_revision;

    INSERT INTO muster_store.log
    SELECT revision, head_batch_id, changed_at::timestamptz, kind, key, cause, actor, reason,
        old_state::json, state::json, diff::json
    FROM unnest(revisions, times, kinds, keys, causes, actors, reasons, old_states, states, diffs)
        AS e (revision, changed_at, kind, key, cause, actor, reason, old_state, state, diff);

    INSERT INTO muster_store.nodes
    SELECT key, sections::jsonb, labels::jsonb, label_sources::jsonb, state::jsonb
    FROM unnest(keys, node_sections, node_labels, node_label_sources, states)
        AS e (key, sections, labels, label_sources, state)
    WHERE sections IS NOT NULL
    ON CONFLICT (name) DO UPDATE SET sections = excluded.sections, labels = excluded.labels,
        label_sources = excluded.label_sources, state = excluded.state;

    INSERT INTO muster_store.objects
    SELECT kind, key, state::jsonb
    FROM unnest(kinds, keys, states, are_last) AS e (kind, key, state, is_last)
    WHERE is_last AND kind <> 'node' AND state IS NOT NULL
    ON CONFLICT (kind, key) DO UPDATE SET state = excluded.state;

    UPDATE muster_store.head SET revision = head_revision, batch_id = head_batch_id;
END
$$;
REVOKE EXECUTE ON FUNCTION muster_store.write_batch FROM PUBLIC;

-- A number that a node made up must not fail a view for everyone, so it reads as unknown.
CREATE FUNCTION muster_store.to_integer(value text) RETURNS integer
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN CASE WHEN value::numeric <= 2147483647 THEN value::integer END;

CREATE FUNCTION muster_store.to_bigint(value text) RETURNS bigint
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN CASE WHEN value::numeric <= 9223372036854775807 THEN value::bigint END;
