-- Findings, failures, holds and held taints. All are part of a node's state or result.

CREATE VIEW muster.findings AS
SELECT
    n.name AS node,
    f ->> 'check' AS check_name,
    nullif(f ->> 'device', '') AS device,
    CASE WHEN (f ->> 'critical')::boolean THEN 'critical' ELSE 'warning' END AS severity,
    f ->> 'message' AS message,
    nullif(f ->> 'serial', '') AS serial,
    nullif(f ->> 'slot', '') AS slot,
    (f ->> 'since')::timestamptz AS since
FROM muster_store.node_states AS n
CROSS JOIN LATERAL jsonb_array_elements(n.state -> 'findings') AS f
WHERE NOT (f ->> 'accepted')::boolean;

COMMENT ON VIEW muster.findings IS 'One row for each thing that is unwell, and has not been accepted.';
COMMENT ON COLUMN muster.findings.node IS 'The node.';
COMMENT ON COLUMN muster.findings.check_name IS 'What found it, such as gpu-xid.';
COMMENT ON COLUMN muster.findings.device IS 'The part''s name or PCI address.';
COMMENT ON COLUMN muster.findings.severity IS 'warning or critical.';
COMMENT ON COLUMN muster.findings.message IS 'The details, for people.';
COMMENT ON COLUMN muster.findings.serial IS 'The part''s serial, UUID or hardware address.';
COMMENT ON COLUMN muster.findings.slot IS 'The slot that holds it.';
COMMENT ON COLUMN muster.findings.since IS 'When it started.';

CREATE VIEW muster.failures AS
SELECT
    n.name AS node,
    f ->> 'check' AS check_name,
    nullif(f ->> 'device', '') AS device,
    CASE WHEN (f ->> 'critical')::boolean THEN 'critical' ELSE 'warning' END AS severity,
    nullif(f ->> 'serial', '') AS serial,
    (f ->> 'time')::timestamptz AS failed_at
FROM muster_store.node_states AS n
CROSS JOIN LATERAL jsonb_array_elements(n.state -> 'failures') AS f
WHERE (f ->> 'time')::timestamptz > now() - interval '30 days';

COMMENT ON VIEW muster.failures IS 'One row for each start of a finding or a loss in the last 30 days, up to the latest 48 of a node.';
COMMENT ON COLUMN muster.failures.node IS 'The node.';
COMMENT ON COLUMN muster.failures.check_name IS 'What found it; lost-KIND for a loss.';
COMMENT ON COLUMN muster.failures.device IS 'The part''s name or PCI address.';
COMMENT ON COLUMN muster.failures.severity IS 'warning or critical.';
COMMENT ON COLUMN muster.failures.serial IS 'The part''s serial, UUID or hardware address.';
COMMENT ON COLUMN muster.failures.failed_at IS 'When it started.';

CREATE VIEW muster.holds AS
SELECT
    n.name AS node,
    h.key AS name,
    nullif(h.value ->> 'actor', '') AS actor,
    nullif(h.value ->> 'reason', '') AS reason,
    to_timestamp((h.value ->> 'since')::bigint) AS since,
    to_timestamp((h.value ->> 'until')::bigint) AS ends_at
FROM muster_store.node_states AS n
CROSS JOIN LATERAL jsonb_each(coalesce(n.state -> 'operator' -> 'holds', '{"default": {}}')) AS h
WHERE (n.state -> 'operator' ->> 'unschedulable')::boolean;

COMMENT ON VIEW muster.holds IS 'One row for each reason that a node is cordoned.';
COMMENT ON COLUMN muster.holds.node IS 'The node.';
COMMENT ON COLUMN muster.holds.name IS 'The hold; a plain cordon is default.';
COMMENT ON COLUMN muster.holds.actor IS 'Who placed it.';
COMMENT ON COLUMN muster.holds.reason IS 'Why.';
COMMENT ON COLUMN muster.holds.since IS 'When it was placed.';
COMMENT ON COLUMN muster.holds.ends_at IS 'When it ends by itself, if it does.';

CREATE VIEW muster.held_taints AS
SELECT
    n.name AS node,
    t -> 'value' ->> 'key' AS key,
    t -> 'value' ->> 'value' AS value,
    t -> 'value' ->> 'effect' AS effect,
    t ->> 'source' AS source,
    (n.state -> 'restraint' ->> 'held_since')::timestamptz AS since
FROM muster_store.node_results AS n
CROSS JOIN LATERAL jsonb_array_elements(n.details -> 'held_taints') AS t;

COMMENT ON VIEW muster.held_taints IS 'One row for each taint that the breaker holds back.';
COMMENT ON COLUMN muster.held_taints.node IS 'The node.';
COMMENT ON COLUMN muster.held_taints.key IS 'The taint''s key.';
COMMENT ON COLUMN muster.held_taints.value IS 'Its value.';
COMMENT ON COLUMN muster.held_taints.effect IS 'NoSchedule or NoExecute.';
COMMENT ON COLUMN muster.held_taints.source IS 'The rule that gives it, as rule:OBJECT/RULE.';
COMMENT ON COLUMN muster.held_taints.since IS 'Since when the node has waited.';

-- A cordon from before holds gets the author and the reason that the log has for it.
UPDATE muster_store.node_states AS n
SET state = jsonb_set(n.state, '{operator,holds}', jsonb_build_object('default', (
    SELECT jsonb_build_object('actor', actor, 'reason', reason, 'until', NULL,
        'since', floor(extract(epoch FROM changed_at))::bigint)
    FROM muster_store.log
    WHERE kind = 'node' AND key = n.name AND revision = cordon.revision
)))
FROM (
    SELECT c.name, max(l.revision) AS revision
    FROM muster_store.node_states AS c
    JOIN muster_store.log AS l ON l.kind = 'node' AND l.key = c.name
    WHERE (c.state -> 'operator' ->> 'unschedulable')::boolean AND l.cause = 'operator'
        AND l.diff::text LIKE '%"description":"cordoned"%'
    GROUP BY c.name
) AS cordon
WHERE cordon.name = n.name;
