-- Compare, outliers and the CPU baseline, as `aggregator/hardware/src/alike` computes them. A test
-- holds the two to the same answers. Functions that take `nodes` consider every node if it is null.
--
-- They run as their owner in order to work once for each distinct section, which no view shows.

CREATE VIEW muster_store.properties AS
SELECT s.kind, s.digest, p.*
FROM muster_store.sections AS s
CROSS JOIN LATERAL jsonb_to_recordset(s.facts -> 'properties')
    AS p (property text, value text[], bytes numeric);

-- Like machines report MemTotal a little differently. Nothing else has `bytes`.
CREATE FUNCTION muster_store.agree(a text[], a_bytes numeric, b text[], b_bytes numeric)
    RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN coalesce(
        abs(a_bytes - b_bytes) <= greatest(
            least(div(greatest(a_bytes, b_bytes), 10), 1792 << 20),
            div(greatest(a_bytes, b_bytes), 66)
        ),
        a = b
    );

CREATE FUNCTION muster_store.without(items text[], unwanted text[])
    RETURNS text[] LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN ARRAY(
        SELECT DISTINCT item COLLATE "C" FROM unnest(items) AS item
        WHERE item <> ALL (unwanted) ORDER BY 1
    );

CREATE VIEW muster.node_properties AS
SELECT n.name AS node, p.property, p.value
FROM muster_store.nodes AS n
CROSS JOIN LATERAL jsonb_each_text(n.sections) AS s (kind, digest)
JOIN muster_store.properties AS p USING (kind, digest);

COMMENT ON VIEW muster.node_properties IS 'One row for each known property by which a node is compared with others.';
COMMENT ON COLUMN muster.node_properties.node IS 'The node.';
COMMENT ON COLUMN muster.node_properties.property IS 'Such as BIOS, microcode or GPUs. More may be added.';
COMMENT ON COLUMN muster.node_properties.value IS 'Its value or, of a list, the items. The wording may change.';

CREATE FUNCTION muster.compare(first_node text, second_node text)
RETURNS TABLE (property text, first text[], second text[])
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    WITH known AS (
        SELECT n.name, p.* FROM muster_store.nodes AS n
        CROSS JOIN LATERAL jsonb_each_text(n.sections) AS s (kind, digest)
        JOIN muster_store.properties AS p USING (kind, digest)
        WHERE n.name IN (first_node, second_node)
    )
    SELECT a.property, muster_store.without(a.value, b.value), muster_store.without(b.value, a.value)
    FROM known AS a JOIN known AS b USING (property)
    WHERE a.name = first_node AND b.name = second_node
        AND NOT muster_store.agree(a.value, a.bytes, b.value, b.bytes);
END;

COMMENT ON FUNCTION muster.compare IS 'One row for each property that both nodes know and that differs, with what each has and the other lacks.';

CREATE FUNCTION muster.outliers(nodes text[] DEFAULT NULL)
RETURNS TABLE (node text, property text, value text[], usual text[], usual_count bigint, peer_count bigint)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_nestloop = off
BEGIN ATOMIC
    WITH properties AS MATERIALIZED (
        SELECT p.* FROM muster_store.sections AS s
        CROSS JOIN LATERAL (
            SELECT s.kind, s.digest, * FROM jsonb_to_recordset(s.facts -> 'properties')
                AS p (property text, value text[], bytes numeric)
        ) AS p
        WHERE s.kind NOT IN ('identity', 'local') AND s.released_revision IS NULL
    ), members AS (
        SELECT n.name, n.sections,
            dense_rank() OVER (ORDER BY model.value, cpu.value) AS build,
            count(*) OVER (PARTITION BY model.value, cpu.value) < 3 AS is_loner
        FROM muster_store.nodes AS n
        LEFT JOIN properties AS model
            ON model.property = 'model' AND model.digest = n.sections ->> 'system'
        LEFT JOIN properties AS cpu ON cpu.property = 'CPU' AND cpu.digest = n.sections ->> 'cpu'
        WHERE nodes IS NULL OR n.name IN (SELECT unnest(nodes))
    ), sharers AS (
        SELECT build, kind, sections ->> kind AS digest, count(*) AS size, array_agg(name) AS names
        FROM members
        CROSS JOIN unnest('{system,cpu,memory,gpu,network,storage,pci,kernel}'::text[]) AS kind
        WHERE NOT is_loner GROUP BY 1, 2, 3
        UNION ALL
        -- Build 0 is everyone. It finds, in a pool of one build, a machine of another.
        SELECT 0, kind, sections ->> kind, count(*), array_agg(name) FILTER (WHERE is_loner)
        FROM members CROSS JOIN unnest('{system,cpu}'::text[]) AS kind GROUP BY 2, 3
    ), tallies AS (
        SELECT build, p.property, p.value, p.bytes, size, names,
            sum(size) OVER (peers ORDER BY p.bytes, p.value) AS passed,
            sum(size) OVER peers AS total
        FROM sharers JOIN properties AS p USING (kind, digest)
        WHERE build > 0 OR p.property IN ('model', 'CPU')
        WINDOW peers AS (PARTITION BY build, p.property)
    ), medians AS (
        SELECT DISTINCT ON (build, t.property) build, t.property, t.value AS usual, bytes AS usual_bytes
        FROM tallies AS t WHERE 2 * passed > total AND total >= 3 ORDER BY build, t.property, passed
    ), judged AS (
        SELECT *, sum(size) FILTER (WHERE is_usual) OVER (PARTITION BY build, t.property) AS agreeing
        FROM tallies AS t JOIN medians AS m USING (build, property)
        CROSS JOIN LATERAL muster_store.agree(t.value, bytes, m.usual, usual_bytes) AS is_usual
    ), odd AS (
        SELECT *, muster_store.agree(j.value, bytes, lag(j.value) OVER run, lag(bytes) OVER run) AS follows
        FROM judged AS j WHERE NOT is_usual AND 2 * agreeing > total
        WINDOW run AS (PARTITION BY build, j.property ORDER BY passed)
    ), runs AS (
        SELECT *, count(*) FILTER (WHERE follows IS NOT TRUE)
            OVER (PARTITION BY build, odd.property ORDER BY passed) AS run
        FROM odd
    ), sized AS (
        SELECT *, sum(size) OVER (PARTITION BY build, runs.property, run) AS alike FROM runs
    )
    SELECT unnest(names), s.property, muster_store.without(s.value, s.usual),
        muster_store.without(s.usual, s.value), agreeing::bigint, total::bigint
    FROM sized AS s WHERE alike <= greatest(div(total, 5), 1);
END;

COMMENT ON FUNCTION muster.outliers IS 'One row for each property in which a node differs from most of those with its model and CPU.';

-- The nodes whose CPU flags are known, by distinct processor.
CREATE FUNCTION muster_store.processors(nodes text[])
RETURNS TABLE (names text[], size bigint, architecture text, vendor text, level integer, flags text[])
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT n.names, n.size, s.facts ->> 'architecture', s.facts ->> 'vendor',
        muster_store.to_integer(s.facts ->> 'x8664Level'),
        ARRAY(SELECT DISTINCT jsonb_array_elements_text(s.facts -> 'flags'))
    FROM (
        SELECT sections ->> 'cpu' AS digest, array_agg(name) AS names, count(*) AS size
        FROM muster_store.nodes AS n WHERE nodes IS NULL OR name IN (SELECT unnest(nodes)) GROUP BY 1
    ) AS n
    JOIN muster_store.sections AS s ON s.kind = 'cpu' AND s.digest = n.digest
    WHERE s.facts -> 'flags' <> '[]';
END;

CREATE FUNCTION muster.cpu_baseline(nodes text[] DEFAULT NULL)
RETURNS TABLE (node_count bigint, x86_64_level integer, flags text[], vendors text[], architectures text[])
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    WITH pool AS (SELECT * FROM muster_store.processors(nodes))
    SELECT coalesce(sum(size), 0)::bigint,
        CASE WHEN count(level) = count(*) THEN min(level) END,
        ARRAY(
            SELECT flag FROM pool, unnest(pool.flags) AS flag
            GROUP BY flag HAVING count(*) = (SELECT count(*) FROM pool) ORDER BY flag COLLATE "C"
        ),
        muster_store.without(array_agg(vendor), '{}'),
        muster_store.without(array_agg(architecture), '{}')
    FROM pool;
END;

COMMENT ON FUNCTION muster.cpu_baseline IS 'One row: what the nodes with known CPU flags all have.';

CREATE FUNCTION muster.cpu_shortfalls(nodes text[] DEFAULT NULL)
RETURNS TABLE (node text, vendor text, x86_64_level integer, missing_flags text[])
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    WITH pool AS (
        SELECT *, sum(size) OVER () AS total, sum(size) OVER (PARTITION BY p.vendor) AS of_vendor,
            CASE WHEN count(level) OVER () = count(*) OVER () THEN min(level) OVER () END AS lowest
        FROM muster_store.processors(nodes) AS p
    ), holders AS (
        SELECT flag, 2 * sum(size) >= min(total) AS is_usual,
            count(*) FILTER (WHERE level > lowest) = (SELECT count(*) FROM pool WHERE level > lowest)
                AS is_of_higher_levels
        FROM pool, unnest(flags) AS flag GROUP BY flag
    ), judged AS (
        SELECT *, level = lowest AND bool_or(level > lowest) OVER () AS sets_the_level FROM pool
    )
    SELECT unnest(names), nullif(j.vendor, ''), level, missing
    FROM judged AS j
    CROSS JOIN LATERAL muster_store.without(
        ARRAY(SELECT flag FROM holders WHERE is_usual OR (sets_the_level AND is_of_higher_levels)), flags
    ) AS missing
    WHERE sets_the_level OR 2 * of_vendor < total OR missing <> '{}';
END;

COMMENT ON FUNCTION muster.cpu_shortfalls IS 'One row for each node that holds the others'' baseline back.';

CREATE FUNCTION muster.cpu_destinations(from_node text, nodes text[] DEFAULT NULL)
RETURNS TABLE (node text, compatible boolean, missing_flags text[])
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    SELECT name, missing = '{}' AND (p.vendor, p.architecture) = (source.vendor, source.architecture), missing
    FROM muster_store.processors(ARRAY[from_node]) AS source
    CROSS JOIN muster_store.processors(nodes) AS p
    CROSS JOIN LATERAL muster_store.without(source.flags, p.flags) AS missing
    CROSS JOIN LATERAL unnest(p.names) AS name
    WHERE name <> from_node;
END;

COMMENT ON FUNCTION muster.cpu_destinations IS 'One row for each other node with known CPU flags: whether it can take the virtual machines of from_node.';
