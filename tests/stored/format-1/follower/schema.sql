-- The publication is first, so that it has the same OID in every new server.
CREATE PUBLICATION lqrouter;
CREATE TYPE state AS ENUM ('open', 'closed');
CREATE TABLE users (id int PRIMARY KEY, name text, password text);
CREATE TABLE issues (id int PRIMARY KEY, owner int REFERENCES users, state state, tags text[], due date, data jsonb);
ALTER PUBLICATION lqrouter ADD TABLE users, issues;
INSERT INTO users VALUES (1, 'Ada', 'secret'), (2, 'Bo', 'secret');
INSERT INTO issues VALUES (1, 1, 'open', '{a,b}', '2026-01-05', '{"n": 1}'), (2, 2, 'open', '{}', NULL, NULL);
