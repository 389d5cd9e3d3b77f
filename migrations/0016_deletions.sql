-- Lets a search find deleted nodes without reading the log.
CREATE INDEX ON muster_store.log (key, revision) WHERE kind = 'node' AND state IS NULL;
