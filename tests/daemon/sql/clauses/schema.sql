CREATE ROLE auditor;
CREATE ROLE gate NOINHERIT IN ROLE keeper ROLE member;

CREATE TABLE sales (id int PRIMARY KEY, region text, product text, amount int, took interval, owner uuid);
INSERT INTO sales VALUES
    (1, 'north', 'tea', 10, '1 hour', person(1)),
    (2, 'north', 'tea', 20, '1 day', person(1)),
    (3, 'north', 'jam', 20, '1 month', person(1)),
    (4, 'south', 'jam', NULL, NULL, person(1)),
    (5, NULL, 'tea', 5, '90 minutes', person(1)),
    (6, 'west', 'jam', 1, '1 second', person(2)),
    (7, 'west', 'tea', 2, '2 seconds', person(1));
ALTER TABLE sales ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON sales USING (owner = auth.uid());

CREATE TABLE people (id int PRIMARY KEY, name text, salary int);
INSERT INTO people VALUES (1, 'Ann', 10), (2, 'Bo', 20);
GRANT SELECT (id, name) ON people TO member;

CREATE TABLE vault (id int PRIMARY KEY);
CREATE SCHEMA closed;
CREATE FUNCTION closed.one() RETURNS int LANGUAGE sql AS 'SELECT 1';
CREATE FUNCTION forbidden() RETURNS int LANGUAGE sql AS 'SELECT 1';
REVOKE EXECUTE ON FUNCTION forbidden FROM PUBLIC;

CREATE TABLE reports (id int PRIMARY KEY, audience text);
INSERT INTO reports VALUES (1, 'member'), (2, 'auditor'), (3, 'staff'), (4, NULL), (5, 'keeper');
ALTER TABLE reports ENABLE ROW LEVEL SECURITY;
CREATE POLICY by_role ON reports USING (pg_has_role(audience, 'USAGE'));
CREATE POLICY by_name ON reports USING (id = 3 AND pg_has_role(current_user, 'auditor', 'member'));
CREATE POLICY by_grant ON reports USING (id = 4 AND has_table_privilege('vault', 'select'));

-- Its policy reads it again as the view's owner, whose own policy has the word SELECT but no subquery.
CREATE TABLE words (id int PRIMARY KEY, word text);
INSERT INTO words VALUES (1, 'SELECT'), (2, 'FROM');
CREATE VIEW kept_words AS SELECT id FROM words;
ALTER VIEW kept_words OWNER TO keeper;
ALTER TABLE words ENABLE ROW LEVEL SECURITY;
CREATE POLICY plain ON words TO keeper USING (word = 'SELECT');
CREATE POLICY through_view ON words TO member USING (id IN (SELECT id FROM kept_words));

CREATE TABLE circles (id int PRIMARY KEY);
ALTER TABLE circles ENABLE ROW LEVEL SECURITY;
CREATE POLICY itself ON circles USING (id IN (SELECT id FROM circles));

GRANT SELECT ON sales, reports, words, kept_words, circles TO PUBLIC;
