-- A number that changes with whatever `schema.sql` reads, and the snapshot that it is of. It can run for every commit.
--
-- It hashes the `xmin` of catalog rows, which is the transaction that wrote each. So a change shows even after it
-- has been undone, while ANALYZE and VACUUM, which write in place, do not.
followed AS (SELECT ARRAY(SELECT oid FROM relation WHERE is_followed) AS oids)
SELECT hash_array_extended(ARRAY[
  hash_array_extended(ARRAY(SELECT xmin FROM namespace ORDER BY oid), 0),
  hash_array_extended(ARRAY(SELECT xmin FROM relation ORDER BY oid), 0),
  -- The columns of other tables are many, and no query can read them.
  hash_array_extended(ARRAY(
    SELECT xmin FROM pg_attribute
    WHERE attrelid = ANY (ARRAY(SELECT oid FROM relation WHERE is_followed OR relkind IN ('v', 'c'))) AND attnum > 0
    ORDER BY attrelid, attnum), 0),
  hash_array_extended(ARRAY(
    SELECT xmin FROM pg_rewrite WHERE ev_class = ANY (ARRAY(SELECT oid FROM relation WHERE relkind = 'v')) ORDER BY oid), 0),
  hash_array_extended(ARRAY(SELECT xmin FROM pg_attrdef WHERE adrelid = ANY (followed.oids) ORDER BY oid), 0),
  hash_array_extended(ARRAY(SELECT xmin FROM pg_index WHERE indrelid = ANY (followed.oids) ORDER BY indexrelid), 0),
  hash_array_extended(ARRAY(
    SELECT xmin FROM pg_constraint WHERE conrelid = ANY (followed.oids) AND contype = 'f' ORDER BY oid), 0),
  hash_array_extended(ARRAY(
    SELECT xmin FROM pg_proc WHERE oid >= 16384 AND pronamespace = ANY (ARRAY(SELECT oid FROM namespace)) ORDER BY oid), 0),
  -- Row types and arrays change only with their table or element.
  hash_array_extended(ARRAY(
    SELECT xmin FROM pg_type
    WHERE oid >= 16384 AND typrelid = 0 AND typarray <> 0 AND typnamespace = ANY (ARRAY(SELECT oid FROM namespace))
    ORDER BY oid), 0),
  hash_array_extended(ARRAY(SELECT xmin FROM pg_constraint WHERE contypid >= 16384 ORDER BY oid), 0),
  hash_array_extended(ARRAY(SELECT xmin FROM pg_enum ORDER BY oid), 0),
  hash_array_extended(ARRAY(SELECT xmin FROM pg_collation WHERE oid >= 16384 ORDER BY oid), 0),
  hash_array_extended(ARRAY(
    SELECT xmin FROM pg_db_role_setting WHERE setrole = 0 AND setdatabase IN (0, db.oid) ORDER BY setdatabase), 0),
  hash_array_extended(ARRAY[db.xmin], 0),
  CASE WHEN given.has_permissions THEN hash_array_extended(ARRAY[
    hash_array_extended(ARRAY(SELECT xmin FROM pg_policy WHERE polrelid IN (SELECT oid FROM relation) ORDER BY oid), 0),
    hash_array_extended(ARRAY(SELECT xmin FROM pg_auth_members ORDER BY roleid, member, grantor), 0),
    -- Only a superuser may read the `xmin` of a role.
    hashtextextended(ARRAY(SELECT (oid, rolname, rolsuper, rolinherit, rolbypassrls) FROM pg_roles ORDER BY oid)::text, 0),
    -- A policy that came and went leaves no row, and a role that was altered and altered back leaves the same one.
    -- These counts tell of them, though some seconds late.
    pg_stat_get_tuples_deleted('pg_policy'::regclass),
    pg_stat_get_tuples_updated('pg_authid'::regclass)], 0) END], 0),
  pg_current_snapshot(),
  pg_is_in_recovery()
FROM given, followed, pg_database db WHERE datname = current_database()
