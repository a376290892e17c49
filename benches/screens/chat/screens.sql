-- The channel that each user has open. Of every fifty users, 45 open one of their own, four a public one that they
-- have not joined, and one a channel that they may not read. The hash picks among those, the same way in every run.
SELECT user_id_of(number) AS user, (
    SELECT id
    FROM channels, LATERAL (
        SELECT EXISTS (SELECT FROM memberships WHERE user_id = user_id_of(number) AND channel_id = id) AS is_member
    ) membership
    WHERE CASE
        WHEN number % 50 = 10 THEN NOT is_member AND NOT is_public
        WHEN number % 10 = 0 THEN NOT is_member AND is_public
        ELSE is_member
    END
    ORDER BY md5(number || ' ' || id)
    LIMIT 1
) AS open
FROM generate_series(1, 2000) number
ORDER BY number
