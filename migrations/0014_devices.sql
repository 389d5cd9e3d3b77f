-- Workloads of several roles, the devices that replicas hold, and cables.

-- The replicas of one stored binding.
CREATE FUNCTION muster_store.replicas_of(binding jsonb)
RETURNS TABLE (node text, name text, replica integer, role text, pod jsonb, grants jsonb, state jsonb)
LANGUAGE sql IMMUTABLE PARALLEL SAFE
BEGIN ATOMIC
SELECT
    r.node,
    b.state -> 'key' ->> 'name' || CASE b.state -> 'key' ->> 'kind'
        WHEN 'Pod' THEN ''
        WHEN 'DaemonSet' THEN '-' || r.node
        ELSE coalesce('-' || role.name, '') || '-' || coalesce(r.number::bigint, r.position - 1 - coalesce(role.first, 0))
    END AS name,
    coalesce(r.number::bigint, r.position - 1)::integer AS replica,
    role.name AS role,
    coalesce(role.pod, b.state -> 'pod') AS pod,
    r.grants,
    b.state
FROM (
    -- Taking the lists out first keeps a big workload from being unpacked once for each replica.
    SELECT binding - '{nodes,numbers,grants,roles,squad}'::text[] AS state, binding -> 'nodes' AS nodes,
        binding -> 'numbers' AS numbers, binding -> 'grants' AS grants, binding -> 'roles' AS roles
    OFFSET 0
) AS b
CROSS JOIN LATERAL ROWS FROM (
    jsonb_array_elements_text(b.nodes), jsonb_array_elements_text(b.numbers), jsonb_array_elements(b.grants)
) WITH ORDINALITY AS r (node, number, grants, position)
LEFT JOIN LATERAL (
    SELECT name, pod, count, sum(count) OVER (ORDER BY place) - count AS first
    FROM ROWS FROM (jsonb_to_recordset(b.roles) AS (name text, count integer, pod jsonb))
        WITH ORDINALITY AS roles (name, count, pod, place)
    WHERE b.roles IS NOT NULL
) AS role ON r.position > role.first AND r.position <= role.first + role.count;
END;

CREATE VIEW muster_store.replicas AS
SELECT r.* FROM muster_store.objects AS o CROSS JOIN LATERAL muster_store.replicas_of(o.state) AS r
WHERE o.kind = 'binding';

CREATE OR REPLACE VIEW muster.bindings AS
SELECT
    node,
    name,
    state -> 'key' ->> 'namespace' AS namespace,
    state -> 'key' ->> 'kind' AS kind,
    state -> 'key' ->> 'name' AS workload,
    replica,
    pod -> 'identity' -> 'labels' AS labels,
    coalesce((pod -> 'requests' -> 'amounts' ->> 'cpu')::bigint, 0) AS cpu_millis,
    coalesce((pod -> 'requests' -> 'amounts' ->> 'memory')::bigint, 0) AS memory_bytes,
    (pod -> 'requests' -> 'amounts') - 'cpu' - 'memory' AS other_requests,
    (state ->> 'created')::timestamptz AS created_at,
    (state -> 'lease' ->> 'expires')::timestamptz AS lease_expires_at,
    (state ->> 'revision')::bigint AS revision,
    role,
    coalesce((state ->> 'priority')::integer, 0) AS priority
FROM muster_store.replicas;

COMMENT ON COLUMN muster.bindings.role IS 'In a group, its role, such as head; otherwise null.';
COMMENT ON COLUMN muster.bindings.priority IS 'Its workload''s priority.';

CREATE VIEW muster.binding_devices AS
SELECT
    r.node,
    r.name,
    r.state -> 'key' ->> 'namespace' AS namespace,
    r.state -> 'key' ->> 'kind' AS kind,
    r.state -> 'key' ->> 'name' AS workload,
    nullif(g.claim, '') AS claim,
    d.request,
    d.driver,
    d.pool,
    d.device,
    d.uuid,
    d.index,
    d.resource,
    coalesce(d.is_admin, false) AS admin_access
FROM muster_store.replicas AS r
CROSS JOIN LATERAL jsonb_to_recordset(r.grants) AS g (claim text, devices jsonb)
CROSS JOIN LATERAL jsonb_to_recordset(g.devices) AS d (
    request text, driver text, pool text, device text, uuid text, index integer, resource text, is_admin boolean
);

COMMENT ON VIEW muster.binding_devices IS 'One row for each device of each bound replica.';
COMMENT ON COLUMN muster.binding_devices.node IS 'The replica''s node.';
COMMENT ON COLUMN muster.binding_devices.name IS 'The replica''s name.';
COMMENT ON COLUMN muster.binding_devices.namespace IS 'Its workload''s namespace.';
COMMENT ON COLUMN muster.binding_devices.kind IS 'Its workload''s kind.';
COMMENT ON COLUMN muster.binding_devices.workload IS 'Its workload''s name.';
COMMENT ON COLUMN muster.binding_devices.claim IS 'The name in the pod''s resourceClaims; null for a plain request.';
COMMENT ON COLUMN muster.binding_devices.request IS 'The request in that claim; for a plain request, the resource.';
COMMENT ON COLUMN muster.binding_devices.driver IS 'Such as gpu.nvidia.com.';
COMMENT ON COLUMN muster.binding_devices.pool IS 'For a device from an inventory, the node''s name.';
COMMENT ON COLUMN muster.binding_devices.device IS 'Its name in the pool.';
COMMENT ON COLUMN muster.binding_devices.uuid IS 'Its UUID, WWID or hardware address, where known.';
COMMENT ON COLUMN muster.binding_devices.index IS 'A card''s number among its driver''s, in the order of their PCI addresses.';
COMMENT ON COLUMN muster.binding_devices.resource IS 'The resource of which it is one, such as nvidia.com/gpu.';
COMMENT ON COLUMN muster.binding_devices.admin_access IS 'True if it is only watched, and others may have it.';

CREATE OR REPLACE VIEW muster.node_requests AS
SELECT node, resource, trim_scale(sum(amount)) AS requested
FROM (
    SELECT node, resource, amount
    FROM muster.bindings AS b
    CROSS JOIN LATERAL (
        VALUES ('cpu', b.cpu_millis / 1000.0), ('memory', b.memory_bytes), ('pods', 1)
        UNION ALL
        SELECT key, value::numeric FROM jsonb_each_text(b.other_requests)
    ) AS r (resource, amount)
    UNION ALL
    -- A claimed card comes from the same pool as a requested one, and replicas may share it.
    SELECT node, resource, count(DISTINCT (driver, pool, device)) FROM muster.binding_devices
    WHERE claim IS NOT NULL AND resource IS NOT NULL AND NOT admin_access GROUP BY node, resource
) AS amounts
GROUP BY node, resource;

CREATE VIEW muster.cables AS
SELECT
    n.name AS node,
    d ->> 'port' AS port,
    d ->> 'switchName' AS switch_name,
    d ->> 'switchPort' AS switch_port,
    muster_store.to_integer(d ->> 'speedMbps') AS speed_mbps
FROM muster_store.nodes AS n
JOIN muster_store.sections AS s ON s.kind = 'cabling' AND s.digest = n.sections ->> 'cabling'
CROSS JOIN LATERAL jsonb_array_elements(s.facts -> 'neighbours') AS d;

COMMENT ON VIEW muster.cables IS 'One row for each port that has heard a switch by LLDP.';
COMMENT ON COLUMN muster.cables.node IS 'The node.';
COMMENT ON COLUMN muster.cables.port IS 'Its own port, such as eno1.';
COMMENT ON COLUMN muster.cables.switch_name IS 'The switch''s system name, or else its chassis id.';
COMMENT ON COLUMN muster.cables.switch_port IS 'The id of the switch''s port.';
COMMENT ON COLUMN muster.cables.speed_mbps IS 'The speed of the link when it was last up.';

-- As `aggregator/hardware/src/alike/cabling.rs` computes it. A test holds the two to the same answers.
CREATE FUNCTION muster_store.miscabled(nodes text[])
RETURNS TABLE (node text, property text, value text[], usual text[], usual_count bigint, peer_count bigint)
LANGUAGE sql STABLE SET enable_nestloop = off
BEGIN ATOMIC
    WITH machines AS (
        SELECT n.name, jsonb_object_agg(d ->> 'port', d ->> 'switchName' ORDER BY place DESC) AS wiring
        FROM muster_store.nodes AS n
        JOIN muster_store.sections AS s ON s.kind = 'cabling' AND s.digest = n.sections ->> 'cabling'
        CROSS JOIN LATERAL jsonb_array_elements(s.facts -> 'neighbours') WITH ORDINALITY AS e (d, place)
        WHERE place <= 32 AND (nodes IS NULL OR n.name IN (SELECT unnest(nodes)))
        GROUP BY n.name
    ), wirings AS MATERIALIZED (
        SELECT row_number() OVER () AS id, wiring, array_agg(name) AS names, count(*) AS size,
            ARRAY(SELECT e.value FROM jsonb_each_text(wiring) AS e ORDER BY 1) AS switches
        FROM machines GROUP BY wiring
    ), votes AS MATERIALIZED (
        SELECT id, port, switch, t.other, tie,
            sum(size) OVER (PARTITION BY port, t.other, tie) AS total,
            sum(size) OVER (PARTITION BY port, t.other, tie, switch) AS alike
        FROM wirings
        CROSS JOIN LATERAL jsonb_each_text(wiring) AS own (port, switch)
        CROSS JOIN LATERAL (
            SELECT ARRAY[e.key], ARRAY[e.value] FROM jsonb_each_text(wiring) AS e WHERE e.key <> port
            UNION ALL
            SELECT '{}', switches
        ) AS t (other, tie)
    ), majorities AS (
        SELECT DISTINCT port, other, tie, switch COLLATE "C" AS common, alike AS agreeing
        FROM votes WHERE total >= 3 AND 2 * alike > total
    ), judged AS (
        SELECT *, sum(CASE WHEN switch = common THEN -1 ELSE 1 END) OVER (PARTITION BY id, port) AS balance
        FROM votes JOIN majorities USING (port, other, tie)
        WHERE switch = common OR alike <= greatest(div(total, 5), 1)
    ), odd AS (
        SELECT DISTINCT ON (id, port) * FROM judged WHERE balance > 0 AND switch <> common
        ORDER BY id, port, agreeing DESC, total DESC, common DESC
    )
    SELECT unnest(names), 'switch of ' || port, ARRAY[switch], ARRAY[common COLLATE "default"],
        agreeing::bigint, total::bigint
    FROM odd JOIN wirings USING (id);
END;

CREATE OR REPLACE FUNCTION muster.outliers(nodes text[] DEFAULT NULL)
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
        CROSS JOIN unnest('{system,bmc,cpu,memory,gpu,network,storage,pci,kernel}'::text[]) AS kind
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
    FROM sized AS s WHERE alike <= greatest(div(total, 5), 1)
    UNION ALL
    SELECT * FROM muster_store.miscabled(nodes);
END;
