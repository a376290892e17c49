-- An application's table, and all that lqrouter needs to follow it.
CREATE TABLE notes (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    owner text NOT NULL,
    body text NOT NULL
);
INSERT INTO notes (owner, body) VALUES ('one', 'Hello from PostgreSQL'), ('two', 'Not for user one');

\getenv password FOLLOW_PASSWORD
CREATE ROLE lqrouter LOGIN REPLICATION PASSWORD :'password';
GRANT SELECT (id, owner, body) ON notes TO lqrouter;
CREATE PUBLICATION lqrouter FOR TABLE notes WITH (publish_via_partition_root = true);
