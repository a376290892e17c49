-- The tracker after a year: 100 tenants, 2,000 users, 1,000 teams and 100,000 issues. The writes use these functions too.

-- A tenant has ten teams: place 0 is the whole company, 1 to 3 are its departments, and 4 to 9 are their squads.
CREATE FUNCTION team_id_of(tenant int, place int) RETURNS int LANGUAGE sql
    RETURN tenant * 10 + place;
-- Most people are in a squad, and few in the team at the top.
CREATE FUNCTION random_team(tenant int) RETURNS int LANGUAGE sql
    RETURN team_id_of(tenant, floor(10 * random() ^ 0.6)::int);
-- The first labels are the most used.
CREATE FUNCTION random_label(tenant int) RETURNS int LANGUAGE sql
    RETURN tenant * 10 + floor(10 * random() ^ 2)::int;

SELECT setseed(0.22);
-- Loading is quicker without the checks of foreign keys. This also keeps the trigger from setting `updated_at`.
SET LOCAL session_replication_role = replica;

INSERT INTO tenants
SELECT n, 'Tenant ' || n FROM generate_series(1, 100) n;

-- Squaring favours low numbers: the largest tenant has about 200 users, and the smallest about ten.
INSERT INTO users
SELECT user_id_of(n), 1 + floor(100 * random() ^ 2)::int, 'User ' || n FROM generate_series(1, 2000) n;

INSERT INTO teams
SELECT team_id_of(id, place), id,
       team_id_of(id, CASE WHEN place > 3 THEN place / 2 - 1 WHEN place > 0 THEN 0 END), 'Team ' || place
FROM tenants, generate_series(0, 9) place;

INSERT INTO labels
SELECT id * 10 + place - 1, id, label
FROM tenants, unnest('{bug, feature, chore, customer, design, docs, performance, security, mobile, api}'::text[])
    WITH ORDINALITY AS names (label, place);

-- A user joins one to three times.
INSERT INTO team_members
WITH joiners AS (SELECT id, tenant_id, one_to(3) AS joins FROM users)
SELECT id, random_team(tenant_id) FROM joiners, generate_series(1, joins)
ON CONFLICT DO NOTHING;

-- Each team has ten issues that nobody has taken. Each of the rest is a random member's, so larger teams have more.
-- Most issues are closed, and the older ones more so.
INSERT INTO issues
WITH numbered AS (SELECT *, row_number() OVER (ORDER BY user_id, team_id) AS membership FROM team_members),
     drawn AS (
         SELECT n, one_to((SELECT count(*)::int FROM team_members)) AS membership,
                timestamptz '2025-01-31 00:00Z' - (100000 - n) * (interval '365 days' / 100000) AS updated_at,
                random() < 0.1 + 0.5 * (n / 100000.0) ^ 4 AS is_open
         FROM generate_series(1, 100000) n
     ),
     placed AS (
         SELECT n, updated_at, is_open,
                CASE WHEN n % 10 = 0 THEN 10 + n / 10 % 1000 ELSE team_id END AS team_id,
                CASE WHEN n % 10 <> 0 THEN user_id END AS assignee_id
         FROM drawn JOIN numbered USING (membership)
     )
SELECT md5('issue ' || n)::uuid, team_id / 10, team_id, random_words(8), random_words(60),
       CASE WHEN is_open THEN ('{backlog, todo, started, in_review}'::issue_state[])[one_to(4)]
            WHEN random() < 0.85 THEN 'done' ELSE 'canceled' END,
       one_to(4), assignee_id, updated_at - random() * interval '30 days', updated_at
FROM placed
ORDER BY n;

-- An issue has up to three labels.
INSERT INTO issue_labels
WITH labelled AS (SELECT id, tenant_id, one_to(4) - 1 AS labels FROM issues)
SELECT id, random_label(tenant_id) FROM labelled, generate_series(1, labels)
ON CONFLICT DO NOTHING;
