-- The latest $2 messages of channel $1, newest first.
SELECT m.id, m.body, m.sent_at, m.author_id, u.name AS author
FROM messages m
JOIN users u ON u.id = m.author_id
WHERE m.channel_id = $1
ORDER BY m.sent_at DESC
LIMIT $2
