-- What the `sql` target's queries are compiled against. `catalog.json` has the catalog that a daemon makes of it.
CREATE TYPE state AS ENUM ('open', 'done');
CREATE TABLE teams (id int PRIMARY KEY, name text NOT NULL UNIQUE, parent int REFERENCES teams, plan jsonb);
CREATE TABLE members (team int REFERENCES teams, who uuid, since date, PRIMARY KEY (team, who));
CREATE TABLE tasks (id bigint PRIMARY KEY, team int NOT NULL REFERENCES teams, title varchar(80), state state,
                    cost numeric(9, 2), due timestamptz, tags text[], secret float8);
CREATE INDEX ON tasks (team, due DESC);
CREATE FUNCTION me() RETURNS uuid LANGUAGE sql STABLE RETURN current_setting('request.jwt.claim.sub', true)::uuid;
CREATE FUNCTION is_in(which int) RETURNS bool LANGUAGE plpgsql STABLE SECURITY DEFINER AS
    $$ BEGIN IF which IS NULL THEN RETURN false; END IF; RETURN EXISTS (SELECT FROM members WHERE team = which AND who = me()); END $$;
CREATE FUNCTION top(most int DEFAULT 3) RETURNS SETOF teams LANGUAGE sql STABLE AS 'SELECT * FROM teams ORDER BY name LIMIT most';
CREATE VIEW load WITH (security_invoker) AS SELECT team, count(*) AS n FROM tasks GROUP BY team;
GRANT SELECT ON teams, members, load TO member;
GRANT SELECT (id, team, title, state, cost, due, tags) ON tasks TO member;
ALTER TABLE teams ENABLE ROW LEVEL SECURITY;
ALTER TABLE tasks ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON teams USING (is_in(id));
CREATE POLICY own ON tasks USING (team IN (SELECT id FROM teams));
