-- The objects that both `digest.sql` and `schema.sql` are about. OIDs below 16384 are built in.
-- Nothing temporary is among them, and no partition that is not followed by its own name.
namespace AS (SELECT oid, xmin, nspname, nspowner, nspacl FROM pg_namespace WHERE NOT starts_with(nspname, 'pg_t')),
relation AS (
  SELECT oid, xmin, relkind, relname = ANY (given.tables) AS is_followed FROM pg_class, given
  WHERE oid >= 16384 AND relpersistence <> 't' AND relkind IN ('r', 'p', 'v', 'm', 'f', 'c')
    AND (NOT relispartition OR relname = ANY (given.tables))),
