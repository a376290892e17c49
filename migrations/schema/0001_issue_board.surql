-- A small issue board. Users see the projects that they are members of, and those projects' issues.

DEFINE TABLE users SCHEMAFULL PERMISSIONS
    FOR select FULL
    FOR update WHERE id = $auth;
DEFINE FIELD name ON users TYPE string;
DEFINE FIELD email ON users TYPE option<string> PERMISSIONS FOR select WHERE id = $auth;

DEFINE TABLE projects SCHEMAFULL PERMISSIONS
    FOR select WHERE owner = $auth OR id IN (SELECT VALUE project FROM members WHERE user = $auth)
    FOR create, update, delete WHERE owner = $auth;
DEFINE FIELD name ON projects TYPE string;
DEFINE FIELD owner ON projects TYPE record<users>;
DEFINE INDEX by_owner ON projects FIELDS owner;

DEFINE TABLE members SCHEMAFULL PERMISSIONS
    FOR select WHERE project IN (SELECT VALUE project FROM members WHERE user = $auth)
    FOR create, delete WHERE project.owner = $auth;
DEFINE FIELD project ON members TYPE record<projects>;
DEFINE FIELD user ON members TYPE record<users>;
DEFINE INDEX by_user ON members FIELDS user, project UNIQUE;
DEFINE INDEX by_project ON members FIELDS project;

DEFINE TABLE issues SCHEMAFULL PERMISSIONS
    FOR select, create, update, delete WHERE project IN (SELECT VALUE project FROM members WHERE user = $auth);
-- Otherwise a member could move an issue into a project of their own, and so see its budget.
DEFINE FIELD project ON issues TYPE record<projects> DEFAULT projects:demo READONLY;
DEFINE FIELD title ON issues TYPE string ASSERT string::len($value) > 0;
DEFINE FIELD done ON issues TYPE bool DEFAULT false;
DEFINE FIELD priority ON issues TYPE int DEFAULT 0;
DEFINE FIELD assignee ON issues TYPE option<record<users>>;
DEFINE FIELD created_at ON issues TYPE datetime DEFAULT time::now() READONLY;
-- Only the project's owner sees or sets what an issue costs.
DEFINE FIELD budget ON issues TYPE option<number> PERMISSIONS FOR select, create, update WHERE project.owner = $auth;
DEFINE INDEX by_priority ON issues FIELDS project, priority;

INSERT INTO users [{ id: 'owner', name: 'Owner' }, { id: 'member', name: 'Member' }];
CREATE projects:demo SET name = 'Demo', owner = users:owner;
INSERT INTO members [{ project: projects:demo, user: users:owner }, { project: projects:demo, user: users:member }];
