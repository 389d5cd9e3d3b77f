-- Declared machines, specs, where parts have been, typed events, and what is free.

-- Serials and addresses that have come to a node or left it. Rows go when the log's do.
CREATE TABLE muster_store.part_moves (
    revision bigint NOT NULL,
    moved_at timestamptz NOT NULL,
    node text NOT NULL,
    -- See `search_key` in aggregator/hardware/src/identifiers.rs.
    key text COLLATE "C" NOT NULL,
    id text NOT NULL,
    part text NOT NULL,
    device text NOT NULL,
    is_arrival boolean NOT NULL
);

-- The moves that the log already holds.
WITH sides AS MATERIALIZED (
    SELECT DISTINCT ON (l.revision, side.is_arrival, part, key)
        l.revision, l.changed_at, l.key AS node, translate(lower(e.value), ':-_ ', '') AS key, e.value AS id,
        list.part, e.key AS device, side.is_arrival
    FROM muster_store.log AS l
    CROSS JOIN LATERAL json_to_recordset(l.diff -> 'sections') AS c (key text, old text, new text)
    CROSS JOIN LATERAL (VALUES (c.old, false), (c.new, true)) AS side (digest, is_arrival)
    JOIN muster_store.sections AS s ON s.kind = 'identity' AND s.digest = side.digest
    CROSS JOIN (VALUES ('dmi', 'machine'), ('diskSerials', 'disk'), ('gpuUuids', 'gpu'), ('macAddresses', 'nic'),
        ('memorySerials', 'dimm'), ('usbSerials', 'usb')) AS list (field, part)
    CROSS JOIN LATERAL jsonb_each_text(s.facts -> list.field) AS e
    WHERE l.kind = 'node' AND l.old_state IS NOT NULL AND l.diff::text LIKE '%"identity"%' AND c.key = 'identity'
        AND length(e.value) BETWEEN 1 AND 256
)
INSERT INTO muster_store.part_moves
SELECT revision, changed_at, node, key, id, part, device, is_arrival
FROM (SELECT *, count(*) OVER (PARTITION BY revision, part, key) AS side_count FROM sides) AS counted
WHERE side_count = 1;

CREATE INDEX ON muster_store.part_moves USING hash (key);
CREATE INDEX ON muster_store.part_moves (revision);

-- The fleet's history would otherwise read past every reconnect and binding since the last change.
CREATE INDEX ON muster_store.log (revision) WHERE kind = 'node';

CREATE OR REPLACE VIEW muster.changes AS
SELECT
    l.key AS node,
    l.changed_at,
    l.revision,
    e.subject,
    e.description,
    l.cause,
    l.actor,
    nullif(l.reason, '') AS reason,
    nullif(e.action, '') AS action,
    nullif(e.part, '') AS part,
    nullif(e.device, '') AS device,
    nullif(e.serial, '') AS serial,
    nullif(e.old_serial, '') AS old_serial
FROM muster_store.log AS l
CROSS JOIN LATERAL (
    SELECT 'node', 'registered', 'registered', NULL, NULL, NULL, NULL WHERE l.old_state IS NULL
    UNION ALL
    SELECT * FROM json_to_recordset(l.diff -> 'events')
        AS e (subject text, description text, action text, part text, device text, serial text, "oldSerial" text)
    WHERE l.old_state IS NOT NULL
    UNION ALL
    SELECT part.subject, CASE
        WHEN c.old IS NULL THEN '+' || c.key || '=' || (c.new ->> 'value')
        WHEN c.new IS NULL THEN '-' || c.key
        ELSE c.key || ': ' || (c.old ->> 'value') || ' -> ' || (c.new ->> 'value')
    END, CASE WHEN c.old IS NULL THEN 'added' WHEN c.new IS NULL THEN 'removed' ELSE 'changed' END,
        NULL, c.key, NULL, NULL
    FROM (VALUES ('label', 'labels'), ('taint', 'taints')) AS part (subject, field)
    CROSS JOIN LATERAL json_to_recordset(l.diff -> part.field) AS c (key text, old json, new json)
    WHERE l.old_state IS NOT NULL AND l.state IS NOT NULL
        AND c.old ->> 'value' IS DISTINCT FROM c.new ->> 'value'
) AS e (subject, description, action, part, device, serial, old_serial)
WHERE l.kind = 'node';

COMMENT ON COLUMN muster.changes.subject IS 'node, drift, finding, spec, label, annotation, taint, or a section such as network or storage.';
COMMENT ON COLUMN muster.changes.action IS 'added, removed, replaced, moved, renamed, changed, raised, ended, accepted, registered, deleted, rebooted, ...';
COMMENT ON COLUMN muster.changes.part IS 'The kind of part: cpu, memory, dimm, gpu, nic, infiniband, disk, pci or usb.';
COMMENT ON COLUMN muster.changes.device IS 'The part''s name, slot or address, or the key of a label, annotation or taint.';
COMMENT ON COLUMN muster.changes.serial IS 'The part''s serial, UUID or MAC address.';
COMMENT ON COLUMN muster.changes.old_serial IS 'For a replacement, that of the part which left.';

CREATE VIEW muster.part_moves AS
SELECT id, part, node, nullif(device, '') AS device, CASE WHEN is_arrival THEN 'arrived' ELSE 'left' END AS action,
    moved_at, revision
FROM muster_store.part_moves;

COMMENT ON VIEW muster.part_moves IS 'One row for each serial or address that came to a node after its first report, or left it.';
COMMENT ON COLUMN muster.part_moves.id IS 'The serial, UUID or address.';
COMMENT ON COLUMN muster.part_moves.part IS 'machine, disk, gpu, nic, dimm, usb, bmc or address.';
COMMENT ON COLUMN muster.part_moves.node IS 'The node.';
COMMENT ON COLUMN muster.part_moves.device IS 'The part''s name, slot or address there.';
COMMENT ON COLUMN muster.part_moves.action IS 'arrived, or left, which it also does when its node is deleted.';
COMMENT ON COLUMN muster.part_moves.moved_at IS 'When that was committed.';
COMMENT ON COLUMN muster.part_moves.revision IS 'Its place in the log.';

CREATE OR REPLACE VIEW muster.rules AS
SELECT
    regexp_replace(o.key, '^.*/', '') AS name,
    CASE WHEN o.key LIKE 'group/%' THEN 'NodeFeatureGroup' WHEN o.key LIKE 'spec/%' THEN 'HardwareSpec'
        ELSE 'NodeFeatureRule' END AS kind,
    (o.state -> 'stamp' ->> 'version')::integer AS version,
    o.state -> 'stamp' ->> 'author' AS author,
    (o.state -> 'stamp' ->> 'time')::timestamptz AS changed_at,
    (o.state ->> 'manifest')::json AS manifest,
    o.state ->> 'source' AS source
FROM muster_store.objects AS o
WHERE o.kind = 'rule';

COMMENT ON VIEW muster.rules IS 'One row for each stored rule object, group or spec.';
COMMENT ON COLUMN muster.rules.kind IS 'NodeFeatureRule, NodeFeatureGroup or HardwareSpec.';
COMMENT ON COLUMN muster.rules.source IS 'The source that last applied it.';

CREATE OR REPLACE VIEW muster.rule_versions AS
SELECT
    regexp_replace(o.key, '^.*/', '') AS name,
    CASE WHEN o.key LIKE 'group/%' THEN 'NodeFeatureGroup' WHEN o.key LIKE 'spec/%' THEN 'HardwareSpec'
        ELSE 'NodeFeatureRule' END AS kind,
    (v -> 'stamp' ->> 'version')::integer AS version,
    v -> 'stamp' ->> 'author' AS author,
    (v -> 'stamp' ->> 'time')::timestamptz AS changed_at,
    nullif(v -> 'stamp' ->> 'reason', '') AS reason,
    (v ->> 'manifest')::json AS manifest
FROM muster_store.objects AS o
CROSS JOIN LATERAL jsonb_array_elements(o.state -> 'versions') AS v
WHERE o.kind = 'rule-history';

COMMENT ON COLUMN muster.rule_versions.kind IS 'NodeFeatureRule, NodeFeatureGroup or HardwareSpec.';
COMMENT ON COLUMN muster.node_annotations.source IS 'rule:OBJECT/RULE or operator.';

CREATE VIEW muster.awaited_nodes AS
SELECT
    state ->> 'name' AS name,
    state ->> 'serial' AS serial,
    coalesce(state -> 'settings' -> 'labels', '{}') AS labels,
    ARRAY(SELECT jsonb_array_elements_text(state -> 'sources')) AS declared_by,
    (state ->> 'created')::timestamptz AS since
FROM muster_store.objects WHERE kind = 'awaited';

COMMENT ON VIEW muster.awaited_nodes IS 'One row for each machine that has been declared, and has yet to report.';
COMMENT ON COLUMN muster.awaited_nodes.name IS 'Null if it is known only by its serial.';
COMMENT ON COLUMN muster.awaited_nodes.serial IS 'The serial that it was declared with.';
COMMENT ON COLUMN muster.awaited_nodes.labels IS 'The labels that it will get.';
COMMENT ON COLUMN muster.awaited_nodes.declared_by IS 'The sources that list it.';
COMMENT ON COLUMN muster.awaited_nodes.since IS 'Since when it has been awaited.';

CREATE VIEW muster.node_specs AS
SELECT n.name AS node, spec, CASE
    WHEN n.details -> 'mismatches' @> jsonb_build_array(jsonb_build_object('spec', spec, 'unknown', false)) THEN 'short'
    WHEN n.details -> 'mismatches' @> jsonb_build_array(jsonb_build_object('spec', spec)) THEN 'unknown'
    ELSE 'met'
END AS result
FROM muster_store.node_results AS n
CROSS JOIN LATERAL jsonb_array_elements_text(n.details -> 'specs') AS spec;

COMMENT ON VIEW muster.node_specs IS 'One row for each node that a spec selects.';
COMMENT ON COLUMN muster.node_specs.node IS 'The node.';
COMMENT ON COLUMN muster.node_specs.spec IS 'The spec.';
COMMENT ON COLUMN muster.node_specs.result IS 'met, short, or unknown if a requirement cannot be judged.';

CREATE VIEW muster.spec_mismatches AS
SELECT n.name AS node, m.*
FROM muster_store.node_results AS n
CROSS JOIN LATERAL jsonb_to_recordset(n.details -> 'mismatches')
    AS m (spec text, requirement text, wanted text, found text, unknown boolean);

COMMENT ON VIEW muster.spec_mismatches IS 'One row for each requirement of a spec that a node is not known to meet.';
COMMENT ON COLUMN muster.spec_mismatches.node IS 'The node.';
COMMENT ON COLUMN muster.spec_mismatches.spec IS 'The spec.';
COMMENT ON COLUMN muster.spec_mismatches.requirement IS 'The requirement''s name.';
COMMENT ON COLUMN muster.spec_mismatches.wanted IS 'For people.';
COMMENT ON COLUMN muster.spec_mismatches.found IS 'For people.';
COMMENT ON COLUMN muster.spec_mismatches.unknown IS 'True if it cannot be judged.';

CREATE VIEW muster.rdma_ports AS
SELECT
    n.name AS node,
    d ->> 'device' AS device,
    muster_store.to_integer(d ->> 'port') AS port,
    nullif(d ->> 'state', '') AS state,
    nullif(d ->> 'linkLayer', '') AS link_layer,
    muster_store.to_integer(d ->> 'rateMbps') AS rate_mbps,
    nullif(d ->> 'pciAddress', '') AS pci_address,
    nullif(d ->> 'firmware', '') AS firmware
FROM muster_store.nodes AS n
JOIN muster_store.sections AS s ON s.kind = 'network' AND s.digest = n.sections ->> 'network'
CROSS JOIN LATERAL jsonb_array_elements(s.facts -> 'infinibandPorts') AS d;

COMMENT ON VIEW muster.rdma_ports IS 'One row for each port of an InfiniBand or RoCE device.';
COMMENT ON COLUMN muster.rdma_ports.node IS 'The node.';
COMMENT ON COLUMN muster.rdma_ports.device IS 'Such as mlx5_0.';
COMMENT ON COLUMN muster.rdma_ports.port IS 'Its number, from 1.';
COMMENT ON COLUMN muster.rdma_ports.state IS 'ACTIVE, DOWN, ...';
COMMENT ON COLUMN muster.rdma_ports.link_layer IS 'InfiniBand or Ethernet.';
COMMENT ON COLUMN muster.rdma_ports.rate_mbps IS 'The rate of an active link.';
COMMENT ON COLUMN muster.rdma_ports.pci_address IS 'The PCI function behind it.';
COMMENT ON COLUMN muster.rdma_ports.firmware IS 'The device''s firmware.';

CREATE VIEW muster.ip_addresses AS
SELECT n.name AS node, a.key AS address, a.value AS interface
FROM muster_store.nodes AS n
JOIN muster_store.sections AS s ON s.kind = 'identity' AND s.digest = n.sections ->> 'identity'
CROSS JOIN LATERAL jsonb_each_text(s.facts -> 'ipAddresses') AS a;

COMMENT ON VIEW muster.ip_addresses IS 'One row for each stable IP address of a machine.';
COMMENT ON COLUMN muster.ip_addresses.node IS 'The node.';
COMMENT ON COLUMN muster.ip_addresses.address IS 'As text.';
COMMENT ON COLUMN muster.ip_addresses.interface IS 'Such as bond0.';

-- A quantity as the aggregator writes it: digits, and perhaps a suffix.
CREATE FUNCTION muster_store.to_amount(quantity text) RETURNS numeric
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN trim_scale(rtrim(quantity, 'numkKMGTPEi')::numeric * CASE ltrim(quantity, '-0123456789')
    WHEN '' THEN 1 WHEN 'n' THEN 1e-9 WHEN 'u' THEN 1e-6 WHEN 'm' THEN 1e-3
    WHEN 'k' THEN 1e3 WHEN 'M' THEN 1e6 WHEN 'G' THEN 1e9 WHEN 'T' THEN 1e12 WHEN 'P' THEN 1e15 WHEN 'E' THEN 1e18
    ELSE 1024::numeric ^ strpos('KMGTPE', left(right(quantity, 2), 1))
END);

-- `free` is as `aggregator/fleet/src/placing/capacity.rs` computes it. A test holds the two to the same answers.
CREATE VIEW muster.node_resources AS
SELECT
    n.name AS node,
    c.key AS resource,
    muster_store.to_amount(c.value) AS capacity,
    coalesce(muster_store.to_amount(n.state -> 'operator' -> 'reserved' ->> c.key), 0) AS reserved,
    own.allocatable,
    coalesce(r.requested, 0) AS requested,
    CASE WHEN own.available THEN greatest(own.allocatable - coalesce(r.requested, 0) + coalesce(lost.count, 0), 0)
        ELSE 0 END AS free,
    own.available
FROM muster_store.node_results AS n
CROSS JOIN LATERAL jsonb_each_text(n.details -> 'capacity') AS c
CROSS JOIN LATERAL (SELECT
    coalesce(muster_store.to_amount(n.details -> 'allocatable' ->> c.key), 0) AS allocatable,
    NOT ((n.state ->> 'unreachable')::boolean OR (n.state -> 'operator' ->> 'unschedulable')::boolean
        OR n.details ? 'is_fenced') AS available
) AS own
LEFT JOIN muster.node_requests AS r ON r.node = n.name AND r.resource = c.key
LEFT JOIN (
    -- A held card that has since gone, or sickened, has left the allocatable amount already.
    SELECT node, resource, count(DISTINCT device) FROM muster.binding_devices AS d
    WHERE resource IS NOT NULL AND uuid IS NOT NULL AND NOT admin_access
        AND NOT EXISTS (SELECT FROM muster.gpus AS g WHERE g.node = d.node AND g.uuid = d.uuid AND g.usable)
    GROUP BY 1, 2
) AS lost ON lost.node = n.name AND lost.resource = c.key;

COMMENT ON VIEW muster.node_resources IS 'One row for each resource of each node. Amounts are cores, bytes or counts.';
COMMENT ON COLUMN muster.node_resources.node IS 'The node.';
COMMENT ON COLUMN muster.node_resources.resource IS 'cpu, memory, pods, nvidia.com/gpu, ...';
COMMENT ON COLUMN muster.node_resources.capacity IS 'What it has that can work.';
COMMENT ON COLUMN muster.node_resources.reserved IS 'What operators keep from workloads.';
COMMENT ON COLUMN muster.node_resources.allocatable IS 'Capacity less that, and for memory less huge pages.';
COMMENT ON COLUMN muster.node_resources.requested IS 'What its replicas request together.';
COMMENT ON COLUMN muster.node_resources.free IS 'What new work could get; 0 unless the node is available.';
COMMENT ON COLUMN muster.node_resources.available IS 'False if it is unreachable, cordoned, or tainted for a loss, a finding or a mismatch.';

-- As in label_history, each period is found from its end. A renewed lease starts none.
CREATE VIEW muster.binding_history AS
WITH endings AS (
    SELECT key, old_state::jsonb AS state, changed_at, revision FROM muster_store.log
    WHERE kind = 'binding' AND old_state IS NOT NULL AND old_state ->> 'revision' IS DISTINCT FROM state ->> 'revision'
    UNION ALL
    SELECT key, state, NULL, NULL FROM muster_store.objects WHERE kind = 'binding'
), periods AS (
    SELECT state, changed_at, coalesce(
        lag(changed_at) OVER (PARTITION BY key, state ->> 'created' ORDER BY revision),
        (state ->> 'created')::timestamptz
    ) AS began_at
    FROM endings
)
SELECT
    r.node,
    r.name,
    r.state -> 'key' ->> 'namespace' AS namespace,
    r.state -> 'key' ->> 'kind' AS kind,
    r.state -> 'key' ->> 'name' AS workload,
    r.pod -> 'identity' -> 'labels' AS labels,
    coalesce((r.pod -> 'requests' -> 'amounts' ->> 'cpu')::bigint, 0) AS cpu_millis,
    coalesce((r.pod -> 'requests' -> 'amounts' ->> 'memory')::bigint, 0) AS memory_bytes,
    (r.pod -> 'requests' -> 'amounts') - 'cpu' - 'memory' AS other_requests,
    greatest(
        (SELECT count(*) FROM jsonb_path_query(r.grants, '$[*].devices[*] ? (exists(@.resource ? (@ != null)))') AS d
            WHERE (d ->> 'is_admin')::boolean IS NOT TRUE),
        -- Release 0.1.0 gave out no particular cards.
        (SELECT sum(value::bigint)::bigint FROM jsonb_each_text(r.pod -> 'requests' -> 'amounts') WHERE key LIKE '%/gpu')
    ) AS gpus,
    greatest(p.began_at, (SELECT changed_at FROM muster_store.horizon)) AS valid_from,
    p.changed_at AS valid_to
FROM periods AS p
CROSS JOIN LATERAL muster_store.replicas_of(p.state) AS r;

COMMENT ON VIEW muster.binding_history IS 'One row for each period in which a replica was bound, and its workload unchanged.';
COMMENT ON COLUMN muster.binding_history.node IS 'Its node.';
COMMENT ON COLUMN muster.binding_history.name IS 'The replica''s name.';
COMMENT ON COLUMN muster.binding_history.namespace IS 'Its workload''s namespace.';
COMMENT ON COLUMN muster.binding_history.kind IS 'Its workload''s kind.';
COMMENT ON COLUMN muster.binding_history.workload IS 'Its workload''s name.';
COMMENT ON COLUMN muster.binding_history.labels IS 'The pod''s labels.';
COMMENT ON COLUMN muster.binding_history.cpu_millis IS 'The CPU that it requested, in thousandths.';
COMMENT ON COLUMN muster.binding_history.memory_bytes IS 'The memory that it requested.';
COMMENT ON COLUMN muster.binding_history.other_requests IS 'Its other requests, as whole numbers by resource.';
COMMENT ON COLUMN muster.binding_history.gpus IS 'The GPUs and accelerators that it held, by request or by claim.';
COMMENT ON COLUMN muster.binding_history.valid_from IS 'When the period began, or else where the history starts.';
COMMENT ON COLUMN muster.binding_history.valid_to IS 'When it ended; null while it lasts.';
