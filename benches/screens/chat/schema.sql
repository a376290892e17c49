-- The chat's tables, and who may read them. `rules.surql` says the same to lqrouter.

CREATE TABLE users (
    id uuid PRIMARY KEY,
    name text NOT NULL
);
CREATE TABLE channels (
    id int PRIMARY KEY,
    name text NOT NULL,
    is_public bool NOT NULL
);
CREATE TABLE memberships (
    user_id uuid REFERENCES users,
    channel_id int REFERENCES channels,
    last_read timestamptz NOT NULL,
    PRIMARY KEY (user_id, channel_id)
);
CREATE TABLE messages (
    id uuid PRIMARY KEY,
    channel_id int NOT NULL REFERENCES channels,
    author_id uuid NOT NULL REFERENCES users,
    body text NOT NULL,
    sent_at timestamptz NOT NULL
);
CREATE TABLE reactions (
    message_id uuid REFERENCES messages,
    user_id uuid REFERENCES users,
    emoji text,
    PRIMARY KEY (message_id, user_id, emoji)
);
CREATE INDEX members_of_channel ON memberships (channel_id);
CREATE INDEX newest_in_channel ON messages (channel_id, sent_at DESC, id DESC);

GRANT SELECT ON users, channels, memberships, messages, reactions TO authenticated;

ALTER TABLE memberships ENABLE ROW LEVEL SECURITY;
CREATE POLICY mine ON memberships FOR SELECT
    USING (user_id = (SELECT auth.uid()));

ALTER TABLE channels ENABLE ROW LEVEL SECURITY;
CREATE POLICY public_or_mine ON channels FOR SELECT
    USING (is_public OR id IN (SELECT channel_id FROM memberships WHERE user_id = (SELECT auth.uid())));

-- A policy's subquery is under the other table's policy, so these two need only ask whether they see the parent.
ALTER TABLE messages ENABLE ROW LEVEL SECURITY;
CREATE POLICY channel_is_visible ON messages FOR SELECT
    USING (EXISTS (SELECT FROM channels WHERE channels.id = messages.channel_id));

ALTER TABLE reactions ENABLE ROW LEVEL SECURITY;
CREATE POLICY message_is_visible ON reactions FOR SELECT
    USING (EXISTS (SELECT FROM messages WHERE messages.id = reactions.message_id));
