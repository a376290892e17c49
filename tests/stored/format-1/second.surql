-- The second run, after the cursors were taken. It ended with kill -9, so these are in the log alone.
BEGIN;
UPDATE note:1 SET n = 10;
UPDATE note:1 SET n = 11;
DELETE note:3;
COMMIT;
CREATE note:4 SET owner = user:ada, n = 4, title = 'four', tags = ['b'];
