-- Creates the login `dashboard`, which can read the views in schema `muster` and nothing else, and
-- prints its new password. Running it again changes the password.
--
-- Run it with psql in Muster's database, once an aggregator has started, as a superuser or as a
-- managed service's admin: a role with CREATEROLE.

DO $$
DECLARE
    password text := coalesce(
        nullif(current_setting('muster.dashboard_password', true), ''),
        replace(gen_random_uuid()::text, '-', '')
    );
    owner regrole := (SELECT nspowner FROM pg_namespace WHERE nspname = 'muster');
    own_role text := current_setting('role');
    has_joined boolean := false;
BEGIN
    IF owner IS NULL THEN
        RAISE 'database % has no schema muster', current_database()
            USING HINT = 'Connect to the aggregator''s database, after it has started once.';
    END IF;
    IF NOT EXISTS (SELECT FROM pg_roles WHERE rolname = 'dashboard') THEN
        CREATE ROLE dashboard;
    END IF;
    -- The limits keep a forgotten session from using up connections or holding a migration back.
    EXECUTE format('ALTER ROLE dashboard LOGIN CONNECTION LIMIT 30 PASSWORD %L', password);
    ALTER ROLE dashboard SET idle_in_transaction_session_timeout = '5min';
    ALTER ROLE dashboard SET default_transaction_read_only = on;
    ALTER ROLE dashboard SET search_path = muster;

    -- Only the owner may grant. A managed service's admin is no superuser, but may join that role.
    BEGIN
        EXECUTE format('SET LOCAL ROLE %s', owner);
    EXCEPTION WHEN insufficient_privilege THEN
        BEGIN
            EXECUTE format('GRANT %s TO SESSION_USER', owner);
        EXCEPTION WHEN insufficient_privilege THEN
            RAISE '% may not act as %, which owns schema muster', session_user, owner
                USING HINT = 'Run this as the admin who created that role, or as a superuser.';
        END;
        has_joined := true;
        EXECUTE format('SET LOCAL ROLE %s', owner);
    END;
    GRANT USAGE ON SCHEMA muster TO dashboard;
    GRANT SELECT ON ALL TABLES IN SCHEMA muster TO dashboard;
    ALTER DEFAULT PRIVILEGES IN SCHEMA muster GRANT SELECT ON TABLES TO dashboard;
    PERFORM set_config('role', own_role, true);
    IF has_joined THEN
        EXECUTE format('REVOKE %s FROM SESSION_USER', owner);
    END IF;
    PERFORM set_config('muster.dashboard_password', password, false);
END
$$;

SELECT current_setting('muster.dashboard_password') AS password;
