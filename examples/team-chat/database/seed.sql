INSERT INTO users VALUES ('ada', 'Ada Okafor'), ('ben', 'Ben Lindqvist'), ('chi', 'Chi Nguyen');

INSERT INTO channels VALUES
    ('general', 'Everything about the launch'),
    ('hiring', 'Only Ada and Chi can see this'),
    ('news', 'Only Ada may post here'),
    ('releases', 'What went out, and when');

INSERT INTO members (user_id, channel_id, may_post)
SELECT u.id, c.id, c.id <> 'news' OR u.id = 'ada' FROM users u, channels c WHERE (u.id, c.id) <> ('ben', 'hiring');

INSERT INTO messages
SELECT gen_random_uuid(), channel, author, body, now() - minutes_ago * interval '1 minute'
FROM (VALUES
    ('general', 'ada', 'Morning! We launch on Thursday. What is still open?', 52),
    ('general', 'ben', 'Checkout times out on slow connections. I have a fix, and need a second pair of eyes.', 49),
    ('general', 'chi', 'Send it over.', 47),
    ('general', 'chi', 'The dark theme is done, by the way. It follows your system''s setting.', 46),
    ('general', 'ben', 'Merged, thanks. That was the last blocker!', 12),
    ('general', 'ada', 'Then Thursday it is. Lunch is on me.', 9),
    ('hiring', 'chi', 'The second interview with Noor went very well.', 95),
    ('hiring', 'ada', 'Agreed. I will send the offer today.', 90),
    ('news', 'ada', 'The office is closed on Friday.', 180)
) AS seed (channel, author, body, minutes_ago)
UNION ALL
SELECT gen_random_uuid(), 'releases', (ARRAY['ada', 'ben', 'chi'])[n % 3 + 1], 'Version 1.' || n || ' is out.',
    now() - (71 - n) * interval '7 hours'
FROM generate_series(1, 70) AS n;

UPDATE members SET read_at = now() - interval '1 day';
