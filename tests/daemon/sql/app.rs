//! An app's database under row security, and a daemon that follows it.

use std::sync::Arc;

use serde_json::json;

use super::viewer::Viewer;
use crate::roles::provider;
use crate::support::Daemon;
use crate::support::postgres::{Cluster, Database, succeed};

/// Staff are members too. No token has the role `keeper`, which is for owning tables.
const ROLES: &str = "CREATE ROLE keeper; CREATE ROLE visitor; CREATE ROLE member; CREATE ROLE staff IN ROLE member";

/// As under Supabase. `person(1)` is the `sub` of the user 1.
const AUTH: &str = "
CREATE SCHEMA auth;
GRANT USAGE ON SCHEMA auth TO PUBLIC;
CREATE FUNCTION auth.jwt() RETURNS jsonb LANGUAGE sql STABLE
    AS $$ SELECT nullif(current_setting('request.jwt.claims', true), '')::jsonb $$;
CREATE FUNCTION auth.uid() RETURNS uuid LANGUAGE sql STABLE AS $$ SELECT (auth.jwt() ->> 'sub')::uuid $$;
CREATE FUNCTION person(n int) RETURNS uuid LANGUAGE sql IMMUTABLE
    AS $$ SELECT ('00000000-0000-4000-8000-' || lpad(n::text, 12, '0'))::uuid $$;";

/// On a busy machine, no test should end for the time that it takes.
const PATIENT: &str = "server.stall_timeout = '10m'\nlimits.query_timeout = '10m'\n";

pub struct App {
    pub daemon: Daemon,
    pub database: Database,
}

/// The same as the function in the database.
pub fn person(number: usize) -> String {
    format!("00000000-0000-4000-8000-{number:012}")
}

/// A test needs one of its own, since a role that another test makes is a change of the catalog too.
pub fn cluster() -> Arc<Cluster> {
    let cluster = Cluster::start();
    succeed(cluster.command("psql").args(["-X", "-c", ROLES]));
    cluster
}

impl App {
    pub async fn start(schema: &str) -> Self {
        Self::in_cluster(&cluster(), schema).await
    }

    /// Follows every table of the schema, and waits until they have been copied.
    pub async fn in_cluster(cluster: &Arc<Cluster>, schema: &str) -> Self {
        let database = cluster.database(&format!("{AUTH} {schema}"));
        database.run(&format!("ALTER ROLE {} BYPASSRLS", database.name));
        let tables = database.run("SELECT tablename FROM pg_tables WHERE schemaname = 'public' ORDER BY 1");
        let tables: Vec<&str> = tables.lines().collect();
        database.publish(&tables);
        let follow = database.section(&tables);
        let provider = provider(
            "app",
            "roles = ['visitor', 'member', 'staff']\nsettings = { 'app.team' = 'team' }",
        );
        let daemon = Daemon::with_config(&format!("{PATIENT}{follow}permissions = 'postgres'\n{provider}")).await;
        daemon.root().await.settle().await;
        Self { daemon, database }
    }

    /// The user `person(number)`, with the role `member`.
    pub async fn member(&self, number: usize) -> Viewer {
        let mut viewer = Viewer::new(json!({ "role": "member", "sub": person(number) }));
        viewer.connect(&self.daemon).await;
        viewer
    }
}
