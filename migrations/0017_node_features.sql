-- What Kubernetes' NodeFeature objects say of each node.

CREATE VIEW muster.node_features AS
SELECT n.name AS node, o.item ->> 'namespace' AS namespace, o.item ->> 'name' AS name, o.place::integer AS precedence,
       o.item -> 'labels' AS labels, o.item -> 'features' AS features
FROM muster_store.nodes AS n
JOIN muster_store.sections AS s ON s.kind = 'node_features' AND s.digest = n.sections ->> 'node_features'
CROSS JOIN jsonb_array_elements(s.facts -> 'objects') WITH ORDINALITY AS o (item, place);

COMMENT ON VIEW muster.node_features IS 'One row for each NodeFeature object that has been imported from Kubernetes.';
COMMENT ON COLUMN muster.node_features.node IS 'The node''s name.';
COMMENT ON COLUMN muster.node_features.namespace IS 'The object''s namespace.';
COMMENT ON COLUMN muster.node_features.name IS 'The object''s name.';
COMMENT ON COLUMN muster.node_features.precedence IS 'From 1. Where a node''s objects disagree, the highest wins.';
COMMENT ON COLUMN muster.node_features.labels IS 'The labels that it asks for, as written.';
COMMENT ON COLUMN muster.node_features.features IS 'What it gives rules to match, by the feature''s name.';

COMMENT ON COLUMN muster.node_labels.source IS 'built-in, feature-file, node-feature, rule:OBJECT/RULE or operator.';
COMMENT ON COLUMN muster.rule_problems.source IS 'rule:OBJECT/RULE, feature-file or node-feature.';
