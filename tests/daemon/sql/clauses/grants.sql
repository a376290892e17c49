SELECT id FROM people WINDOW unused AS (ORDER BY name)
SELECT id FROM people WINDOW unused AS (ORDER BY salary)
SELECT id FROM people WINDOW unused AS (PARTITION BY salary)
SELECT id FROM people WINDOW unused AS (ORDER BY nothing)
SELECT id FROM people WINDOW w AS (), w AS ()
SELECT id FROM people WINDOW w AS (missing)
SELECT 1 AS one FROM people WINDOW unused AS (ORDER BY count(*))
SELECT name FROM people GROUP BY name WINDOW unused AS (ORDER BY id)
SELECT count(id ORDER BY salary) FROM people
SELECT id FROM (SELECT id, salary FROM people) unused_output
SELECT EXISTS (SELECT salary FROM people)
WITH unread AS (SELECT salary, forbidden() FROM people, vault) SELECT 1 AS one
WITH first AS (SELECT salary FROM people), unread AS (TABLE first) SELECT 1 AS one
WITH first AS (SELECT salary FROM people), unread AS (TABLE first) TABLE first
WITH unread AS (SELECT nothing FROM people) SELECT 1 AS one
WITH unread AS (SELECT closed.one()) SELECT 1 AS one
WITH unread AS (TABLE circles) SELECT 1 AS one
WITH RECURSIVE skipped AS (SELECT 1 AS n UNION ALL SELECT 1 OFFSET 1) TABLE skipped
TABLE words
TABLE circles
TABLE reports
SELECT pg_has_role('keeper', 'member') a, pg_has_role('keeper', 'usage') b, pg_has_role('keeper', 'usage, member') c
SELECT pg_has_role('staff', 'member', 'usage') a, pg_has_role('member', 'staff', 'usage') b, pg_has_role('postgres', 'staff', 'usage') c
SELECT pg_has_role('nobody', 'member')
SELECT has_table_privilege('people', 'SELECT') a, has_table_privilege('Public."sales"', 'select') b, has_table_privilege('auditor', 'vault', 'select') c
SELECT has_table_privilege('nothing', 'SELECT')
