-- The views that dashboards read. A view may gain columns at its end, and never loses or retypes one.

CREATE SCHEMA IF NOT EXISTS muster;
COMMENT ON SCHEMA muster IS 'Read-only views of the fleet. Unknown values are null.';

CREATE VIEW muster.nodes AS
SELECT
    n.name,
    NOT (n.state ->> 'unreachable')::boolean AS ready,
    coalesce(seen.seen_at, (n.state ->> 'created')::timestamptz) AS last_seen,
    (n.state -> 'operator' ->> 'unschedulable')::boolean AS unschedulable,
    n.state ->> 'uid' AS uid,
    (n.state ->> 'created')::timestamptz AS created_at,
    (n.state ->> 'revision')::bigint AS revision,
    nullif(a.state ->> 'agent_version', '') AS agent_version,
    nullif(cpu.facts ->> 'architecture', '') AS architecture,
    muster_store.to_integer(cpu.facts ->> 'cores') AS cpu_cores,
    muster_store.to_bigint(mem.facts ->> 'totalBytes') AS memory_bytes,
    nullif(sys.facts ->> 'os', '') AS os,
    nullif(sys.facts -> 'osRelease' ->> 'PRETTY_NAME', '') AS os_name,
    nullif(k.facts ->> 'release', '') AS kernel,
    nullif(sys.facts -> 'dmi' ->> 'sys_vendor', '') AS vendor,
    nullif(sys.facts -> 'dmi' ->> 'product_name', '') AS product,
    nullif(id.facts -> 'dmi' ->> 'product_serial', '') AS serial,
    nullif(sys.facts -> 'dmi' ->> 'bios_version', '') AS bios_version,
    n.labels
FROM muster_store.nodes AS n
LEFT JOIN muster_store.last_seen AS seen ON seen.node = n.name
LEFT JOIN muster_store.objects AS a ON a.kind = 'attachment' AND a.key = n.name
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

COMMENT ON VIEW muster.nodes IS 'One row for each node.';
COMMENT ON COLUMN muster.nodes.name IS 'Its name.';
COMMENT ON COLUMN muster.nodes.ready IS 'False once its agent has been silent past the grace period.';
COMMENT ON COLUMN muster.nodes.last_seen IS 'When it was last heard from; up to two heartbeats behind, and one more for each 10,000 nodes of its aggregator.';
COMMENT ON COLUMN muster.nodes.unschedulable IS 'Whether it is cordoned.';
COMMENT ON COLUMN muster.nodes.uid IS 'Tells it from a deleted node of the same name.';
COMMENT ON COLUMN muster.nodes.created_at IS 'When it first reported.';
COMMENT ON COLUMN muster.nodes.revision IS 'The revision of its last change.';
COMMENT ON COLUMN muster.nodes.agent_version IS 'Null for a node registered by script.';
COMMENT ON COLUMN muster.nodes.architecture IS 'amd64, arm64, ...';
COMMENT ON COLUMN muster.nodes.cpu_cores IS 'Physical cores.';
COMMENT ON COLUMN muster.nodes.memory_bytes IS 'MemTotal.';
COMMENT ON COLUMN muster.nodes.os IS 'linux or windows.';
COMMENT ON COLUMN muster.nodes.os_name IS 'The distribution and its version.';
COMMENT ON COLUMN muster.nodes.kernel IS 'The kernel release.';
COMMENT ON COLUMN muster.nodes.vendor IS 'Who made the machine.';
COMMENT ON COLUMN muster.nodes.product IS 'Its model.';
COMMENT ON COLUMN muster.nodes.serial IS 'Its serial number, where readable.';
COMMENT ON COLUMN muster.nodes.bios_version IS 'Its firmware version.';
COMMENT ON COLUMN muster.nodes.labels IS 'All its labels, for the @> and ? operators.';

CREATE VIEW muster.node_labels AS
SELECT
    n.name AS node,
    l.key,
    l.value,
    coalesce(n.label_sources ->> l.key, 'built-in') AS source
FROM muster_store.nodes AS n
CROSS JOIN LATERAL jsonb_each_text(n.labels) AS l;

COMMENT ON VIEW muster.node_labels IS 'One row for each label of each node.';
COMMENT ON COLUMN muster.node_labels.node IS 'The node.';
COMMENT ON COLUMN muster.node_labels.key IS 'The key.';
COMMENT ON COLUMN muster.node_labels.value IS 'The value.';
COMMENT ON COLUMN muster.node_labels.source IS 'built-in, feature-file, rule:OBJECT/RULE or operator.';

CREATE VIEW muster.node_taints AS
SELECT
    n.name AS node,
    t -> 'value' ->> 'key' AS key,
    t -> 'value' ->> 'value' AS value,
    t -> 'value' ->> 'effect' AS effect,
    t ->> 'source' AS source
FROM muster_store.nodes AS n
CROSS JOIN LATERAL jsonb_array_elements(n.state -> 'derived' -> 'taints') AS t;

COMMENT ON VIEW muster.node_taints IS 'One row for each taint of each node.';
COMMENT ON COLUMN muster.node_taints.node IS 'The node.';
COMMENT ON COLUMN muster.node_taints.key IS 'The key.';
COMMENT ON COLUMN muster.node_taints.value IS 'The value; may be empty.';
COMMENT ON COLUMN muster.node_taints.effect IS 'NoSchedule, PreferNoSchedule or NoExecute.';
COMMENT ON COLUMN muster.node_taints.source IS 'rule:OBJECT/RULE, operator or system.';

CREATE VIEW muster.cpus AS
SELECT
    n.name AS node,
    nullif(s.facts ->> 'architecture', '') AS architecture,
    nullif(s.facts ->> 'vendor', '') AS vendor,
    nullif(s.facts ->> 'modelName', '') AS model_name,
    muster_store.to_integer(s.facts ->> 'family') AS family,
    muster_store.to_integer(s.facts ->> 'model') AS model,
    muster_store.to_integer(s.facts ->> 'stepping') AS stepping,
    nullif(s.facts ->> 'microcode', '') AS microcode,
    muster_store.to_integer(s.facts ->> 'sockets') AS sockets,
    muster_store.to_integer(s.facts ->> 'cores') AS cores,
    muster_store.to_integer(s.facts ->> 'threads') AS threads,
    muster_store.to_integer(s.facts ->> 'x8664Level') AS x86_64_level,
    nullif(s.facts ->> 'hypervisor', '') AS hypervisor,
    ARRAY(SELECT jsonb_array_elements_text(s.facts -> 'flags')) AS flags
FROM muster_store.nodes AS n
JOIN muster_store.sections AS s
    ON s.kind = 'cpu' AND s.digest = n.sections ->> 'cpu';

COMMENT ON VIEW muster.cpus IS 'One row for each node''s processors.';
COMMENT ON COLUMN muster.cpus.node IS 'The node.';
COMMENT ON COLUMN muster.cpus.architecture IS 'amd64, arm64, ...';
COMMENT ON COLUMN muster.cpus.vendor IS 'Intel, AMD, ...';
COMMENT ON COLUMN muster.cpus.model_name IS 'The marketing name.';
COMMENT ON COLUMN muster.cpus.family IS 'The family number.';
COMMENT ON COLUMN muster.cpus.model IS 'The model number.';
COMMENT ON COLUMN muster.cpus.stepping IS 'The stepping.';
COMMENT ON COLUMN muster.cpus.microcode IS 'The microcode revision.';
COMMENT ON COLUMN muster.cpus.sockets IS 'Packages.';
COMMENT ON COLUMN muster.cpus.cores IS 'Online physical cores.';
COMMENT ON COLUMN muster.cpus.threads IS 'Online logical CPUs.';
COMMENT ON COLUMN muster.cpus.x86_64_level IS 'The x86-64 level, up to 4.';
COMMENT ON COLUMN muster.cpus.hypervisor IS 'none on bare metal.';
COMMENT ON COLUMN muster.cpus.flags IS 'Flags under NFD''s names.';

CREATE VIEW muster.nics AS
SELECT
    n.name AS node,
    d ->> 'name' AS name,
    (d ->> 'physical')::boolean AS physical,
    d ->> 'operstate' = 'up' AS up,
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
    id.facts -> 'macAddresses' ->> (d ->> 'name') AS mac_address
FROM muster_store.nodes AS n
JOIN muster_store.sections AS s
    ON s.kind = 'network' AND s.digest = n.sections ->> 'network'
CROSS JOIN LATERAL jsonb_array_elements(s.facts -> 'interfaces') AS d
LEFT JOIN muster_store.sections AS id
    ON id.kind = 'identity' AND id.digest = n.sections ->> 'identity';

COMMENT ON VIEW muster.nics IS 'One row for each network interface.';
COMMENT ON COLUMN muster.nics.node IS 'The node.';
COMMENT ON COLUMN muster.nics.name IS 'The interface.';
COMMENT ON COLUMN muster.nics.physical IS 'True for a port; false for a virtual function, bond or VLAN.';
COMMENT ON COLUMN muster.nics.up IS 'Whether the link is up.';
COMMENT ON COLUMN muster.nics.speed_mbps IS 'Speed of the link; null if unknown.';
COMMENT ON COLUMN muster.nics.max_speed_mbps IS 'Highest supported speed.';
COMMENT ON COLUMN muster.nics.kind IS 'ethernet, infiniband, vf, bond, vlan, ...';
COMMENT ON COLUMN muster.nics.operstate IS 'The kernel''s state of the link.';
COMMENT ON COLUMN muster.nics.duplex IS 'full or half.';
COMMENT ON COLUMN muster.nics.mtu IS 'MTU in bytes.';
COMMENT ON COLUMN muster.nics.driver IS 'The driver.';
COMMENT ON COLUMN muster.nics.pci_address IS 'The PCI function behind it.';
COMMENT ON COLUMN muster.nics.numa_node IS 'The nearest NUMA node.';
COMMENT ON COLUMN muster.nics.master IS 'The bond or bridge that it belongs to.';
COMMENT ON COLUMN muster.nics.mac_address IS 'The hardware address of a port.';

CREATE VIEW muster.gpus AS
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
    d ->> 'error' = '' AS healthy,
    nullif(d ->> 'error', '') AS error,
    id.facts -> 'gpuUuids' ->> (d ->> 'address') AS uuid
FROM muster_store.nodes AS n
JOIN muster_store.sections AS s
    ON s.kind = 'gpu' AND s.digest = n.sections ->> 'gpu'
CROSS JOIN LATERAL jsonb_array_elements(s.facts -> 'devices') AS d
LEFT JOIN muster_store.sections AS id
    ON id.kind = 'identity' AND id.digest = n.sections ->> 'identity';

COMMENT ON VIEW muster.gpus IS 'One row for each GPU or accelerator.';
COMMENT ON COLUMN muster.gpus.node IS 'The node.';
COMMENT ON COLUMN muster.gpus.address IS 'Its PCI address.';
COMMENT ON COLUMN muster.gpus.vendor IS 'NVIDIA, AMD, Intel, ...';
COMMENT ON COLUMN muster.gpus.product IS 'The model.';
COMMENT ON COLUMN muster.gpus.family IS 'The architecture, such as hopper.';
COMMENT ON COLUMN muster.gpus.driver IS 'The bound driver.';
COMMENT ON COLUMN muster.gpus.driver_version IS 'That driver''s version.';
COMMENT ON COLUMN muster.gpus.memory_bytes IS 'On-board memory.';
COMMENT ON COLUMN muster.gpus.vendor_id IS 'The PCI vendor id.';
COMMENT ON COLUMN muster.gpus.device_id IS 'The PCI device id.';
COMMENT ON COLUMN muster.gpus.numa_node IS 'The nearest NUMA node.';
COMMENT ON COLUMN muster.gpus.healthy IS 'False if it could not be read.';
COMMENT ON COLUMN muster.gpus.error IS 'Why it could not be read.';
COMMENT ON COLUMN muster.gpus.uuid IS 'Its UUID.';

CREATE VIEW muster.disks AS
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
    id.facts -> 'diskSerials' ->> (d ->> 'name') AS serial
FROM muster_store.nodes AS n
JOIN muster_store.sections AS s
    ON s.kind = 'storage' AND s.digest = n.sections ->> 'storage'
CROSS JOIN LATERAL jsonb_array_elements(s.facts -> 'disks') AS d
LEFT JOIN muster_store.sections AS id
    ON id.kind = 'identity' AND id.digest = n.sections ->> 'identity';

COMMENT ON VIEW muster.disks IS 'One row for each whole physical disk.';
COMMENT ON COLUMN muster.disks.node IS 'The node.';
COMMENT ON COLUMN muster.disks.name IS 'The block device.';
COMMENT ON COLUMN muster.disks.size_bytes IS 'Capacity.';
COMMENT ON COLUMN muster.disks.rotational IS 'Whether the kernel says that it spins.';
COMMENT ON COLUMN muster.disks.transport IS 'nvme, sata, sas, usb, virtio, ...';
COMMENT ON COLUMN muster.disks.vendor IS 'The vendor.';
COMMENT ON COLUMN muster.disks.model IS 'The model.';
COMMENT ON COLUMN muster.disks.firmware IS 'The firmware revision.';
COMMENT ON COLUMN muster.disks.removable IS 'Whether its medium can be removed.';
COMMENT ON COLUMN muster.disks.serial IS 'Its serial number.';

CREATE VIEW muster.probe_failures AS
SELECT
    n.name AS node,
    f.key AS section,
    f.value AS message
FROM muster_store.nodes AS n
JOIN muster_store.sections AS s
    ON s.kind = 'probes' AND s.digest = n.sections ->> 'probes'
CROSS JOIN LATERAL jsonb_each_text(s.facts -> 'failures') AS f;

COMMENT ON VIEW muster.probe_failures IS 'One row for each probe that is failing. The node keeps the last good section.';
COMMENT ON COLUMN muster.probe_failures.node IS 'The node.';
COMMENT ON COLUMN muster.probe_failures.section IS 'The section that could not be read.';
COMMENT ON COLUMN muster.probe_failures.message IS 'Why.';

-- A first report's diff lists every label, and parsing them all takes several times as long as
-- cutting the text at each key and parsing the entries that a query keeps. The cuts are exact: the
-- aggregator writes JSON without spaces, a label holds no quote, and other text escapes them.
CREATE VIEW muster.label_changes AS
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
    AND (l.old_state IS NULL OR c -> 'old' ->> 'value' IS DISTINCT FROM c -> 'new' ->> 'value');

COMMENT ON VIEW muster.label_changes IS 'One row for each label that was added, changed or removed, within the retention period.';
COMMENT ON COLUMN muster.label_changes.node IS 'The node.';
COMMENT ON COLUMN muster.label_changes.key IS 'The label''s key.';
COMMENT ON COLUMN muster.label_changes.old_value IS 'Null if it was added.';
COMMENT ON COLUMN muster.label_changes.new_value IS 'Null if it was removed.';
COMMENT ON COLUMN muster.label_changes.changed_at IS 'When the change was committed.';
COMMENT ON COLUMN muster.label_changes.revision IS 'Its place in the log. Rows of one change share it.';
COMMENT ON COLUMN muster.label_changes.cause IS 'report, operator, rule, liveness or upgrade.';
COMMENT ON COLUMN muster.label_changes.actor IS 'Who made it.';
COMMENT ON COLUMN muster.label_changes.reason IS 'The reason given, or the rules that changed.';
COMMENT ON COLUMN muster.label_changes.source IS 'Where the new value comes from or, for a removal, the old one.';

CREATE VIEW muster.taint_changes AS
SELECT
    l.key AS node,
    split_part(c ->> 'key', ':', 1) AS key,
    split_part(c ->> 'key', ':', 2) AS effect,
    c -> 'old' ->> 'value' AS old_value,
    c -> 'new' ->> 'value' AS new_value,
    l.changed_at,
    l.revision,
    l.cause,
    l.actor,
    nullif(l.reason, '') AS reason,
    coalesce(c -> 'new', c -> 'old') ->> 'source' AS source
FROM muster_store.log AS l
CROSS JOIN LATERAL json_array_elements(l.diff -> 'taints') AS c
WHERE l.kind = 'node' AND c -> 'old' ->> 'value' IS DISTINCT FROM c -> 'new' ->> 'value';

COMMENT ON VIEW muster.taint_changes IS 'One row for each taint that was added, changed or removed, within the retention period.';
COMMENT ON COLUMN muster.taint_changes.node IS 'The node.';
COMMENT ON COLUMN muster.taint_changes.key IS 'The taint''s key.';
COMMENT ON COLUMN muster.taint_changes.effect IS 'The taint''s effect.';
COMMENT ON COLUMN muster.taint_changes.old_value IS 'Null if it was added.';
COMMENT ON COLUMN muster.taint_changes.new_value IS 'Null if it was removed.';
COMMENT ON COLUMN muster.taint_changes.changed_at IS 'When the change was committed.';
COMMENT ON COLUMN muster.taint_changes.revision IS 'Its place in the log. Rows of one change share it.';
COMMENT ON COLUMN muster.taint_changes.cause IS 'report, operator, rule, liveness or upgrade.';
COMMENT ON COLUMN muster.taint_changes.actor IS 'Who made it.';
COMMENT ON COLUMN muster.taint_changes.reason IS 'The reason given, or the rules that changed.';
COMMENT ON COLUMN muster.taint_changes.source IS 'Where the new value comes from or, for a removal, the old one.';

CREATE VIEW muster.aggregators AS
SELECT
    l.aggregator AS id,
    l.address,
    l.version,
    l.renewed_at AS last_seen,
    l.silent_nodes,
    l.mass_silence
FROM muster_store.leases AS l;

COMMENT ON VIEW muster.aggregators IS 'One row for each aggregator that runs or has just died.';
COMMENT ON COLUMN muster.aggregators.id IS 'Random, and new at each start.';
COMMENT ON COLUMN muster.aggregators.address IS 'Where it listens.';
COMMENT ON COLUMN muster.aggregators.version IS 'Its release.';
COMMENT ON COLUMN muster.aggregators.last_seen IS 'When it last renewed its lease.';
COMMENT ON COLUMN muster.aggregators.silent_nodes IS 'Its nodes that have been silent for half their grace and are not tainted yet.';
COMMENT ON COLUMN muster.aggregators.mass_silence IS 'The alarm: so much of the fleet is silent that nobody is being tainted.';

CREATE VIEW muster.name_conflicts AS
SELECT
    n.name AS node,
    c ->> 'address' AS address,
    (c ->> 'last_claim')::timestamptz AS claimed_at
FROM muster_store.nodes AS n
CROSS JOIN LATERAL jsonb_array_elements(n.state -> 'claimants') AS c;

COMMENT ON VIEW muster.name_conflicts IS 'One row for each machine that is being refused a name that another holds.';
COMMENT ON COLUMN muster.name_conflicts.node IS 'The name.';
COMMENT ON COLUMN muster.name_conflicts.address IS 'Where the refused machine connects from.';
COMMENT ON COLUMN muster.name_conflicts.claimed_at IS 'When it last tried; up to five minutes behind.';
