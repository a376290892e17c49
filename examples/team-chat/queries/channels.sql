-- The policies leave only the user's own memberships.
SELECT c.id, c.topic, count(m.id) AS unread
FROM members mine
JOIN channels c ON c.id = mine.channel_id
LEFT JOIN messages m ON m.channel_id = mine.channel_id AND m.sent_at > mine.read_at AND m.author_id <> mine.user_id
GROUP BY c.id, c.topic
ORDER BY c.id
