-- Views of what is bound. A view may gain columns at its end, and never loses or retypes one.

CREATE VIEW muster.bindings AS
SELECT
    r.node,
    b.state -> 'key' ->> 'name' || CASE b.state -> 'key' ->> 'kind'
        WHEN 'Pod' THEN ''
        WHEN 'DaemonSet' THEN '-' || r.node
        ELSE '-' || (r.number - 1)
    END AS name,
    b.state -> 'key' ->> 'namespace' AS namespace,
    b.state -> 'key' ->> 'kind' AS kind,
    b.state -> 'key' ->> 'name' AS workload,
    (r.number - 1)::integer AS replica,
    b.state -> 'pod' -> 'identity' -> 'labels' AS labels,
    coalesce((b.state -> 'pod' -> 'requests' -> 'amounts' ->> 'cpu')::bigint, 0) AS cpu_millis,
    coalesce((b.state -> 'pod' -> 'requests' -> 'amounts' ->> 'memory')::bigint, 0) AS memory_bytes,
    (b.state -> 'pod' -> 'requests' -> 'amounts') - 'cpu' - 'memory' AS other_requests,
    (b.state ->> 'created')::timestamptz AS created_at,
    (b.state -> 'lease' ->> 'expires')::timestamptz AS lease_expires_at,
    (b.state ->> 'revision')::bigint AS revision
FROM (
    -- Taking the node list out first keeps a big workload from being unpacked once for each replica.
    SELECT state - 'nodes' AS state, state -> 'nodes' AS nodes
    FROM muster_store.objects WHERE kind = 'binding' OFFSET 0
) AS b
CROSS JOIN LATERAL jsonb_array_elements_text(b.nodes) WITH ORDINALITY AS r (node, number);

COMMENT ON VIEW muster.bindings IS 'One row for each bound replica.';
COMMENT ON COLUMN muster.bindings.node IS 'Its node, which may since have been deleted.';
COMMENT ON COLUMN muster.bindings.name IS 'Its name, as muster get pods shows it.';
COMMENT ON COLUMN muster.bindings.namespace IS 'Its workload''s namespace.';
COMMENT ON COLUMN muster.bindings.kind IS 'Pod, Deployment, DaemonSet, ...';
COMMENT ON COLUMN muster.bindings.workload IS 'Its workload''s name.';
COMMENT ON COLUMN muster.bindings.replica IS 'Its number in the workload, from 0.';
COMMENT ON COLUMN muster.bindings.labels IS 'The pod''s labels, for the @> and ? operators.';
COMMENT ON COLUMN muster.bindings.cpu_millis IS 'The CPU that it requests, in thousandths.';
COMMENT ON COLUMN muster.bindings.memory_bytes IS 'The memory that it requests.';
COMMENT ON COLUMN muster.bindings.other_requests IS 'Its other requests, as whole numbers by resource.';
COMMENT ON COLUMN muster.bindings.created_at IS 'When its workload was first bound.';
COMMENT ON COLUMN muster.bindings.lease_expires_at IS 'Null if it has no lease.';
COMMENT ON COLUMN muster.bindings.revision IS 'The revision of its workload''s last change.';

CREATE VIEW muster.node_requests AS
SELECT node, resource, trim_scale(sum(amount)) AS requested
FROM muster.bindings AS b
CROSS JOIN LATERAL (
    VALUES ('cpu', b.cpu_millis / 1000.0), ('memory', b.memory_bytes), ('pods', 1)
    UNION ALL
    SELECT key, value::numeric FROM jsonb_each_text(b.other_requests)
) AS r (resource, amount)
GROUP BY node, resource;

COMMENT ON VIEW muster.node_requests IS 'One row for each resource of each node that has something bound to it.';
COMMENT ON COLUMN muster.node_requests.node IS 'The node.';
COMMENT ON COLUMN muster.node_requests.resource IS 'cpu, memory, pods, nvidia.com/gpu, ...';
COMMENT ON COLUMN muster.node_requests.requested IS 'What its replicas request together: cores, bytes or a count.';
