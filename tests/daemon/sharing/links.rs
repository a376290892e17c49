//! A filter through a link starts from the linked table, when both ends are indexed.

use super::for_each;
use super::work::{App, Change};

/// Each of 100 users owns one project, which has five tasks, and the organization of the same number.
const SCHEMA: &str = "
    DEFINE TABLE org PERMISSIONS FULL;
    DEFINE TABLE project PERMISSIONS FULL;
    DEFINE TABLE task PERMISSIONS FULL;
    DEFINE PARAM $x VALUE user:7;
    DEFINE INDEX by_owner ON org FIELDS owner;
    DEFINE INDEX by_owner ON project FIELDS owner;
    DEFINE INDEX by_org ON project FIELDS org;
    DEFINE INDEX by_project ON task FIELDS project;
    FOR $n IN 0..100 {
        LET $project = type::record('project', $n);
        CREATE type::record('org', $n) SET owner = type::record('user', $n);
        CREATE $project SET owner = type::record('user', $n), org = type::record('org', $n);
        FOR $rank IN 0..5 { CREATE task SET project = $project, rank = $rank }
    }";

const LINKS: &str = "DEFINE FIELD project ON task TYPE record<project>; DEFINE FIELD org ON project TYPE record<org>";

/// Far fewer than any of the tables has.
const FEW: usize = 50;

const QUERIES: [&str; 7] = [
    "* FROM task WHERE project.owner = $x",
    "* FROM task WHERE project.owner = $auth",
    "* FROM task WHERE $x = project.owner AND rank > 1",
    "* FROM task WHERE project.owner IN [user:7, user:8]",
    "* FROM task WHERE project.owner = $x ORDER BY rank DESC LIMIT 3",
    "count() FROM task WHERE project.owner = $x GROUP ALL",
    "* FROM task WHERE project.org.owner = $x",
];

async fn assert_no_scan(definitions: &str, query: &str) {
    let mut app = App::start(&format!("{SCHEMA}; {definitions}")).await;
    let opening = app.open(7, &[query]).await;
    assert!(!app.viewers[0].rows().is_empty());
    assert!(opening.rows_read < FEW, "LIVE SELECT: {opening:?}");

    let before = app.work().await;
    app.verify().await;
    let selecting = app.work().await - before;
    assert!(selecting.rows_read < FEW, "SELECT: {selecting:?}");

    let handover = app
        .cost(&Change::set("project:9, org:9", "owner", "user:9", "user:7"))
        .await;
    assert!(handover.sent > 0 && handover.rows_read < FEW, "{handover:?}");
}

#[tokio::test]
async fn a_filter_through_a_declared_link_scans_nothing() {
    for_each(QUERIES, async |query| assert_no_scan(LINKS, query).await).await;
}

#[tokio::test]
async fn a_filter_through_an_undeclared_link_scans_nothing() {
    for_each([QUERIES[0], QUERIES[6]], async |query| assert_no_scan("", query).await).await;
}

#[tokio::test]
async fn a_filter_through_a_link_scans_nothing_under_other_definitions() {
    let definitions = [
        "DEFINE FIELD OVERWRITE project ON task TYPE option<record<project>>",
        "DEFINE INDEX OVERWRITE by_project ON task FIELDS project, rank",
        "DEFINE TABLE OVERWRITE project PERMISSIONS FOR select WHERE owner = $auth",
    ];
    for_each(definitions, async |definition| {
        assert_no_scan(&format!("{LINKS}; {definition}"), QUERIES[0]).await
    })
    .await;
}

#[tokio::test]
async fn a_rule_through_a_link_scans_nothing() {
    for_each(["project.owner = $auth", "project.org.owner = $auth"], async |rule| {
        let definitions = format!("{LINKS}; DEFINE TABLE OVERWRITE task PERMISSIONS FOR select WHERE {rule}");
        assert_no_scan(&definitions, "* FROM task").await;
    })
    .await;
}
