-- For each catalog row that has SQL to print, a hash of all that its text depends on: its own tree, and the names of
-- what that refers to. It opens no table.
SELECT coalesce(json_object_agg(kind || ' ' || item.oid, hashtextextended(concat(tree, ARRAY(
  SELECT concat_ws(' ', refobjid, nspname, name,
    ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = named.relation AND attnum > 0 ORDER BY attnum),
    ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = named.enum ORDER BY oid))
  FROM (SELECT DISTINCT refclassid, refobjid FROM pg_depend WHERE classid = item.class AND objid = item.oid) reference,
  LATERAL (
    SELECT relnamespace, relname, oid, 0::oid FROM pg_class WHERE refclassid = 'pg_class'::regclass AND oid = refobjid
    UNION ALL
    SELECT typnamespace, typname, typrelid, CASE typelem WHEN 0 THEN oid ELSE typelem END FROM pg_type
    WHERE refclassid = 'pg_type'::regclass AND oid = refobjid
    UNION ALL
    SELECT pronamespace, proname, 0, 0 FROM pg_proc WHERE refclassid = 'pg_proc'::regclass AND oid = refobjid
    UNION ALL
    SELECT oprnamespace, oprname, 0, 0 FROM pg_operator WHERE refclassid = 'pg_operator'::regclass AND oid = refobjid
    UNION ALL
    SELECT collnamespace, collname, 0, 0 FROM pg_collation WHERE refclassid = 'pg_collation'::regclass AND oid = refobjid
  ) named (namespace, name, relation, enum)
  JOIN pg_namespace n ON n.oid = named.namespace ORDER BY 1)), 0)), '{}')
FROM (
  SELECT 'policy', tableoid, oid, polqual::text FROM pg_policy
  UNION ALL
  SELECT 'view', tableoid, oid, ev_action::text FROM pg_rewrite WHERE oid >= 16384
  UNION ALL
  SELECT 'generated', d.tableoid, d.oid, adbin::text FROM pg_attrdef d
  JOIN pg_attribute ON attrelid = adrelid AND attnum = adnum WHERE attgenerated <> ''
  UNION ALL
  SELECT 'defaults', tableoid, oid, proargdefaults::text FROM pg_proc WHERE oid >= 16384 AND proargdefaults IS NOT NULL
  UNION ALL
  SELECT 'body', tableoid, oid, concat(prosqlbody, proname, proargnames) FROM pg_proc WHERE oid >= 16384 AND prosqlbody IS NOT NULL
) item (kind, class, oid, tree)
