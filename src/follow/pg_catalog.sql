-- All that the follower must know of a publication and of some tables. The caller puts `WITH given AS (...),` before
-- this, with the columns `publication` and `tables`, a JSON list of [schema, name].
--
-- It must not wait for anyone's LOCK TABLE, so it uses nothing that opens a table, as `pg_publication_tables`,
-- `pg_partition_tree` and `pg_get_expr` do.
publication AS (
  SELECT p.xmin AS version, p.*,
    -- The column is new in PostgreSQL 18.
    coalesce(to_jsonb(p) ->> 'pubgencols' = 's', false) AS has_generated,
    ARRAY(SELECT pnnspid FROM pg_publication_namespace WHERE pnpubid = p.oid) AS schemas
  FROM pg_publication p, given WHERE pubname = given.publication),
-- The columns that name an ICU locale and its rules differ between versions.
db AS (SELECT to_jsonb(d) AS d FROM pg_database d WHERE datname = current_database())
SELECT json_build_object(
  'role', current_user,
  'version', current_setting('server_version_num')::int,
  'collation', (
    SELECT json_build_object(
      'provider', d ->> 'datlocprovider', 'libc', d ->> 'datcollate', 'icu', coalesce(d ->> 'datlocale', d ->> 'daticulocale'),
      'has_rules', d ->> 'daticurules' IS NOT NULL, 'is_deterministic', true)
    FROM db),
  'has_ascii_case', (
    SELECT CASE d ->> 'datlocprovider' WHEN 'c' THEN d ->> 'datctype' IN ('C', 'POSIX') WHEN 'b' THEN d ->> 'datlocale' = 'C' ELSE false END
    FROM db),
  'money_places', scale(1::money::numeric),
  'is_rds', EXISTS (SELECT FROM pg_roles WHERE rolname = 'rds_replication'),
  'is_logical', current_setting('wal_level') = 'logical',
  'bounds_wal', current_setting('max_slot_wal_keep_size') <> '-1',
  'is_standby', pg_is_in_recovery(),
  'has_feedback', current_setting('hot_standby_feedback')::bool,
  'may_outrun_standbys', coalesce(current_setting('synchronized_standby_slots', true) = '', false)
    AND EXISTS (SELECT FROM pg_replication_slots WHERE slot_type = 'physical'),
  'may_be_awaited', current_setting('synchronous_standby_names') ~* '(^|[[:space:],("])([*]|lqrouter)($|[[:space:],)"])',
  'publication', (
    SELECT json_build_object(
      'oid', oid::int8, 'has_all_tables', puballtables, 'is_via_root', pubviaroot, 'has_generated', has_generated,
      'has_all_actions', pubinsert AND pubupdate AND pubdelete AND pubtruncate,
      'has_schemas', schemas <> '{}',
      'table_count', (SELECT count(*) FROM pg_publication_rel WHERE prpubid = publication.oid))
    FROM publication),
  'tables', (
    SELECT json_agg((
      SELECT json_build_object(
        'oid', c.oid::int8,
        'is_table', c.relkind IN ('r', 'p') AND tree.is_logged,
        'is_partitioned', c.relkind = 'p',
        'partitions', CASE c.relkind WHEN 'p' THEN coalesce(tree.leaves::int8[], '{}') ELSE '{}' END,
        'heir', (
          SELECT min(heir.oid::regclass::text) FROM pg_inherits JOIN pg_class heir ON heir.oid = inhrelid
          WHERE inhparent = c.oid AND NOT heir.relispartition AND heir.relpersistence <> 't'),
        'last_column', c.relnatts,
        'may_use_schema', coalesce(has_schema_privilege(n.oid, 'USAGE'), false),
        'may_select_all', coalesce(has_table_privilege(c.oid, 'SELECT'), false),
        'hides_rows', row_security_active(c.oid),
        'is_named', own.oid IS NOT NULL,
        'is_included', ancestry.is_included,
        'included_parent', ancestry.included_parent,
        'filter', CASE WHEN own.prqual IS NOT NULL AND n.oid <> ALL (p.schemas) THEN own.oid::int8 END,
        'stamp', concat_ws(' ', tree.files, p.oid || ':' || p.version, ancestry.memberships),
        'is_rewritten', tree.is_rewritten,
        'rewrite_mark', coalesce(CASE WHEN c.relkind <> 'r' THEN NULL
          WHEN c.reltoastrelid <> 0 THEN c.reltoastrelid::text
          WHEN own.oid IS NOT NULL THEN (
            SELECT string_agg(coalesce('d' || d.oid, a.xmin::text), ',' ORDER BY attnum)
            FROM pg_attribute a LEFT JOIN pg_attrdef d ON (adrelid, adnum) = (attrelid, attnum)
            WHERE attrelid = c.oid AND attnum > 0) END, ''),
        'key', (
          SELECT (i.indkey::int2[])[0:i.indnkeyatts - 1] FROM pg_index i
          WHERE i.indrelid = c.oid AND i.indimmediate AND i.indisvalid
            AND CASE c.relreplident WHEN 'i' THEN i.indisreplident ELSE i.indisprimary END),
        'identities', ARRAY(
          SELECT json_build_object('table', min(oid)::regclass::text, 'is_full', is_full, 'columns', columns)
          FROM (
            SELECT leaf.oid, leaf.relreplident = 'f' AS is_full, ARRAY(
              SELECT attname FROM pg_index i JOIN pg_attribute ON attrelid = i.indrelid
              WHERE i.indrelid = leaf.oid AND i.indimmediate AND i.indisvalid
                AND attnum = ANY ((i.indkey::int2[])[0:i.indnkeyatts - 1])
                AND CASE leaf.relreplident WHEN 'i' THEN i.indisreplident WHEN 'd' THEN i.indisprimary END) AS columns
            FROM pg_class leaf WHERE leaf.oid = ANY (tree.leaves)) leaf
          GROUP BY is_full, columns),
        'unique_index', (
          SELECT min(relname::text) FROM pg_index JOIN pg_class i ON i.oid = indexrelid
          WHERE indrelid = c.oid AND indisunique AND indimmediate AND indisvalid AND indpred IS NULL AND indexprs IS NULL
            AND NOT EXISTS (
              SELECT FROM pg_attribute WHERE attrelid = c.oid AND attnum = ANY (indkey) AND (NOT attnotnull OR attgenerated <> ''))
            AND NOT c.relispartition
            AND NOT EXISTS (SELECT FROM pg_publication_rel WHERE prrelid = c.oid AND (prqual IS NOT NULL OR prattrs IS NOT NULL))),
        'has_column_list', own.prattrs IS NOT NULL,
        'filtered_by', ARRAY(SELECT (regexp_matches(own.prqual::text, ':varattno ([0-9]+)', 'g'))[1]::int2),
        'references', ARRAY(
          SELECT json_build_object('name', conname, 'columns', conkey, 'table', confrelid::int8, 'targets', confkey)
          FROM pg_constraint WHERE conrelid = c.oid AND contype = 'f' ORDER BY conname),
        'columns', ARRAY(
          SELECT json_build_object(
            'number', a.attnum, 'name', a.attname, 'oid', a.atttypid::int8, 'base', base.oid::int8, 'is_array', base.is_array,
            'labels', (SELECT coalesce(json_object_agg(oid, xmin || ' ' || enumlabel), '{}') FROM pg_enum WHERE enumtypid = base.oid),
            'base_type', (
              SELECT json_build_object(
                'is_citext', t.typname = 'citext' AND t.typtype = 'b',
                'range_of', rngsubtype::int8,
                'is_discrete', coalesce(rngcanonical::oid <> 0, false),
                'enum', CASE WHEN t.typtype = 'e' OR element.typtype = 'e' THEN json_build_object(
                  'oid', coalesce(rngsubtype, t.oid)::int8,
                  'order', ARRAY(
                    SELECT json_build_array(enumlabel, enumsortorder) FROM pg_enum
                    WHERE enumtypid = coalesce(rngsubtype, t.oid) ORDER BY enumsortorder)) END,
                -- 100 is the database's own collation.
                'collation', (
                  SELECT json_build_object(
                    'provider', collprovider, 'libc', collcollate, 'icu', coalesce(named ->> 'colllocale', named ->> 'colliculocale'),
                    'has_rules', named ->> 'collicurules' IS NOT NULL, 'is_deterministic', collisdeterministic)
                  FROM pg_collation co, to_jsonb(co) named WHERE co.oid = coalesce(rngcollation, a.attcollation) AND co.oid <> 100))
              FROM pg_type t
              LEFT JOIN pg_range ON t.typtype IN ('r', 'm') AND t.oid IN (rngtypid, rngmultitypid)
              LEFT JOIN pg_type element ON element.oid = rngsubtype
              WHERE t.oid = base.oid),
            'structure', (
              -- Types below 16384 are built in, and never change.
              WITH RECURSIVE part (oid) AS (
                SELECT base.oid WHERE base.oid >= 16384
                UNION
                SELECT within.oid FROM part JOIN pg_type t USING (oid), unnest(
                  ARRAY[t.typbasetype, t.typelem]
                  || ARRAY(SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid))
                  || ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid)) within (oid)
                WHERE within.oid >= 16384)
              SELECT coalesce(string_agg(item, ' ' ORDER BY item), '') FROM part, LATERAL (
                SELECT concat_ws(':', attrelid, attnum, atttypid) FROM pg_attribute
                WHERE attrelid = (SELECT typrelid FROM pg_type WHERE oid = part.oid) AND attnum > 0
                UNION ALL
                SELECT concat_ws(':', oid, xmin) FROM pg_enum WHERE enumtypid = part.oid AND part.oid <> base.oid) found (item))
              || CASE WHEN base.oid = 'money'::regtype THEN current_setting('lc_monetary') ELSE '' END,
            'generation', CASE a.attgenerated WHEN 's' THEN 'Stored' WHEN 'v' THEN 'Virtual' END,
            'is_sent', coalesce(a.attnum = ANY (own.prattrs), a.attgenerated = '' OR (a.attgenerated = 's' AND p.has_generated), false),
            'may_select', coalesce(has_column_privilege(c.oid, a.attnum, 'SELECT'), false),
            'missing', ARRAY(
              SELECT DISTINCT attmissingval::text FROM pg_attribute WHERE attrelid = ANY (tree.leaves) AND attname = a.attname ORDER BY 1))
          FROM pg_attribute a, LATERAL (
            WITH RECURSIVE chain (oid, is_array, depth) AS (
              SELECT a.atttypid, false, 0
              UNION ALL
              SELECT CASE t.typtype WHEN 'd' THEN t.typbasetype ELSE t.typelem END, is_array OR t.typtype <> 'd', depth + 1
              FROM chain JOIN pg_type t USING (oid)
              WHERE t.typtype = 'd' OR (t.typinput = 'array_in'::regproc AND t.typdelim = ',' AND NOT is_array))
            SELECT * FROM chain ORDER BY depth DESC LIMIT 1) base
          WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum))
      FROM pg_class c
      JOIN pg_namespace n ON n.oid = c.relnamespace
      LEFT JOIN publication p ON true
      LEFT JOIN pg_publication_rel own ON own.prrelid = c.oid AND own.prpubid = p.oid,
      -- The table and its partitions.
      LATERAL (
        WITH RECURSIVE member (oid, attachment) AS (
          SELECT c.oid, ''
          UNION ALL
          SELECT inhrelid, i.xmin::text FROM member JOIN pg_inherits i ON inhparent = member.oid WHERE c.relkind = 'p')
        SELECT string_agg(concat_ws(':', oid, relfilenode, attachment), ',' ORDER BY oid) AS files,
          bool_and(relpersistence = 'p' AND relkind <> 'f') AS is_logged,
          array_agg(oid ORDER BY oid) FILTER (WHERE relkind = 'r') AS leaves,
          bool_or(relkind = 'r' AND relfilenode IS DISTINCT FROM pg_relation_filenode(oid)) AS is_rewritten
        FROM member JOIN pg_class USING (oid)) tree,
      -- The table and those that it is a partition of, through any of which the publication may include it.
      LATERAL (
        WITH RECURSIVE ancestor (oid, attachment) AS (
          SELECT c.oid, NULL
          UNION ALL
          SELECT inhparent, i.xmin::text FROM ancestor JOIN pg_inherits i ON inhrelid = ancestor.oid WHERE c.relispartition)
        SELECT coalesce(bool_or(is_included) FILTER (WHERE oid = c.oid), false) AS is_included,
          min(oid::regclass::text) FILTER (WHERE is_included AND oid <> c.oid) AS included_parent,
          nullif(string_agg(membership, ',' ORDER BY oid), '') AS memberships
        FROM (
          SELECT ancestor.oid, p.puballtables OR named IS NOT NULL OR in_schema IS NOT NULL AS is_included,
            concat_ws(':', attachment, named, in_schema, moved) AS membership
          FROM ancestor, LATERAL (
            SELECT (SELECT oid FROM pg_publication_rel WHERE prrelid = ancestor.oid AND prpubid = p.oid) AS named,
              (SELECT s.oid FROM pg_publication_namespace s JOIN pg_class ON relnamespace = pnnspid
                WHERE pg_class.oid = ancestor.oid AND pnpubid = p.oid) AS in_schema,
              -- SET SCHEMA writes this row again, so a move away and back shows.
              (SELECT xmin FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = ancestor.oid
                AND refclassid = 'pg_namespace'::regclass AND p.schemas <> '{}') AS moved) ways) member) ancestry
      WHERE n.nspname = (wanted.name ->> 0)::name AND c.relname = (wanted.name ->> 1)::name) ORDER BY wanted.place)
    FROM given, json_array_elements(given.tables) WITH ORDINALITY wanted (name, place)))
