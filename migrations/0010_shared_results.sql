-- Like machines share what is derived for them, so a node's rows hold only what is its own.

-- Label sets, and the rest of a result (its "details"), once for each content.
CREATE TABLE muster_store.pieces (
    id bytea PRIMARY KEY,
    -- When a writer last vouched for it, in units of 65,536 revisions.
    era bigint NOT NULL,
    is_in_log boolean NOT NULL,
    body jsonb NOT NULL
) WITH (toast_tuple_target = 8000);
ALTER TABLE muster_store.pieces ALTER body SET STORAGE MAIN;

-- `nodes` keeps the section digests, which change less often. The room lets a row change in its page.
CREATE TABLE muster_store.node_states (
    name text COLLATE "C" PRIMARY KEY,
    label_set bytea NOT NULL,
    details bytea NOT NULL,
    -- The host name and operators' labels. No key is also in the label set.
    labels jsonb NOT NULL,
    label_sources jsonb NOT NULL,
    state jsonb NOT NULL
) WITH (fillfactor = 45);

-- Rows from before these columns hold the details in their states, and all labels in their diffs.
ALTER TABLE muster_store.log
    ADD old_details bytea,
    ADD details bytea,
    -- For a first report, the label set that it gained. Its diff has only the node's own labels.
    ADD first_labels bytea;

WITH split AS MATERIALIZED (
    SELECT name, state - 'derived' AS state, state -> 'derived' AS details,
        jsonb_build_object('labels', n.labels - own.keys, 'sources', n.label_sources - own.keys) AS label_set,
        own.labels, own.sources
    FROM muster_store.nodes AS n
    CROSS JOIN LATERAL (
        SELECT coalesce(array_agg(key), '{}') AS keys,
            coalesce(jsonb_object_agg(key, n.labels -> key), '{}') AS labels,
            jsonb_strip_nulls(coalesce(jsonb_object_agg(key, n.label_sources -> key), '{}')) AS sources
        FROM (
            SELECT key FROM jsonb_each_text(n.label_sources) WHERE value = 'operator'
            UNION SELECT 'kubernetes.io/hostname' WHERE n.labels ? 'kubernetes.io/hostname'
        ) AS keys
    ) AS own
), named AS MATERIALIZED (
    SELECT *, substr(sha256(jsonb_send(label_set)), 1, 16) AS label_set_id,
        substr(sha256(jsonb_send(details)), 1, 16) AS details_id
    FROM split
), pieces AS (
    INSERT INTO muster_store.pieces
    SELECT id, 0, false, body FROM named
    CROSS JOIN LATERAL (VALUES (label_set_id, label_set), (details_id, details)) AS piece (id, body)
    ON CONFLICT DO NOTHING
)
INSERT INTO muster_store.node_states
SELECT name, label_set_id, details_id, labels, sources, state FROM named;

-- Each node whole, for the views. A join whose columns a query does not use is left out.
CREATE VIEW muster_store.node_results AS
SELECT
    n.name,
    n.state,
    (l.body -> 'labels') || n.labels AS labels,
    (l.body -> 'sources') || n.label_sources AS label_sources,
    d.body AS details
FROM muster_store.node_states AS n
LEFT JOIN muster_store.pieces AS l ON l.id = n.label_set
LEFT JOIN muster_store.pieces AS d ON d.id = n.details;

-- The same as `sections`, in the form that a start reads: see store/listing.rs.
ALTER TABLE muster_store.nodes ADD listing bytea;

-- The edition of the sections' facts that views read.
ALTER TABLE muster_store.head ADD facts_edition integer NOT NULL DEFAULT 0;

-- Writes one batch. Three tables are passed as an array for each column: sections, pieces, changes.
-- A function, because it keeps its plan, and behind PgBouncer no statement can stay prepared.
DROP FUNCTION muster_store.write_batch;
CREATE FUNCTION muster_store.write_batch(
    head_revision bigint, head_batch_id bigint,
    section_kinds text[], digests text[], section_data bytea[], section_facts jsonb[], are_released boolean[],
    piece_era bigint, piece_ids bytea[], piece_bodies jsonb[], are_in_log boolean[],
    revisions bigint[], times bigint[], kinds text[], keys text[], causes text[], actors text[], reasons text[],
    old_states json[], states json[], diffs json[], old_details_ids bytea[], details_ids bytea[],
    label_set_ids bytea[], are_last boolean[], node_sections jsonb[], node_listings bytea[],
    node_labels jsonb[], node_label_sources jsonb[]
) RETURNS void LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan
-- A plan that was made while the fleet was small must still find a node by its index.
SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off SET jit = off AS $$
BEGIN
    INSERT INTO muster_store.sections
    SELECT kind, digest, data, facts, CASE WHEN released THEN head_revision END
    FROM unnest(section_kinds, digests, section_data, section_facts, are_released)
        AS s (kind, digest, data, facts, released)
    ON CONFLICT (kind, digest) DO UPDATE SET released_revision = excluded.released_revision;

    INSERT INTO muster_store.pieces AS p
    SELECT id, piece_era, is_in_log, body
    FROM unnest(piece_ids, piece_bodies, are_in_log) AS e (id, body, is_in_log)
    ON CONFLICT (id) DO UPDATE SET era = excluded.era, is_in_log = p.is_in_log OR excluded.is_in_log
    WHERE p.era <> excluded.era OR p.is_in_log < excluded.is_in_log;

    INSERT INTO muster_store.log
    SELECT revision, head_batch_id, 'epoch'::timestamptz + micros * interval '1 microsecond', kind, key,
        cause, actor, reason, old_state, state, diff, old_details, details,
        CASE WHEN old_state IS NULL THEN label_set END
    FROM unnest(revisions, times, kinds, keys, causes, actors, reasons, old_states, states, diffs,
        old_details_ids, details_ids, label_set_ids)
        AS e (revision, micros, kind, key, cause, actor, reason, old_state, state, diff,
            old_details, details, label_set);

    IF array_remove(node_listings, NULL) <> '{}' THEN
        INSERT INTO muster_store.nodes (name, sections, listing)
        SELECT * FROM unnest(keys, node_sections, node_listings) AS e (key, sections, listing)
        WHERE listing IS NOT NULL
        ON CONFLICT (name) DO UPDATE SET sections = excluded.sections, listing = excluded.listing;
    END IF;

    -- A node that is new, or whose own labels have changed, comes with those.
    IF cardinality(array_remove(node_labels, NULL)) > 0 THEN
        INSERT INTO muster_store.node_states
        SELECT key, label_set, details, labels, label_sources, state::jsonb
        FROM unnest(keys, label_set_ids, details_ids, node_labels, node_label_sources, states)
            AS e (key, label_set, details, labels, label_sources, state)
        WHERE labels IS NOT NULL
        ON CONFLICT (name) DO UPDATE SET label_set = excluded.label_set, details = excluded.details,
            labels = excluded.labels, label_sources = excluded.label_sources, state = excluded.state;
    END IF;
    IF 'node' = ANY (kinds) THEN
        UPDATE muster_store.node_states AS n
        SET label_set = e.label_set, details = e.details, state = e.state::jsonb
        FROM unnest(keys, label_set_ids, details_ids, node_labels, states, are_last)
            AS e (key, label_set, details, labels, state, is_last)
        WHERE n.name = e.key AND e.is_last AND e.label_set IS NOT NULL AND e.labels IS NULL;
    END IF;

    IF 'node' <> ANY (kinds) THEN
        INSERT INTO muster_store.objects
        SELECT kind, key, state::jsonb
        FROM unnest(kinds, keys, states, are_last) AS e (kind, key, state, is_last)
        WHERE is_last AND kind <> 'node' AND state IS NOT NULL
        ON CONFLICT (kind, key) DO UPDATE SET state = excluded.state;
    END IF;

    UPDATE muster_store.head SET revision = head_revision, batch_id = head_batch_id;
END
$$;
REVOKE EXECUTE ON FUNCTION muster_store.write_batch FROM PUBLIC;
