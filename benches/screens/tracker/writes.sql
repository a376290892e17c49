-- What users do, as prepared statements. `mod.rs` has the share of each. A trigger sets `updated_at`.

-- A random user, in one of their teams.
CREATE TEMPORARY VIEW actor AS
SELECT user_id, team_id, tenant_id FROM team_members JOIN teams ON teams.id = team_id
WHERE user_id = (SELECT random_user()) ORDER BY random() LIMIT 1;

-- Such a user, and any of the team's 30 open issues that were last worked on.
CREATE TEMPORARY VIEW target AS
SELECT issue.id AS issue_id, actor.* FROM actor, LATERAL (
    SELECT id FROM issues WHERE team_id = actor.team_id AND state < 'done' ORDER BY updated_at DESC LIMIT 30
) issue
ORDER BY random() LIMIT 1;

PREPARE create_issue AS
WITH created AS (
    INSERT INTO issues (id, tenant_id, team_id, title, description, state, priority, assignee_id, created_at)
    SELECT md5(random()::text)::uuid, tenant_id, team_id, random_words(8), random_words(60),
           ('{backlog, todo}'::issue_state[])[one_to(2)], one_to(4), CASE WHEN random() < 0.5 THEN user_id END, now()
    FROM actor
    RETURNING id, tenant_id
)
INSERT INTO issue_labels SELECT id, random_label(tenant_id) FROM created;

PREPARE advance_issue AS
UPDATE issues SET state = (enum_range(state, NULL))[2] FROM target WHERE id = issue_id;

PREPARE edit_description AS
UPDATE issues SET description = random_words(60) FROM target WHERE id = issue_id;

PREPARE take_issue AS
UPDATE issues SET assignee_id = user_id FROM target WHERE id = issue_id;

PREPARE set_priority AS
UPDATE issues SET priority = one_to(4) FROM target WHERE id = issue_id;

PREPARE add_label AS
WITH added AS (
    INSERT INTO issue_labels SELECT issue_id, random_label(tenant_id) FROM target
    ON CONFLICT DO NOTHING
    RETURNING issue_id
)
UPDATE issues SET updated_at = now() FROM added WHERE id = issue_id;

PREPARE remove_label AS
WITH removed AS (
    DELETE FROM issue_labels
    WHERE (issue_id, label_id) = (SELECT issue_id, label_id FROM target JOIN issue_labels USING (issue_id) LIMIT 1)
    RETURNING issue_id
)
UPDATE issues SET updated_at = now() FROM removed WHERE id = issue_id;

PREPARE move_issue AS
UPDATE issues SET team_id = random_team(target.tenant_id) FROM target WHERE id = issue_id;

PREPARE join_team AS
INSERT INTO team_members SELECT user_id, random_team(tenant_id) FROM actor
ON CONFLICT DO NOTHING;

PREPARE leave_team AS
DELETE FROM team_members WHERE (user_id, team_id) = (SELECT user_id, team_id FROM actor);

-- A squad goes to the next department.
PREPARE move_team AS
UPDATE teams SET parent_id = team_id_of(tenant_id, parent_id % 10 % 3 + 1)
WHERE id = (SELECT team_id_of(tenant_id, 3 + one_to(6)) FROM actor);
