-- The team that each user has open. Of every fifty users, 45 open one that they have joined, four one below such a team,
-- and one a team whose issues they may not read. A user who has no such team opens any of their tenant's.
-- The hash picks among those, the same way in every run.
SELECT users.id AS user, users.tenant_id AS tenant, (
    SELECT team.id
    FROM teams team LEFT JOIN teams parent ON parent.id = team.parent_id, LATERAL (
        SELECT count(*) FILTER (WHERE team_id = team.id) > 0 AS is_member,
               count(*) FILTER (WHERE team_id IN (parent.id, parent.parent_id)) > 0 AS is_above
        FROM team_members WHERE user_id = users.id
    ) membership
    WHERE team.tenant_id = users.tenant_id
    ORDER BY CASE
        WHEN number % 50 = 10 THEN NOT is_member AND NOT is_above
        WHEN number % 10 = 0 THEN NOT is_member AND is_above
        ELSE is_member
    END DESC, md5(number || ' ' || team.id)
    LIMIT 1
) AS open
FROM generate_series(1, 2000) number JOIN users ON users.id = user_id_of(number)
ORDER BY number
