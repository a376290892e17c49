CREATE TABLE users (id text PRIMARY KEY, name text NOT NULL);

CREATE TABLE channels (id text PRIMARY KEY, topic text NOT NULL);

CREATE TABLE members (
    user_id text REFERENCES users,
    channel_id text REFERENCES channels,
    may_post boolean NOT NULL DEFAULT true,
    read_at timestamptz NOT NULL DEFAULT '-infinity',
    PRIMARY KEY (user_id, channel_id)
);

CREATE TABLE messages (
    id uuid PRIMARY KEY,
    channel_id text NOT NULL REFERENCES channels,
    author_id text NOT NULL REFERENCES users,
    body text NOT NULL CHECK (length(body) BETWEEN 1 AND 2000),
    sent_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON messages (channel_id, sent_at);

-- lqrouter fills this setting from the user's token, and so does server/api.ts. One set of policies thus guards both.
CREATE FUNCTION me() RETURNS text LANGUAGE sql STABLE
    AS $$ SELECT current_setting('request.jwt.claim.sub', true) $$;

ALTER TABLE channels ENABLE ROW LEVEL SECURITY;
ALTER TABLE members ENABLE ROW LEVEL SECURITY;
ALTER TABLE messages ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON members USING (user_id = me());
CREATE POLICY joined ON channels FOR SELECT USING (id IN (SELECT channel_id FROM members));
CREATE POLICY joined ON messages FOR SELECT USING (channel_id IN (SELECT channel_id FROM members));
CREATE POLICY post ON messages FOR INSERT
    WITH CHECK (author_id = me() AND channel_id IN (SELECT channel_id FROM members WHERE may_post));

-- The role of the API, and of users' live queries.
CREATE ROLE chat LOGIN;
GRANT SELECT ON users, channels, members, messages TO chat;
GRANT INSERT ON messages TO chat;
GRANT UPDATE (read_at) ON members TO chat;

-- lqrouter reads every row, and applies each user's policies itself.
CREATE ROLE lqrouter LOGIN REPLICATION BYPASSRLS;
GRANT SELECT ON users, channels, members, messages TO lqrouter;
CREATE PUBLICATION lqrouter FOR TABLE users, channels, members, messages;
