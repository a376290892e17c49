-- The policies of `schema.sql`, as one would first write them. Do not tune them: that is what is measured.

DEFINE TABLE OVERWRITE tenants PERMISSIONS FOR select WHERE id = $auth.tenant_id;
DEFINE TABLE OVERWRITE users PERMISSIONS FOR select WHERE tenant_id = $auth.tenant_id;
DEFINE TABLE OVERWRITE teams PERMISSIONS FOR select WHERE tenant_id = $auth.tenant_id;
DEFINE TABLE OVERWRITE labels PERMISSIONS FOR select WHERE tenant_id = $auth.tenant_id;
DEFINE TABLE OVERWRITE team_members PERMISSIONS FOR select WHERE team_id.tenant_id = $auth.tenant_id;

-- The user has joined the issue's team, or one above it.
DEFINE TABLE OVERWRITE issues PERMISSIONS FOR select
    WHERE tenant_id = $auth.tenant_id
      AND team_id.{..+collect+inclusive}.parent_id
          CONTAINSANY (SELECT VALUE team_id FROM team_members WHERE user_id = $auth);

DEFINE TABLE OVERWRITE issue_labels PERMISSIONS FOR select
    WHERE issue_id.tenant_id = $auth.tenant_id
      AND issue_id.team_id.{..+collect+inclusive}.parent_id
          CONTAINSANY (SELECT VALUE team_id FROM team_members WHERE user_id = $auth);
