-- What users do, as prepared statements. `mod.rs` has the share of each.

-- A random user, in one of their channels.
CREATE TEMPORARY VIEW actor AS
SELECT user_id, channel_id FROM memberships WHERE user_id = (SELECT random_user()) ORDER BY random() LIMIT 1;

-- Any of a channel's newest few messages.
CREATE FUNCTION pg_temp.recent_message(channel int, few int) RETURNS uuid LANGUAGE sql AS $$
    SELECT id FROM messages WHERE channel_id = channel ORDER BY sent_at DESC OFFSET one_to(few) - 1 LIMIT 1
$$;

PREPARE send_message AS
INSERT INTO messages
SELECT md5(random()::text)::uuid, channel_id, user_id, random_words(20), clock_timestamp() FROM actor;

PREPARE react AS
WITH target AS MATERIALIZED (SELECT pg_temp.recent_message(channel_id, 10) AS message_id, user_id FROM actor)
INSERT INTO reactions
SELECT message_id, user_id, random_emoji() FROM target WHERE message_id IS NOT NULL
ON CONFLICT DO NOTHING;

PREPARE mark_read AS
UPDATE memberships SET last_read = clock_timestamp()
WHERE (user_id, channel_id) = (SELECT user_id, channel_id FROM actor);

PREPARE edit_message AS
UPDATE messages SET body = random_words(20)
WHERE id = (SELECT pg_temp.recent_message(channel_id, 5) FROM actor);

PREPARE join_channel AS
INSERT INTO memberships VALUES (random_user(), random_channel(), clock_timestamp())
ON CONFLICT DO NOTHING;

PREPARE leave_channel AS
DELETE FROM memberships
WHERE (user_id, channel_id) = (SELECT user_id, channel_id FROM actor);
