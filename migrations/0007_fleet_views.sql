-- Views of history, lost hardware and like machines.
-- A first report's diff lists every label, so these views pass over it without parsing it.

CREATE VIEW muster.changes AS
SELECT
    l.key AS node,
    l.changed_at,
    l.revision,
    e.subject,
    e.description,
    l.cause,
    l.actor,
    nullif(l.reason, '') AS reason
FROM muster_store.log AS l
CROSS JOIN LATERAL (
    SELECT 'node', 'registered' WHERE l.old_state IS NULL
    UNION ALL
    SELECT subject, description
    FROM json_to_recordset(l.diff -> 'events') AS e (subject text, description text)
    WHERE l.old_state IS NOT NULL
    UNION ALL
    SELECT part.subject, CASE
        WHEN c.old IS NULL THEN '+' || c.key || '=' || (c.new ->> 'value')
        WHEN c.new IS NULL THEN '-' || c.key
        ELSE c.key || ': ' || (c.old ->> 'value') || ' -> ' || (c.new ->> 'value')
    END
    FROM (VALUES ('label', 'labels'), ('taint', 'taints')) AS part (subject, field)
    CROSS JOIN LATERAL json_to_recordset(l.diff -> part.field) AS c (key text, old json, new json)
    WHERE l.old_state IS NOT NULL AND l.state IS NOT NULL
        AND c.old ->> 'value' IS DISTINCT FROM c.new ->> 'value'
) AS e (subject, description)
WHERE l.kind = 'node';

COMMENT ON VIEW muster.changes IS 'One row for each thing that happened to a node, in words, within the retention period.';
COMMENT ON COLUMN muster.changes.node IS 'The node.';
COMMENT ON COLUMN muster.changes.changed_at IS 'When the change was committed.';
COMMENT ON COLUMN muster.changes.revision IS 'Its place in the log. Rows of one change share it.';
COMMENT ON COLUMN muster.changes.subject IS 'node, drift, label, taint, or a section such as network, storage or system.';
COMMENT ON COLUMN muster.changes.description IS 'Such as "eth0 1000 -> 2500 Mb/s". The wording may change.';
COMMENT ON COLUMN muster.changes.cause IS 'report, operator, rule, liveness, drift or upgrade.';
COMMENT ON COLUMN muster.changes.actor IS 'Who made it.';
COMMENT ON COLUMN muster.changes.reason IS 'The reason given, or the rules that changed.';

-- A period ends with the change that replaced its value, or not yet. It began when the period
-- before it ended, or else with the node. Working back from the present like this needs no row
-- that may have been deleted.
CREATE VIEW muster.label_history AS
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
    FROM muster_store.nodes AS n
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

COMMENT ON VIEW muster.label_history IS 'One row for each period in which a label had one value on a node, deleted nodes included. Filter by key or by node.';
COMMENT ON COLUMN muster.label_history.node IS 'The node.';
COMMENT ON COLUMN muster.label_history.key IS 'The label''s key.';
COMMENT ON COLUMN muster.label_history.value IS 'Its value in the period.';
COMMENT ON COLUMN muster.label_history.valid_from IS 'The first moment of the period.';
COMMENT ON COLUMN muster.label_history.valid_to IS 'The first moment after the period; null while it lasts.';
COMMENT ON COLUMN muster.label_history.truncated IS 'True if valid_from is only where the kept history starts, and the value may be older.';

CREATE VIEW muster.hardware_drift AS
SELECT
    n.name AS node,
    e -> 'loss' ->> 'kind' AS kind,
    e -> 'expected' ->> 'name' AS device,
    nullif(e -> 'expected' ->> 'product', '') AS product,
    nullif(e -> 'expected' ->> 'serial', '') AS serial,
    e -> 'loss' ->> 'message' AS message,
    (e -> 'loss' ->> 'since')::timestamptz AS since
FROM muster_store.nodes AS n
CROSS JOIN LATERAL jsonb_array_elements(n.state -> 'baseline') AS e
WHERE (e -> 'loss' ->> 'certain')::boolean;

COMMENT ON VIEW muster.hardware_drift IS 'One row for each way in which a node falls short of its baseline.';
COMMENT ON COLUMN muster.hardware_drift.node IS 'The node.';
COMMENT ON COLUMN muster.hardware_drift.kind IS 'cpu, memory, gpu, nic, disk, link or pcie.';
COMMENT ON COLUMN muster.hardware_drift.device IS 'The device''s name, slot or address.';
COMMENT ON COLUMN muster.hardware_drift.product IS 'Its model or, for a NIC, its driver.';
COMMENT ON COLUMN muster.hardware_drift.serial IS 'Its serial, UUID or MAC address.';
COMMENT ON COLUMN muster.hardware_drift.message IS 'The details, for people.';
COMMENT ON COLUMN muster.hardware_drift.since IS 'When it was first reported.';

CREATE VIEW muster.hardware_classes AS
SELECT
    c.class,
    c.nodes AS node_count,
    c.example_node,
    n.vendor,
    n.product,
    cpu.model_name AS cpu_model,
    cpu.sockets AS cpu_sockets,
    n.cpu_cores,
    n.memory_bytes,
    gpu.count AS gpu_count,
    gpu.products AS gpu_product
FROM (
    SELECT labels ->> 'muster/hardware-class' AS class, count(*) AS nodes, min(name) AS example_node
    FROM muster_store.nodes
    GROUP BY 1
) AS c
JOIN muster.nodes AS n ON n.name = c.example_node
LEFT JOIN muster.cpus AS cpu ON cpu.node = c.example_node
CROSS JOIN LATERAL (
    SELECT count(*), string_agg(DISTINCT product, ', ') AS products
    FROM muster.gpus WHERE node = c.example_node
) AS gpu
WHERE c.class IS NOT NULL;

COMMENT ON VIEW muster.hardware_classes IS 'One row for each build of machine in the fleet.';
COMMENT ON COLUMN muster.hardware_classes.class IS 'The value of the label muster/hardware-class.';
COMMENT ON COLUMN muster.hardware_classes.node_count IS 'How many nodes are in it.';
COMMENT ON COLUMN muster.hardware_classes.example_node IS 'The first by name. The other columns describe it.';
COMMENT ON COLUMN muster.hardware_classes.vendor IS 'Who made the machine.';
COMMENT ON COLUMN muster.hardware_classes.product IS 'Its model.';
COMMENT ON COLUMN muster.hardware_classes.cpu_model IS 'The CPU''s marketing name.';
COMMENT ON COLUMN muster.hardware_classes.cpu_sockets IS 'Packages.';
COMMENT ON COLUMN muster.hardware_classes.cpu_cores IS 'Physical cores.';
COMMENT ON COLUMN muster.hardware_classes.memory_bytes IS 'MemTotal.';
COMMENT ON COLUMN muster.hardware_classes.gpu_count IS 'GPUs and accelerators.';
COMMENT ON COLUMN muster.hardware_classes.gpu_product IS 'Their models.';

CREATE VIEW muster.memory_modules AS
SELECT
    n.name AS node,
    d ->> 'locator' AS locator,
    muster_store.to_bigint(d ->> 'sizeBytes') AS size_bytes,
    nullif(d ->> 'type', '') AS type,
    muster_store.to_integer(d ->> 'speedMts') AS speed_mts,
    nullif(d ->> 'manufacturer', '') AS manufacturer,
    nullif(d ->> 'partNumber', '') AS part_number,
    id.facts -> 'memorySerials' ->> (d ->> 'locator') AS serial
FROM muster_store.nodes AS n
JOIN muster_store.sections AS s
    ON s.kind = 'memory' AND s.digest = n.sections ->> 'memory'
CROSS JOIN LATERAL jsonb_array_elements(s.facts -> 'modules') AS d
LEFT JOIN muster_store.sections AS id
    ON id.kind = 'identity' AND id.digest = n.sections ->> 'identity';

COMMENT ON VIEW muster.memory_modules IS 'One row for each memory module, where the agent can read the DMI tables.';
COMMENT ON COLUMN muster.memory_modules.node IS 'The node.';
COMMENT ON COLUMN muster.memory_modules.locator IS 'Its slot.';
COMMENT ON COLUMN muster.memory_modules.size_bytes IS 'Capacity.';
COMMENT ON COLUMN muster.memory_modules.type IS 'DDR4, DDR5, ...';
COMMENT ON COLUMN muster.memory_modules.speed_mts IS 'Rated speed in megatransfers a second.';
COMMENT ON COLUMN muster.memory_modules.manufacturer IS 'Who made it.';
COMMENT ON COLUMN muster.memory_modules.part_number IS 'The maker''s part number.';
COMMENT ON COLUMN muster.memory_modules.serial IS 'Its serial number.';

CREATE VIEW muster.pci_devices AS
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
    nullif(device ->> 'physicalFunction', '') AS physical_function
) AS d;

COMMENT ON VIEW muster.pci_devices IS 'One row for each PCI function.';
COMMENT ON COLUMN muster.pci_devices.node IS 'The node.';
COMMENT ON COLUMN muster.pci_devices.address IS 'Such as 0000:3b:00.0.';
COMMENT ON COLUMN muster.pci_devices.class_id IS 'Class and subclass, such as 0200.';
COMMENT ON COLUMN muster.pci_devices.vendor_id IS 'Four lower-case hex digits.';
COMMENT ON COLUMN muster.pci_devices.device_id IS 'Four lower-case hex digits.';
COMMENT ON COLUMN muster.pci_devices.vendor_name IS 'From the PCI id database.';
COMMENT ON COLUMN muster.pci_devices.device_name IS 'From the PCI id database.';
COMMENT ON COLUMN muster.pci_devices.driver IS 'The bound driver.';
COMMENT ON COLUMN muster.pci_devices.numa_node IS 'The nearest NUMA node.';
COMMENT ON COLUMN muster.pci_devices.link_width IS 'Negotiated PCIe lanes.';
COMMENT ON COLUMN muster.pci_devices.max_link_width IS 'PCIe lanes that it supports.';
COMMENT ON COLUMN muster.pci_devices.physical_function IS 'For a virtual function, the address of its parent.';
