-- The CA's private key, by the SHA-256 of its certificate. Tokens and enrolments are objects, but
-- this is kept apart so that it never reaches the log. No view may read it.
CREATE TABLE muster_store.authority_keys (
    pin text COLLATE "C" PRIMARY KEY,
    private_key bytea NOT NULL
);
-- Default privileges may have granted it to a reporting role.
DO $$
DECLARE
    reader text;
BEGIN
    FOR reader IN
        SELECT DISTINCT CASE acl.grantee WHEN 0 THEN 'PUBLIC' ELSE acl.grantee::regrole::text END
        FROM pg_class, aclexplode(relacl) AS acl
        WHERE oid = 'muster_store.authority_keys'::regclass AND acl.grantee <> relowner
    LOOP
        EXECUTE format('REVOKE ALL ON muster_store.authority_keys FROM %s', reader);
    END LOOP;
END
$$;
