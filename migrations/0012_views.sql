-- Views say which parts are a machine's own, and which GPUs can take work. The aggregator decides
-- that, and stores it with each section's facts or, where it takes several sections, with the node.
-- Views also read a node's state and result from where they now are.

CREATE OR REPLACE VIEW muster.nodes AS
SELECT
    n.name,
    NOT (r.state ->> 'unreachable')::boolean AS ready,
    coalesce(seen.seen_at, (r.state ->> 'created')::timestamptz) AS last_seen,
    (r.state -> 'operator' ->> 'unschedulable')::boolean AS unschedulable,
    r.state ->> 'uid' AS uid,
    (r.state ->> 'created')::timestamptz AS created_at,
    (r.state ->> 'revision')::bigint AS revision,
    nullif(a.state ->> 'agent_version', '') AS agent_version,
    nullif(cpu.facts ->> 'architecture', '') AS architecture,
    muster_store.to_integer(cpu.facts ->> 'cores') AS cpu_cores,
    muster_store.to_bigint(mem.facts ->> 'totalBytes') AS memory_bytes,
    nullif(sys.facts ->> 'os', '') AS os,
    nullif(sys.facts -> 'osRelease' ->> 'PRETTY_NAME', '') AS os_name,
    nullif(k.facts ->> 'release', '') AS kernel,
    nullif(sys.facts -> 'dmi' ->> 'sys_vendor', '') AS vendor,
    coalesce(nullif(sys.facts -> 'dmi' ->> 'product_name', ''), nullif(sys.facts ->> 'deviceTreeModel', ''))
        AS product,
    nullif(id.facts -> 'dmi' ->> 'product_serial', '') AS serial,
    nullif(sys.facts -> 'dmi' ->> 'bios_version', '') AS bios_version,
    r.labels,
    muster_store.to_bigint(coalesce(r.details ->> 'lent_memory_bytes', mem.facts ->> 'lentBytes'))
        AS lent_memory_bytes,
    a.key IS NULL AND p.key IS NULL AS unmonitored,
    nullif(bmc.facts ->> 'firmware', '') AS bmc_firmware,
    nullif(id.facts ->> 'bmcAddress', '') AS bmc_address
FROM muster_store.nodes AS n
LEFT JOIN muster_store.node_results AS r ON r.name = n.name
LEFT JOIN muster_store.last_seen AS seen ON seen.node = n.name
LEFT JOIN muster_store.objects AS a ON a.kind = 'attachment' AND a.key = n.name
LEFT JOIN muster_store.objects AS p ON p.kind = 'promise' AND p.key = n.name
LEFT JOIN muster_store.sections AS bmc
    ON bmc.kind = 'bmc' AND bmc.digest = n.sections ->> 'bmc'
LEFT JOIN muster_store.sections AS cpu
    ON cpu.kind = 'cpu' AND cpu.digest = n.sections ->> 'cpu'
LEFT JOIN muster_store.sections AS mem
    ON mem.kind = 'memory' AND mem.digest = n.sections ->> 'memory'
LEFT JOIN muster_store.sections AS sys
    ON sys.kind = 'system' AND sys.digest = n.sections ->> 'system'
LEFT JOIN muster_store.sections AS k
    ON k.kind = 'kernel' AND k.digest = n.sections ->> 'kernel'
LEFT JOIN muster_store.sections AS id
    ON id.kind = 'identity' AND id.digest = n.sections ->> 'identity';

COMMENT ON COLUMN muster.nodes.unmonitored IS 'True if it has no agent and has promised no report, so that it is ready for ever.';
COMMENT ON COLUMN muster.nodes.bmc_firmware IS 'The version of its BMC''s firmware.';
COMMENT ON COLUMN muster.nodes.bmc_address IS 'Its BMC''s IP address.';
COMMENT ON COLUMN muster.nodes.lent_memory_bytes IS 'How much of memory_bytes is a GPU''s or another device''s, lent by its driver.';

CREATE OR REPLACE VIEW muster.hardware_classes AS
SELECT
    c.class,
    c.nodes AS node_count,
    c.example_node,
    n.vendor,
    n.product,
    cpu.model_name AS cpu_model,
    cpu.sockets AS cpu_sockets,
    n.cpu_cores,
    n.memory_bytes - coalesce(n.lent_memory_bytes, 0) AS memory_bytes,
    gpu.count AS gpu_count,
    gpu.products AS gpu_product
FROM (
    SELECT coalesce(s.own_class, p.body -> 'labels' ->> 'muster/hardware-class') AS class,
        sum(s.nodes)::bigint AS nodes, min(s.example_node) AS example_node
    FROM (
        SELECT label_set, labels ->> 'muster/hardware-class' AS own_class, count(*) AS nodes,
            min(name) AS example_node
        FROM muster_store.node_states
        GROUP BY 1, 2
    ) AS s
    JOIN muster_store.pieces AS p ON p.id = s.label_set
    GROUP BY 1
) AS c
JOIN muster.nodes AS n ON n.name = c.example_node
LEFT JOIN muster.cpus AS cpu ON cpu.node = c.example_node
CROSS JOIN LATERAL (
    SELECT count(*), string_agg(DISTINCT product, ', ') AS products
    FROM muster.gpus WHERE node = c.example_node
) AS gpu
WHERE c.class IS NOT NULL;

COMMENT ON COLUMN muster.hardware_classes.memory_bytes IS 'MemTotal, less what drivers have lent.';

CREATE OR REPLACE VIEW muster.nics AS
SELECT
    n.name AS node,
    d ->> 'name' AS name,
    (d ->> 'physical')::boolean AS physical,
    coalesce((d ->> 'up')::boolean, d ->> 'operstate' = 'up') AS up,
    muster_store.to_integer(d ->> 'speedMbps') AS speed_mbps,
    muster_store.to_integer(d ->> 'maxSpeedMbps') AS max_speed_mbps,
    nullif(d ->> 'kind', '') AS kind,
    nullif(d ->> 'operstate', '') AS operstate,
    nullif(d ->> 'duplex', '') AS duplex,
    muster_store.to_integer(d ->> 'mtu') AS mtu,
    nullif(d ->> 'driver', '') AS driver,
    nullif(d ->> 'pciAddress', '') AS pci_address,
    muster_store.to_integer(d ->> 'numaNode') AS numa_node,
    nullif(d ->> 'master', '') AS master,
    id.facts -> 'macAddresses' ->> (d ->> 'name') AS mac_address,
    coalesce(nullif(d ->> 'role', ''), 'own') AS role,
    nullif(d ->> 'firmware', '') AS firmware
FROM muster_store.nodes AS n
JOIN muster_store.sections AS s
    ON s.kind = 'network' AND s.digest = n.sections ->> 'network'
CROSS JOIN LATERAL jsonb_array_elements(s.facts -> 'interfaces') AS d
LEFT JOIN muster_store.sections AS id
    ON id.kind = 'identity' AND id.digest = n.sections ->> 'identity';

COMMENT ON COLUMN muster.nics.physical IS 'True for one of the machine''s own ports.';
COMMENT ON COLUMN muster.nics.firmware IS 'Its card''s firmware.';
COMMENT ON COLUMN muster.nics.role IS 'own, virtual-function, sub-function, representor, second-path, bmc or virtual.';

CREATE OR REPLACE VIEW muster.gpus AS
SELECT
    n.name AS node,
    d ->> 'address' AS address,
    nullif(d ->> 'vendor', '') AS vendor,
    nullif(d ->> 'product', '') AS product,
    nullif(d ->> 'family', '') AS family,
    nullif(d ->> 'driver', '') AS driver,
    nullif(d ->> 'driverVersion', '') AS driver_version,
    muster_store.to_bigint(d ->> 'memoryBytes') AS memory_bytes,
    nullif(d ->> 'vendorId', '') AS vendor_id,
    nullif(d ->> 'deviceId', '') AS device_id,
    muster_store.to_integer(d ->> 'numaNode') AS numa_node,
    coalesce(unusable #>> '{}', d ->> 'fault', d ->> 'error') = '' AS healthy,
    coalesce(unusable #>> '{}', d ->> 'fault', nullif(d ->> 'error', '')) AS error,
    id.facts -> 'gpuUuids' ->> (d ->> 'address') AS uuid,
    unusable IS NULL AND coalesce((d ->> 'usable')::boolean, d ->> 'error' = '') AS usable,
    coalesce((d ->> 'integrated')::boolean, false) AS integrated,
    muster_store.to_bigint(d ->> 'sharedMemoryBytes') AS shared_memory_bytes,
    nullif(d ->> 'computePartition', '') AS compute_partition,
    nullif(d ->> 'vbios', '') AS vbios
FROM muster_store.nodes AS n
LEFT JOIN muster_store.node_results AS r ON r.name = n.name
JOIN muster_store.sections AS s
    ON s.kind = 'gpu' AND s.digest = n.sections ->> 'gpu'
CROSS JOIN LATERAL jsonb_array_elements(s.facts -> 'devices') AS d
CROSS JOIN LATERAL (SELECT r.details -> 'unusable_gpus' -> (d ->> 'address')) AS u (unusable)
LEFT JOIN muster_store.sections AS id
    ON id.kind = 'identity' AND id.digest = n.sections ->> 'identity';

COMMENT ON COLUMN muster.gpus.address IS 'Its PCI address or, in a system on a chip, its name.';
COMMENT ON COLUMN muster.gpus.healthy IS 'False if it has no fit driver, is excluded by its driver, or could not be read.';
COMMENT ON COLUMN muster.gpus.error IS 'Why it is not healthy.';
COMMENT ON COLUMN muster.gpus.usable IS 'Whether work can use it now: it is healthy, and not handed to a guest.';
COMMENT ON COLUMN muster.gpus.integrated IS 'Whether it is part of the processor.';
COMMENT ON COLUMN muster.gpus.shared_memory_bytes IS 'For an integrated GPU, how much of the machine''s memory it may use.';
COMMENT ON COLUMN muster.gpus.vbios IS 'The version of its video BIOS.';
COMMENT ON COLUMN muster.gpus.compute_partition IS 'How an AMD card is divided: SPX, CPX, ...';

CREATE OR REPLACE VIEW muster.disks AS
SELECT
    n.name AS node,
    d ->> 'name' AS name,
    muster_store.to_bigint(d ->> 'sizeBytes') AS size_bytes,
    (d ->> 'rotational')::boolean AS rotational,
    nullif(d ->> 'transport', '') AS transport,
    nullif(d ->> 'vendor', '') AS vendor,
    nullif(d ->> 'model', '') AS model,
    nullif(d ->> 'firmware', '') AS firmware,
    (d ->> 'removable')::boolean AS removable,
    id.facts -> 'diskSerials' ->> (d ->> 'name') AS serial,
    coalesce(nullif(d ->> 'role', ''), 'own') AS role,
    id.facts -> 'diskWwids' ->> (d ->> 'name') AS wwid,
    greatest(
        jsonb_array_length(d -> 'paths'),
        (SELECT count(*)::integer + 1 FROM jsonb_each_text(r.details -> 'second_paths')
            WHERE value = d ->> 'name')
    ) AS path_count,
    ARRAY(SELECT jsonb_array_elements_text(d -> 'controllers')) AS controllers,
    muster_store.to_integer(d ->> 'numaNode') AS numa_node
FROM muster_store.nodes AS n
LEFT JOIN muster_store.node_results AS r ON r.name = n.name
JOIN muster_store.sections AS s
    ON s.kind = 'storage' AND s.digest = n.sections ->> 'storage'
CROSS JOIN LATERAL jsonb_array_elements(s.facts -> 'disks') AS d
LEFT JOIN muster_store.sections AS id
    ON id.kind = 'identity' AND id.digest = n.sections ->> 'identity'
WHERE (r.details -> 'second_paths' ? (d ->> 'name')) IS NOT TRUE;

COMMENT ON VIEW muster.disks IS 'One row for each whole disk or volume, however many paths lead to it.';
COMMENT ON COLUMN muster.disks.role IS 'own, network-volume, bmc, or empty for a drive without a medium.';
COMMENT ON COLUMN muster.disks.wwid IS 'Its world-wide id.';
COMMENT ON COLUMN muster.disks.path_count IS 'How many paths lead to it.';
COMMENT ON COLUMN muster.disks.controllers IS 'The addresses of the PCI functions through which it is reached.';
COMMENT ON COLUMN muster.disks.numa_node IS 'The nearest NUMA node.';

CREATE OR REPLACE VIEW muster.pci_devices AS
SELECT
    n.name AS node,
    d.*
FROM muster_store.nodes AS n
JOIN (
    -- Unnested once for each distinct section, however many nodes share it.
    SELECT s.digest, d FROM muster_store.sections AS s
    CROSS JOIN LATERAL jsonb_array_elements(s.facts -> 'devices') AS d
    WHERE s.kind = 'pci' AND s.released_revision IS NULL
) AS s (digest, device) ON s.digest = n.sections ->> 'pci'
CROSS JOIN LATERAL (SELECT
    device ->> 'address' AS address,
    nullif(device ->> 'classId', '') AS class_id,
    nullif(device ->> 'vendorId', '') AS vendor_id,
    nullif(device ->> 'deviceId', '') AS device_id,
    nullif(device ->> 'vendorName', '') AS vendor_name,
    nullif(device ->> 'deviceName', '') AS device_name,
    nullif(device ->> 'driver', '') AS driver,
    muster_store.to_integer(device ->> 'numaNode') AS numa_node,
    muster_store.to_integer(device ->> 'linkWidth') AS link_width,
    muster_store.to_integer(device ->> 'maxLinkWidth') AS max_link_width,
    nullif(device ->> 'physicalFunction', '') AS physical_function,
    coalesce(device ->> 'role', 'own') AS role
) AS d;

COMMENT ON COLUMN muster.pci_devices.role IS 'own or virtual-function.';

-- The nodes whose CPU flags are known, by distinct processor, with the flags that a guest can use.
CREATE OR REPLACE FUNCTION muster_store.processors(nodes text[])
RETURNS TABLE (names text[], size bigint, architecture text, vendor text, level integer, flags text[])
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT n.names, n.size, s.facts ->> 'architecture', s.facts ->> 'vendor',
        muster_store.to_integer(s.facts ->> 'x8664Level'),
        ARRAY(SELECT DISTINCT jsonb_array_elements_text(coalesce(s.facts -> 'guestFlags', s.facts -> 'flags')))
    FROM (
        SELECT sections ->> 'cpu' AS digest, array_agg(name) AS names, count(*) AS size
        FROM muster_store.nodes AS n WHERE nodes IS NULL OR name IN (SELECT unnest(nodes)) GROUP BY 1
    ) AS n
    JOIN muster_store.sections AS s ON s.kind = 'cpu' AND s.digest = n.digest
    WHERE s.facts -> 'flags' <> '[]';
END;

CREATE OR REPLACE VIEW muster.node_labels AS
SELECT
    n.name AS node,
    l.key,
    l.value,
    coalesce(n.label_sources ->> l.key, 'built-in') AS source
FROM muster_store.node_results AS n
CROSS JOIN LATERAL jsonb_each_text(n.labels) AS l;

CREATE OR REPLACE VIEW muster.node_taints AS
SELECT
    n.name AS node,
    t -> 'value' ->> 'key' AS key,
    t -> 'value' ->> 'value' AS value,
    t -> 'value' ->> 'effect' AS effect,
    t ->> 'source' AS source
FROM muster_store.node_results AS n
CROSS JOIN LATERAL jsonb_array_elements(n.details -> 'taints') AS t;

CREATE OR REPLACE VIEW muster.name_conflicts AS
SELECT
    n.name AS node,
    c ->> 'address' AS address,
    (c ->> 'last_claim')::timestamptz AS claimed_at
FROM muster_store.node_results AS n
CROSS JOIN LATERAL jsonb_array_elements(n.state -> 'claimants') AS c;

CREATE OR REPLACE VIEW muster.rule_problems AS
SELECT
    n.name AS node,
    p ->> 'source' AS source,
    substring(p ->> 'source' FROM '^rule:([^/]*)/') AS object,
    substring(p ->> 'source' FROM '^rule:[^/]*/(.*)') AS rule,
    p ->> 'message' AS message,
    (p ->> 'dropped')::boolean AS dropped
FROM muster_store.node_results AS n
CROSS JOIN LATERAL jsonb_array_elements(n.details -> 'problems') AS p;

CREATE OR REPLACE VIEW muster.node_annotations AS
SELECT n.name AS node, a.key, a.value ->> 'value' AS value, a.value ->> 'source' AS source
FROM muster_store.node_results AS n
CROSS JOIN LATERAL jsonb_each(n.details -> 'annotations') AS a;

CREATE OR REPLACE VIEW muster.node_extended_resources AS
SELECT n.name AS node, r.key AS resource, r.value ->> 'value' AS quantity, r.value ->> 'source' AS source
FROM muster_store.node_results AS n
CROSS JOIN LATERAL jsonb_each(n.details -> 'extended_resources') AS r;

CREATE OR REPLACE VIEW muster.node_groups AS
SELECT n.name AS node, g AS name
FROM muster_store.node_results AS n
CROSS JOIN LATERAL jsonb_array_elements_text(n.details -> 'groups') AS g;

CREATE OR REPLACE VIEW muster.label_history AS
WITH endings AS (
    SELECT
        l.key AS node, (l.old_state ->> 'created')::timestamptz AS created_at,
        c.key, c.old ->> 'value' AS value, l.changed_at, l.revision
    FROM muster_store.log AS l
    CROSS JOIN LATERAL json_to_recordset(l.diff -> 'labels') AS c (key text, old json, new json)
    WHERE l.kind = 'node' AND l.old_state IS NOT NULL
        AND c.old ->> 'value' IS DISTINCT FROM c.new ->> 'value'
    UNION ALL
    SELECT n.name, (n.state ->> 'created')::timestamptz, l.key, l.value, NULL, NULL
    FROM muster_store.node_results AS n
    CROSS JOIN LATERAL jsonb_each_text(n.labels) AS l
), periods AS (
    SELECT node, key, value, changed_at, coalesce(
        lag(changed_at) OVER (PARTITION BY node, key, created_at ORDER BY revision),
        created_at
    ) AS began_at
    FROM endings
)
SELECT
    p.node,
    p.key,
    p.value,
    greatest(p.began_at, (SELECT changed_at FROM muster_store.horizon)) AS valid_from,
    p.changed_at AS valid_to,
    coalesce(p.began_at <= (SELECT changed_at FROM muster_store.horizon), false) AS truncated
FROM periods AS p
WHERE p.value IS NOT NULL;

CREATE OR REPLACE VIEW muster.hardware_drift AS
SELECT
    n.name AS node,
    e -> 'loss' ->> 'kind' AS kind,
    e -> 'expected' ->> 'name' AS device,
    nullif(e -> 'expected' ->> 'product', '') AS product,
    nullif(e -> 'expected' ->> 'serial', '') AS serial,
    e -> 'loss' ->> 'message' AS message,
    (e -> 'loss' ->> 'since')::timestamptz AS since
FROM muster_store.node_results AS n
CROSS JOIN LATERAL jsonb_array_elements(n.state -> 'baseline') AS e
WHERE (e -> 'loss' ->> 'certain')::boolean;

CREATE OR REPLACE VIEW muster.label_changes AS
SELECT
    l.key AS node,
    split_part(entry, '"', 1) AS key,
    CASE WHEN l.old_state IS NOT NULL THEN c -> 'old' ->> 'value' END AS old_value,
    -- A first report's entry goes: KEY","new":{"value":"VALUE"
    CASE WHEN l.old_state IS NULL THEN split_part(entry, '"', 7) ELSE c -> 'new' ->> 'value' END
        AS new_value,
    l.changed_at,
    l.revision,
    l.cause,
    l.actor,
    nullif(l.reason, '') AS reason,
    coalesce(c -> 'new', c -> 'old') ->> 'source' AS source
FROM muster_store.log AS l
CROSS JOIN LATERAL
    unnest((string_to_array(split_part(l.diff::text, '],"taints":', 1), '{"key":"'))[2:]) AS entry
CROSS JOIN LATERAL (SELECT ('{"key":"' || rtrim(entry, ','))::json) AS parsed (c)
WHERE l.kind = 'node'
    AND (l.old_state IS NULL OR c -> 'old' ->> 'value' IS DISTINCT FROM c -> 'new' ->> 'value')
UNION ALL
SELECT l.key, first.key, NULL, first.value, l.changed_at, l.revision, l.cause, l.actor,
    nullif(l.reason, ''), first.source
FROM muster_store.log AS l
JOIN (
    SELECT p.id, label.key, label.value, coalesce(p.body -> 'sources' ->> label.key, 'built-in') AS source
    FROM muster_store.pieces AS p
    CROSS JOIN LATERAL jsonb_each_text(p.body -> 'labels') AS label
    WHERE p.is_in_log
) AS first ON first.id = l.first_labels;

ALTER TABLE muster_store.nodes DROP labels, DROP label_sources, DROP state;
UPDATE muster_store.nodes SET listing = coalesce((
    SELECT string_agg(set_byte('\x00', 0, octet_length(key)) || convert_to(key, 'UTF8') || decode(value, 'hex'),
        '' ORDER BY key COLLATE "C")
    FROM jsonb_each_text(sections)
), '');
ALTER TABLE muster_store.nodes ALTER listing SET NOT NULL;
-- Gives back their space, which every start would otherwise read.
CLUSTER muster_store.nodes USING nodes_pkey;
