-- `catalog::postgres::Schema` as JSON, beside what `schema.rs` works out the rest from. It opens no table, so it waits for
-- no lock. Where SQL must be printed, it names the catalog row instead, as in 'policy 16402': see `printed.rs`.
--
-- An `oid` would be a string in JSON, hence the casts. `to_jsonb` reads the columns that only some versions have.
db AS (SELECT oid, datdba, to_jsonb(d) AS named FROM pg_database d WHERE datname = current_database()),
setting AS (
  SELECT lower(split_part(item, '=', 1)) AS name, substr(item, strpos(item, '=') + 1) AS value, setdatabase, setrole
  FROM pg_db_role_setting, db, unnest(setconfig) item WHERE setdatabase IN (0, db.oid)),
routine AS (
  SELECT p.*, nspname, lanname, coalesce(proallargtypes, proargtypes::oid[]) AS types
  FROM pg_proc p JOIN namespace n ON n.oid = pronamespace JOIN pg_language l ON l.oid = prolang
  WHERE p.oid >= 16384 AND nspname NOT IN ('pg_catalog', 'information_schema')),
-- The relations with their columns.
shape AS (
  SELECT relation.*, attributes.* FROM relation, LATERAL (
    SELECT array_agg(attnum ORDER BY attnum) AS numbers, array_agg(atttypid) AS types, array_agg(attcollation) AS collations,
      coalesce(json_agg(json_build_object(
        'name', attname, 'number', attnum, 'data_type', atttypid::int8, 'modifier', atttypmod,
        'collation', attcollation::int8, 'is_not_null', attnotnull,
        'readers', ARRAY(SELECT DISTINCT grantee::int8 FROM aclexplode(attacl) WHERE privilege_type = 'SELECT' ORDER BY 1),
        'generated', (
          SELECT 'generated ' || d.oid FROM pg_attrdef d
          WHERE is_followed AND attgenerated <> '' AND adrelid = attrelid AND adnum = attnum)) ORDER BY attnum), '[]') AS columns
    FROM pg_attribute WHERE attrelid = relation.oid AND attnum > 0 AND NOT attisdropped) attributes),
used_type (oid) AS (
  SELECT oid FROM pg_type
  WHERE oid >= 16384 AND typarray <> 0 AND typnamespace IN (SELECT oid FROM namespace)
    AND (typrelid = 0 OR typrelid IN (SELECT oid FROM relation))
  UNION SELECT unnest(types) FROM shape
  UNION SELECT unnest(types || prorettype) FROM routine
  UNION
  SELECT within.oid FROM used_type JOIN pg_type t USING (oid), unnest(
    ARRAY[t.typbasetype, t.typelem, t.typarray]
    || ARRAY(SELECT unnest(ARRAY[rngsubtype, rngtypid]) FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid))) within (oid)
  WHERE within.oid <> 0)
SELECT json_build_object(
  'search_path', coalesce(
    (SELECT value FROM setting WHERE name = 'search_path' AND setrole = 0 ORDER BY setdatabase DESC LIMIT 1),
    -- The server's, unless our own role's hides it.
    (SELECT CASE WHEN EXISTS (
        SELECT FROM setting JOIN pg_roles ON oid = setrole WHERE name = 'search_path' AND rolname = session_user)
      THEN boot_val ELSE reset_val END FROM pg_settings WHERE name = 'search_path')),
  'memberships', ARRAY(
    SELECT json_build_object('member', member::int8, 'role', roleid::int8, 'inherits', coalesce(inherits, rolinherit))
    FROM (
      -- From version 16 on, each grant says whether it is inherited.
      SELECT member, roleid, (to_jsonb(m) ->> 'inherit_option')::bool FROM pg_auth_members m
      UNION ALL
      SELECT datdba, 'pg_database_owner'::regrole::oid, CASE WHEN current_setting('server_version_num')::int >= 160000 THEN true END
      FROM db) membership (member, roleid, inherits)
    JOIN pg_roles ON oid = member WHERE given.has_permissions),
  'collations', (
    SELECT json_object_agg(co.oid, json_build_object(
      'namespace', nspname, 'name', collname,
      'ctype', CASE co.oid WHEN 100 THEN db.named ->> 'datctype' ELSE collctype END,
      'collation', CASE co.oid
        WHEN 100 THEN json_build_object(
          'provider', db.named ->> 'datlocprovider', 'libc', db.named ->> 'datcollate',
          'icu', coalesce(db.named ->> 'datlocale', db.named ->> 'daticulocale'),
          'has_rules', db.named ->> 'daticurules' IS NOT NULL, 'is_deterministic', true)
        ELSE json_build_object(
          'provider', collprovider, 'libc', collcollate,
          'icu', coalesce(to_jsonb(co) ->> 'colllocale', to_jsonb(co) ->> 'colliculocale'),
          'has_rules', to_jsonb(co) ->> 'collicurules' IS NOT NULL, 'is_deterministic', collisdeterministic) END))
    FROM pg_collation co JOIN namespace n ON n.oid = collnamespace, db
    -- There are hundreds that are named after their locale, as "de_DE", "de_DE.utf8" and "de-x-icu" are.
    WHERE collencoding IN (-1, pg_char_to_encoding(getdatabaseencoding())) AND (
      nspname <> 'pg_catalog' OR collname !~ '^[a-z]{2,3}_[A-Z]{2}|-x-icu$'
      OR co.oid IN (SELECT unnest(collations) FROM shape UNION SELECT typcollation FROM pg_type JOIN used_type USING (oid)))),
  'schema', json_build_object(
    'applies_permissions', given.has_permissions,
    'database', current_database(),
    'version', current_setting('server_version_num')::int,
    -- Of two with one name, the database's own comes last and stays.
    'settings', (
      SELECT coalesce(json_object_agg(name, value ORDER BY setdatabase), '{}') FROM setting WHERE setrole = 0 AND name LIKE '%.%'),
    'namespaces', (
      SELECT json_object_agg(nspname, ARRAY(
        SELECT grantee::int8 FROM aclexplode(coalesce(nspacl, acldefault('n', nspowner))) WHERE privilege_type = 'USAGE'
        UNION SELECT unnest(ARRAY['pg_read_all_data', 'pg_write_all_data']::regrole[])::oid::int8 ORDER BY 1))
      FROM namespace),
    'roles', (
      SELECT coalesce(json_object_agg(oid, json_build_object(
        'name', rolname, 'is_superuser', rolsuper, 'bypasses_row_security', rolbypassrls)), '{}')
      FROM pg_roles WHERE given.has_permissions),
    'types', (
      SELECT coalesce(json_object_agg(t.oid, json_build_object('namespace', nspname, 'name', typname, 'kind', CASE
        WHEN typtype = 'd' THEN json_build_object('Domain', json_build_object(
          'base', typbasetype::int8, 'modifier', typtypmod, 'collation', typcollation::int8,
          'checks', ARRAY(
            SELECT pg_get_expr(conbin, 0) FROM pg_constraint WHERE contypid = t.oid AND contype = 'c'
            UNION SELECT 'VALUE IS NOT NULL' WHERE typnotnull ORDER BY 1)))
        WHEN typinput = 'array_in'::regproc THEN json_build_object('Array', json_build_object('element', typelem::int8))
        WHEN typtype = 'e' THEN json_build_object('Enum', json_build_object(
          'labels', ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder)))
        WHEN typtype = 'r' THEN json_build_object('Range', json_build_object(
          'element', (SELECT rngsubtype::int8 FROM pg_range WHERE rngtypid = t.oid)))
        WHEN typtype = 'm' THEN json_build_object('Multirange', json_build_object(
          'range', (SELECT rngtypid::int8 FROM pg_range WHERE rngmultitypid = t.oid)))
        WHEN shape.relkind = 'c' THEN json_build_object('Composite', json_build_object('fields', shape.columns))
        WHEN shape.oid IS NOT NULL THEN json_build_object('Row', json_build_object('relation', typrelid::int8))
        ELSE '"Base"' END)), '{}')
      FROM used_type JOIN pg_type t USING (oid) JOIN pg_namespace n ON n.oid = typnamespace
      LEFT JOIN shape ON shape.oid = typrelid),
    'relations', (
      SELECT coalesce(json_object_agg(c.oid, json_build_object(
        'namespace', nspname, 'name', relname, 'owner', relowner::int8,
        'readers', ARRAY(
          SELECT grantee::int8 FROM aclexplode(coalesce(relacl, acldefault('r', relowner))) WHERE privilege_type = 'SELECT'
          UNION SELECT 'pg_read_all_data'::regrole::oid::int8 ORDER BY 1),
        'columns', shape.columns,
        'primary_key', ARRAY(
          SELECT array_position(shape.numbers, number) - 1 FROM pg_constraint, unnest(conkey) WITH ORDINALITY part (number, place)
          WHERE conrelid = c.oid AND contype = 'p' ORDER BY place),
        'indexes', ARRAY(
          SELECT to_json(numbers) FROM (
            SELECT (indkey::int2[])[0:indnkeyatts - 1] FROM pg_index JOIN pg_class i ON i.oid = indexrelid
            WHERE indrelid = c.oid AND indisvalid AND i.relam IN (SELECT oid FROM pg_am WHERE amname IN ('btree', 'hash'))
            UNION SELECT conkey FROM pg_constraint WHERE conrelid = c.oid AND contype = 'f') found (numbers)
          WHERE is_followed ORDER BY found.numbers),
        'view', (
          SELECT json_build_object('query', 'view ' || r.oid, 'is_security_invoker', EXISTS (
            SELECT FROM pg_options_to_table(reloptions)
            WHERE CASE option_name WHEN 'security_invoker' THEN option_value::bool END))
          FROM pg_rewrite r WHERE c.relkind = 'v' AND ev_class = c.oid AND rulename = '_RETURN'),
        'has_row_security', relrowsecurity, 'forces_row_security', relforcerowsecurity,
        'policies', ARRAY(
          SELECT json_build_object(
            'name', polname, 'roles', polroles::int8[], 'is_permissive', polpermissive, 'condition', 'policy ' || p.oid)
          FROM pg_policy p WHERE given.has_permissions AND polrelid = c.oid AND polcmd IN ('r', '*') AND polqual IS NOT NULL
          ORDER BY polname))), '{}')
      FROM shape JOIN pg_class c USING (oid) JOIN namespace n ON n.oid = relnamespace WHERE c.relkind <> 'c'),
    'functions', (
      SELECT coalesce(json_object_agg(oid, json_build_object(
        'namespace', nspname, 'name', proname, 'owner', proowner::int8,
        'callers', ARRAY(SELECT DISTINCT grantee::int8 FROM aclexplode(coalesce(proacl, acldefault('f', proowner))) ORDER BY 1),
        'language', CASE prokind WHEN 'a' THEN 'aggregate' WHEN 'w' THEN 'window' WHEN 'p' THEN 'procedure' ELSE lanname END,
        'inputs', coalesce(parameters.inputs, '[]'), 'outputs', coalesce(parameters.outputs, '[]'),
        'is_variadic', provariadic <> 0,
        'defaults', CASE WHEN proargdefaults IS NOT NULL THEN 'defaults ' || oid END,
        'result', prorettype::int8, 'returns_set', proretset, 'is_strict', proisstrict, 'is_security_definer', prosecdef,
        'is_volatile', provolatile = 'v',
        'settings', (
          SELECT coalesce(json_object_agg(lower(split_part(item, '=', 1)), substr(item, strpos(item, '=') + 1)), '{}')
          FROM unnest(proconfig) item),
        'body', CASE WHEN prokind <> 'f' OR lanname NOT IN ('sql', 'plpgsql', 'c') THEN ''
          WHEN prosqlbody IS NOT NULL THEN 'body ' || oid ELSE prosrc END,
        'is_body_printed', prokind = 'f' AND prosqlbody IS NOT NULL)), '{}')
      FROM routine, LATERAL (
        SELECT json_agg(parameter ORDER BY place) FILTER (WHERE coalesce(mode, 'i') IN ('i', 'b', 'v')) AS inputs,
          json_agg(parameter ORDER BY place) FILTER (WHERE mode IN ('o', 'b', 't')) AS outputs
        FROM unnest(types, proargmodes, proargnames) WITH ORDINALITY given_as (type, mode, name, place),
          json_build_object('name', coalesce(name, ''), 'data_type', type::int8) parameter) parameters)))
FROM given
