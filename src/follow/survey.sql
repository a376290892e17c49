-- All that the follower must know of a publication ($1) and of some tables ($2, a JSON list of [schema, name]).
WITH publication AS (SELECT xmin AS version, * FROM pg_publication WHERE pubname = $1),
published AS MATERIALIZED (SELECT * FROM pg_publication_tables WHERE pubname = $1)
SELECT json_build_object(
  'role', current_user,
  'is_logical', current_setting('wal_level') = 'logical',
  'bounds_wal', current_setting('max_slot_wal_keep_size') <> '-1',
  'may_be_awaited', current_setting('synchronous_standby_names') ~* '\*|\mlqrouter\M',
  'publication', (
    SELECT json_build_object(
      'oid', oid::int8, 'has_all_tables', puballtables, 'is_via_root', pubviaroot,
      'has_all_actions', pubinsert AND pubupdate AND pubdelete AND pubtruncate)
    FROM publication),
  'tables', (
    SELECT json_agg((
      SELECT json_build_object(
        'oid', c.oid::int8,
        'is_table', c.relkind IN ('r', 'p') AND tree.is_logged,
        'is_partitioned', c.relkind = 'p',
        'has_heirs', c.relkind = 'r' AND c.relhassubclass,
        'last_column', c.relnatts,
        'may_use_schema', has_schema_privilege(n.oid, 'USAGE'),
        'hides_rows', row_security_active(c.oid),
        'is_published', p.tablename IS NOT NULL,
        'filter', p.rowfilter,
        'stamp', concat_ws(' ', tree.files,
          (SELECT oid || ':' || version FROM publication),
          own.oid,
          (SELECT s.oid FROM pg_publication_namespace s JOIN publication ON s.pnpubid = publication.oid WHERE s.pnnspid = n.oid)),
        'is_rewritten', tree.is_rewritten,
        'last_altered_by', CASE WHEN c.relkind = 'r' AND own.oid IS NOT NULL
            AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND age(xmin) <= age(c.xmin))
          THEN c.xmin::text::int8 END,
        'lacks_identity', tree.lacks_identity,
        'key', (
          SELECT (i.indkey::int2[])[0:i.indnkeyatts - 1] FROM pg_index i
          WHERE i.indrelid = c.oid AND i.indimmediate AND i.indisvalid
            AND CASE c.relreplident WHEN 'i' THEN i.indisreplident ELSE i.indisprimary END),
        'unique_index', (
          SELECT min(relname::text) FROM pg_index JOIN pg_class i ON i.oid = indexrelid
          WHERE indrelid = c.oid AND indisunique AND indimmediate AND indisvalid AND indpred IS NULL AND indexprs IS NULL
              AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attnum = ANY (indkey) AND NOT attnotnull)),
        'has_full_identity', c.relreplident = 'f',
        'has_column_list', own.prattrs IS NOT NULL,
        'filtered_by', ARRAY(SELECT (regexp_matches(own.prqual::text, ':varattno (\d+)', 'g'))[1]::int2),
        'references', ARRAY(
          SELECT json_build_object('name', conname, 'columns', conkey, 'table', confrelid::int8, 'targets', confkey)
          FROM pg_constraint WHERE conrelid = c.oid AND contype = 'f' ORDER BY conname),
        'columns', ARRAY(
          SELECT json_build_object(
            'number', a.attnum, 'name', a.attname, 'oid', a.atttypid::int8, 'base', base.oid::int8, 'is_array', base.is_array,
            'labels', (SELECT coalesce(json_object_agg(oid, xmin || ' ' || enumlabel), '{}') FROM pg_enum WHERE enumtypid = base.oid),
            'is_sent', a.attgenerated = '' AND (p.attnames IS NULL OR a.attname = ANY (p.attnames)),
            'may_select', has_column_privilege(c.oid, a.attnum, 'SELECT'),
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
      LEFT JOIN pg_publication_rel own ON own.prrelid = c.oid AND own.prpubid = (SELECT oid FROM publication)
      LEFT JOIN published p ON p.schemaname = n.nspname AND p.tablename = c.relname,
      LATERAL (
        WITH RECURSIVE member (oid, attachment) AS (
          SELECT c.oid, ''
          UNION ALL
          SELECT inhrelid, i.xmin::text FROM member JOIN pg_inherits i ON inhparent = member.oid WHERE c.relkind = 'p')
        SELECT string_agg(concat_ws(':', oid, relfilenode, attachment), ',' ORDER BY oid) AS files,
          bool_and(relpersistence = 'p' AND relkind <> 'f') AS is_logged,
          array_agg(oid) FILTER (WHERE relkind = 'r') AS leaves,
          bool_or(relkind = 'r' AND relfilenode IS DISTINCT FROM pg_relation_filenode(oid)) AS is_rewritten,
          bool_or(relreplident = 'n' OR (c.relreplident <> 'f' AND relreplident NOT IN ('f', c.relreplident))) AS lacks_identity
        FROM member JOIN pg_class USING (oid)) tree
      WHERE n.nspname = (wanted.name ->> 0)::name AND c.relname = (wanted.name ->> 1)::name) ORDER BY wanted.place)
    FROM json_array_elements($2) WITH ORDINALITY wanted (name, place)))
