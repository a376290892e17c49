-- The tracker's tables, and who may read them. `rules.surql` says the same to lqrouter.

CREATE TYPE issue_state AS ENUM ('backlog', 'todo', 'started', 'in_review', 'done', 'canceled');

CREATE TABLE tenants (
    id int PRIMARY KEY,
    name text NOT NULL
);
CREATE TABLE users (
    id uuid PRIMARY KEY,
    tenant_id int NOT NULL REFERENCES tenants,
    name text NOT NULL
);
CREATE TABLE teams (
    id int PRIMARY KEY,
    tenant_id int NOT NULL REFERENCES tenants,
    parent_id int REFERENCES teams,
    name text NOT NULL
);
CREATE TABLE team_members (
    user_id uuid REFERENCES users,
    team_id int REFERENCES teams,
    PRIMARY KEY (user_id, team_id)
);
CREATE TABLE issues (
    id uuid PRIMARY KEY,
    tenant_id int NOT NULL REFERENCES tenants,
    team_id int NOT NULL REFERENCES teams,
    title text NOT NULL,
    description text NOT NULL,
    state issue_state NOT NULL,
    -- 1 is the most urgent.
    priority smallint NOT NULL,
    assignee_id uuid REFERENCES users,
    created_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL
);
CREATE TABLE labels (
    id int PRIMARY KEY,
    tenant_id int NOT NULL REFERENCES tenants,
    name text NOT NULL,
    UNIQUE (tenant_id, name)
);
CREATE TABLE issue_labels (
    issue_id uuid REFERENCES issues,
    label_id int REFERENCES labels,
    PRIMARY KEY (issue_id, label_id)
);
CREATE INDEX users_of_tenant ON users (tenant_id);
CREATE INDEX teams_of_tenant ON teams (tenant_id);
CREATE INDEX subteams ON teams (parent_id);
CREATE INDEX members_of_team ON team_members (team_id);
CREATE INDEX issues_of_tenant ON issues (tenant_id, state);
CREATE INDEX latest_in_team ON issues (team_id, updated_at DESC);
CREATE INDEX issues_of_assignee ON issues (assignee_id, state);
CREATE INDEX issues_with_label ON issue_labels (label_id);

-- No screen shows the history, so it is not followed. The driver reads from it when each write was made.
CREATE TABLE issue_history (
    issue_id uuid NOT NULL,
    team_id int NOT NULL,
    state issue_state NOT NULL,
    updated_at timestamptz NOT NULL
);
CREATE FUNCTION record_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.updated_at := clock_timestamp();
    INSERT INTO issue_history VALUES (NEW.id, NEW.team_id, NEW.state, NEW.updated_at);
    RETURN NEW;
END
$$;
CREATE TRIGGER record_change BEFORE INSERT OR UPDATE ON issues FOR EACH ROW EXECUTE FUNCTION record_change();

-- These two run as their owner, since a policy cannot read its own table.
CREATE FUNCTION my_tenant() RETURNS int LANGUAGE sql STABLE SECURITY DEFINER SET search_path = public AS $$
    SELECT tenant_id FROM users WHERE id = auth.uid()
$$;
-- The teams that the user has joined, and all that are below them.
CREATE FUNCTION my_teams() RETURNS SETOF int LANGUAGE sql STABLE SECURITY DEFINER SET search_path = public AS $$
    WITH RECURSIVE mine AS (
        SELECT team_id AS id FROM team_members WHERE user_id = auth.uid()
        UNION
        SELECT teams.id FROM teams JOIN mine ON teams.parent_id = mine.id
    )
    SELECT id FROM mine
$$;

GRANT SELECT ON tenants, users, teams, team_members, issues, labels, issue_labels TO authenticated;

ALTER TABLE tenants ENABLE ROW LEVEL SECURITY;
CREATE POLICY mine ON tenants FOR SELECT USING (id = (SELECT my_tenant()));

ALTER TABLE users ENABLE ROW LEVEL SECURITY;
CREATE POLICY same_tenant ON users FOR SELECT USING (tenant_id = (SELECT my_tenant()));

ALTER TABLE teams ENABLE ROW LEVEL SECURITY;
CREATE POLICY same_tenant ON teams FOR SELECT USING (tenant_id = (SELECT my_tenant()));

ALTER TABLE labels ENABLE ROW LEVEL SECURITY;
CREATE POLICY same_tenant ON labels FOR SELECT USING (tenant_id = (SELECT my_tenant()));

ALTER TABLE team_members ENABLE ROW LEVEL SECURITY;
CREATE POLICY team_is_visible ON team_members FOR SELECT
    USING (EXISTS (SELECT FROM teams WHERE teams.id = team_members.team_id));

ALTER TABLE issues ENABLE ROW LEVEL SECURITY;
CREATE POLICY of_my_teams ON issues FOR SELECT
    USING (tenant_id = (SELECT my_tenant()) AND team_id IN (SELECT my_teams()));

ALTER TABLE issue_labels ENABLE ROW LEVEL SECURITY;
CREATE POLICY issue_is_visible ON issue_labels FOR SELECT
    USING (EXISTS (SELECT FROM issues WHERE issues.id = issue_labels.issue_id));
