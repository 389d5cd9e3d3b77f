-- Views of the rules, and of what they give besides labels and taints.

CREATE VIEW muster.rules AS
SELECT
    regexp_replace(o.key, '^group/', '') AS name,
    CASE WHEN o.key LIKE 'group/%' THEN 'NodeFeatureGroup' ELSE 'NodeFeatureRule' END AS kind,
    (o.state -> 'stamp' ->> 'version')::integer AS version,
    o.state -> 'stamp' ->> 'author' AS author,
    (o.state -> 'stamp' ->> 'time')::timestamptz AS changed_at,
    (o.state ->> 'manifest')::json AS manifest
FROM muster_store.objects AS o
WHERE o.kind = 'rule';

COMMENT ON VIEW muster.rules IS 'One row for each stored NodeFeatureRule or NodeFeatureGroup.';
COMMENT ON COLUMN muster.rules.name IS 'The object''s name.';
COMMENT ON COLUMN muster.rules.kind IS 'NodeFeatureRule or NodeFeatureGroup.';
COMMENT ON COLUMN muster.rules.version IS 'Counts its changes, from 1.';
COMMENT ON COLUMN muster.rules.author IS 'Who stored this version.';
COMMENT ON COLUMN muster.rules.changed_at IS 'When.';
COMMENT ON COLUMN muster.rules.manifest IS 'The object, with shorthands spelled out.';

CREATE VIEW muster.rule_versions AS
SELECT
    regexp_replace(o.key, '^group/', '') AS name,
    CASE WHEN o.key LIKE 'group/%' THEN 'NodeFeatureGroup' ELSE 'NodeFeatureRule' END AS kind,
    (v -> 'stamp' ->> 'version')::integer AS version,
    v -> 'stamp' ->> 'author' AS author,
    (v -> 'stamp' ->> 'time')::timestamptz AS changed_at,
    nullif(v -> 'stamp' ->> 'reason', '') AS reason,
    (v ->> 'manifest')::json AS manifest
FROM muster_store.objects AS o
CROSS JOIN LATERAL jsonb_array_elements(o.state -> 'versions') AS v
WHERE o.kind = 'rule-history';

COMMENT ON VIEW muster.rule_versions IS 'The kept versions of each object, deleted ones included.';
COMMENT ON COLUMN muster.rule_versions.name IS 'The object''s name.';
COMMENT ON COLUMN muster.rule_versions.kind IS 'NodeFeatureRule or NodeFeatureGroup.';
COMMENT ON COLUMN muster.rule_versions.version IS 'From 1.';
COMMENT ON COLUMN muster.rule_versions.author IS 'Who made the change.';
COMMENT ON COLUMN muster.rule_versions.changed_at IS 'When.';
COMMENT ON COLUMN muster.rule_versions.reason IS 'The reason given.';
COMMENT ON COLUMN muster.rule_versions.manifest IS 'The object; null if the change deleted it.';

CREATE VIEW muster.rule_problems AS
SELECT
    n.name AS node,
    p ->> 'source' AS source,
    substring(p ->> 'source' FROM '^rule:([^/]*)/') AS object,
    substring(p ->> 'source' FROM '^rule:[^/]*/(.*)') AS rule,
    p ->> 'message' AS message,
    (p ->> 'dropped')::boolean AS dropped
FROM muster_store.nodes AS n
CROSS JOIN LATERAL jsonb_array_elements(n.state -> 'derived' -> 'problems') AS p;

COMMENT ON VIEW muster.rule_problems IS 'One row for each rule that fails on a node, and each entry that is dropped.';
COMMENT ON COLUMN muster.rule_problems.node IS 'The node.';
COMMENT ON COLUMN muster.rule_problems.source IS 'rule:OBJECT/RULE or feature-file.';
COMMENT ON COLUMN muster.rule_problems.object IS 'The object''s name; null for a feature file.';
COMMENT ON COLUMN muster.rule_problems.rule IS 'The rule''s name; null for a feature file.';
COMMENT ON COLUMN muster.rule_problems.message IS 'What goes wrong.';
COMMENT ON COLUMN muster.rule_problems.dropped IS 'True if one entry is dropped, false if the whole rule fails.';

CREATE VIEW muster.node_annotations AS
SELECT n.name AS node, a.key, a.value ->> 'value' AS value, a.value ->> 'source' AS source
FROM muster_store.nodes AS n
CROSS JOIN LATERAL jsonb_each(n.state -> 'derived' -> 'annotations') AS a;

COMMENT ON VIEW muster.node_annotations IS 'One row for each annotation of each node.';
COMMENT ON COLUMN muster.node_annotations.node IS 'The node.';
COMMENT ON COLUMN muster.node_annotations.key IS 'The key.';
COMMENT ON COLUMN muster.node_annotations.value IS 'The value.';
COMMENT ON COLUMN muster.node_annotations.source IS 'rule:OBJECT/RULE.';

CREATE VIEW muster.node_extended_resources AS
SELECT n.name AS node, r.key AS resource, r.value ->> 'value' AS quantity, r.value ->> 'source' AS source
FROM muster_store.nodes AS n
CROSS JOIN LATERAL jsonb_each(n.state -> 'derived' -> 'extended_resources') AS r;

COMMENT ON VIEW muster.node_extended_resources IS 'One row for each resource that a rule gives a node.';
COMMENT ON COLUMN muster.node_extended_resources.node IS 'The node.';
COMMENT ON COLUMN muster.node_extended_resources.resource IS 'The resource''s name.';
COMMENT ON COLUMN muster.node_extended_resources.quantity IS 'The capacity, as the rule wrote it.';
COMMENT ON COLUMN muster.node_extended_resources.source IS 'rule:OBJECT/RULE.';

CREATE VIEW muster.node_groups AS
SELECT n.name AS node, g AS name
FROM muster_store.nodes AS n
CROSS JOIN LATERAL jsonb_array_elements_text(n.state -> 'derived' -> 'groups') AS g;

COMMENT ON VIEW muster.node_groups IS 'One row for each member of each NodeFeatureGroup.';
COMMENT ON COLUMN muster.node_groups.node IS 'The node.';
COMMENT ON COLUMN muster.node_groups.name IS 'The group.';
