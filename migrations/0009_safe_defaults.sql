-- A refusal lasts until an operator consents, so it moves to where it does not expire.
UPDATE muster_store.objects AS a
SET state = jsonb_set(a.state, '{refused}', jsonb_path_query_array(n.state, '$.claimants[*].fingerprint'))
FROM muster_store.nodes AS n
WHERE a.kind = 'attachment' AND a.key = n.name AND n.state -> 'claimants' <> '[]';

-- The rules that a bridge imported. Their taints reach a cluster only where they are enabled.
UPDATE muster_store.objects
SET state = jsonb_set(state, '{stamp,from_cluster}', 'true')
WHERE kind = 'rule' AND strpos(state ->> 'manifest', '"muster/from-cluster":') > 0;
