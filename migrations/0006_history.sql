-- What it takes to ask the log about a time.

-- Rows arrive in order of time, so this costs a writer next to nothing.
CREATE INDEX ON muster_store.log USING brin (changed_at) WITH (autosummarize = on);

-- The time of the newest row that has been deleted from the log; null if none has. The past can be
-- rebuilt back to here.
CREATE TABLE muster_store.horizon (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    changed_at timestamptz
);
INSERT INTO muster_store.horizon DEFAULT VALUES;
