-- The chat after 30 days: 2,000 users, 500 channels and 200,000 messages. The writes use these functions too.

-- Squaring favours low numbers, so a few channels are large and most are small.
CREATE FUNCTION random_channel() RETURNS int LANGUAGE sql
    RETURN 1 + floor(500 * random() ^ 2)::int;
CREATE FUNCTION random_emoji() RETURNS text LANGUAGE sql
    RETURN (ARRAY['👍', '🎉', '👀'])[one_to(3)];

SELECT setseed(0.22);
-- Loading is quicker without the checks of foreign keys.
SET LOCAL session_replication_role = replica;

INSERT INTO users
SELECT user_id_of(n), 'User ' || n FROM generate_series(1, 2000) n;

-- One channel in ten is public.
INSERT INTO channels
SELECT n, 'channel-' || left(md5(n::text), 8), n % 10 = 2 FROM generate_series(1, 500) n;

-- A user joins 3 to 26 times, and has read most of their channels within the last day.
INSERT INTO memberships
WITH joiners AS (SELECT n, 3 + floor(24 * random() ^ 2)::int AS joins FROM generate_series(1, 2000) n)
SELECT user_id_of(n), random_channel(), timestamptz '2025-01-31 00:00Z' - random() ^ 3 * interval '3 days'
FROM joiners, generate_series(1, joins)
ON CONFLICT DO NOTHING;

-- Each message comes from a random membership, so a channel with more members has more messages.
INSERT INTO messages
WITH numbered AS (SELECT *, row_number() OVER (ORDER BY user_id, channel_id) AS membership FROM memberships),
     drawn AS (SELECT n, one_to((SELECT count(*)::int FROM memberships)) AS membership FROM generate_series(1, 200000) n)
SELECT md5('message ' || n)::uuid, channel_id, user_id, random_words(20),
       timestamptz '2025-01-01 00:00Z' + n * (interval '30 days' / 200000)
FROM drawn JOIN numbered USING (membership)
ORDER BY n;

-- Every seventh message has one to three reactions.
INSERT INTO reactions
SELECT md5('message ' || n)::uuid, random_user(), random_emoji()
FROM generate_series(1, 200000, 7) n, generate_series(0, n % 3)
ON CONFLICT DO NOTHING;
