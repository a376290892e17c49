//! `import` on files as people and spreadsheets save them.

use std::fs;

use serde_json::{Value, json};

use crate::cli_support::{Ended, command, finish, run};
use crate::support::Daemon;

const SCHEMA: &str = "DEFINE FIELD item ON t TYPE option<string>; DEFINE FIELD due ON t TYPE option<datetime>;
    DEFINE FIELD price ON t TYPE option<float>; DEFINE FIELD stock ON t TYPE option<int>;
    DEFINE FIELD cost ON t TYPE option<decimal>; DEFINE FIELD sold ON t TYPE option<bool>";

async fn start() -> Daemon {
    let daemon = Daemon::start().await;
    daemon.root().await.run(SCHEMA).await;
    daemon
}

/// `arguments` are the table, the file and any options. The content is in the file, and on standard input too.
async fn import(daemon: &Daemon, arguments: &str, content: &str) -> (Ended, Value) {
    let arguments: Vec<&str> = ["import"].into_iter().chain(arguments.split(' ')).collect();
    fs::write(daemon.path(arguments[2]), content).unwrap();
    let ended = finish(&mut command(&daemon.path(""), &arguments), content).await;
    let rows = daemon
        .root()
        .await
        .run(&format!("DELETE {} RETURN BEFORE", arguments[1]))
        .await;
    (ended, rows)
}

async fn assert_rows(daemon: &Daemon, arguments: &str, content: &str, expected: &Value) {
    let (ended, rows) = import(daemon, arguments, content).await;
    assert_eq!((ended.code, &rows), (Some(0), expected), "{content}\n{}", ended.err);
}

#[tokio::test]
async fn every_spelling_of_a_table_gives_the_same_rows() {
    let daemon = start().await;
    let expected = json!([
        { "id": "t:1", "item": "Bolt, long", "due": "2025-04-03T00:00:00Z", "price": 1250.0, "stock": 2000 },
        { "id": "t:2", "item": "Nut", "due": "2025-12-24T00:00:00Z", "price": 0.5, "stock": 7 },
    ]);
    let csv = [
        "sep=;\r\nid;item;due;price;stock\r\n1;Bolt, long;03.04.2025;1.250;2.000\r\n2;Nut;24.12.2025;0,5;7\r\n",
        "Stock, April\n\nid, item, due, price, stock\n1.0, \"Bolt, long\", 4/3/25, \"1,250\", \"2,000\"\n2.0, Nut , 12/24/25, $0.50, 7.0\n",
        "```csv\nid|item|due|price|stock\n|||EUR|pcs\n1|Bolt, long|3 April 2025|1 250|2000\n2|Nut|Dec 24th, 2025|.5|７\nTotal|||1250.5|2007\n```\n",
        "Part\t\t\tAmounts\t\rid\titem\tdue\tprice\tstock\r1\tBolt, long\t2025/04/03\t1.25E+03\t2'000\r2\tNut\t20251224\t0.5\t7",
    ];
    for content in csv {
        assert_rows(&daemon, "t a.csv", content, &expected).await;
        assert_rows(&daemon, "t - --format csv", content, &expected).await;
    }
    let jsonl = [
        r#"// Stock {
        {"id": 1, "item": "Bolt, long", "due": "03/04/2025", "price": 1250, "stock": 2000.0, "sold": null,}
        {"id": 2, /* " */ "item": "Nut", "due": "24/12/2025", "price": 0.5, "stock": 7, "cost": "n/a", "sold": NaN}"#,
        r#"[{"id": "1", "item": "Bolt, long", "due": "2025-04-03", "price": "1,250", "stock": "2000"},
        {"id": "2", "item": "Nut", "due": "2025-12-24", "price": "0.5", "stock": "7"},]"#,
    ];
    for content in jsonl {
        assert_rows(&daemon, "t - --format jsonl", content, &expected).await;
    }
}

#[tokio::test]
async fn an_ambiguous_file_writes_nothing_and_names_the_option_that_settles_it() {
    let daemon = start().await;
    let cases = [
        (
            "due\n2025-01-01\n03/04/2025",
            "--date-order mdy",
            json!("2025-03-04T00:00:00Z"),
        ),
        (
            "due\n3-Apr-25\n3-Apr-55",
            "--first-year 1930",
            json!("1955-04-03T00:00:00Z"),
        ),
        (
            "due\n2025-01-01\n45750.5",
            "--date-numbers spreadsheet",
            json!("2025-04-03T12:00:00Z"),
        ),
        ("price\n5\n\"1,250\"", "--decimal-mark comma", json!(1.25)),
        ("price;item\n5;a\n1.250;b", "--decimal-mark comma", json!(1250.0)),
        ("item,price,stock\nBolt,5,1\nTotal,,9", "--all-rows", json!("Total")),
    ];
    for (content, option, expected) in cases {
        let (ended, rows) = import(&daemon, "t a.csv", content).await;
        ended.failed(1, &["line 3", option.split(' ').next().unwrap(), "Nothing was written"]);
        assert_eq!(rows, json!([]));

        let (ended, rows) = import(&daemon, &format!("t a.csv {option}"), content).await;
        ended.succeeded();
        let field = content.split([',', ';', '\n']).next().unwrap();
        assert!(
            rows.as_array().unwrap().iter().any(|row| row[field] == expected),
            "{rows}"
        );
    }
    let (mixed, _) = import(&daemon, "t a.csv", "due\n13/04/2025\n03/04/2025\n04/13/2025").await;
    mixed.failed(1, &["more than one order", "Nothing was written"]);
    let (headless, _) = import(&daemon, "t a.csv", "1,Bolt,5\n2,Nut,7").await;
    headless.failed(1, &["looks like data", "Nothing was written"]);
}

#[tokio::test]
async fn options_give_a_zone_and_name_what_is_no_value_or_no_row() {
    let daemon = start().await;
    let content =
        "id,due,price,sold\n1,15 July 2025 2:30 PM,#DIV/0!,Yes\nsee \"notes\"\n2,2025-01-15 08:00:01.5,(3.50),0";
    import(&daemon, "t a.csv", content)
        .await
        .0
        .failed(1, &["line 2", "--missing '#DIV/0!'"]);
    let expected = json!([
        { "id": "t:1", "due": "2025-07-15T12:30:00Z", "sold": true },
        { "id": "t:2", "due": "2025-01-15T07:00:01.500Z", "price": -3.5, "sold": false },
    ]);
    let arguments = "t a.csv --missing #DIV/0! --skip-lines 3 --time-zone Europe/Oslo";
    assert_rows(&daemon, arguments, content, &expected).await;
}

#[tokio::test]
async fn what_only_looks_like_a_number_a_date_or_a_total_stays() {
    let daemon = start().await;
    let content = "id,item,zip,when,price\n1.0,\" a \",01234,03/04/2025,1.250\n1.1,n/a,\"1,200\",1.0,2\n007,Total,+47 555,NULL,3.25";
    let expected = json!([
        { "id": "t:`007`", "item": "Total", "zip": "+47 555", "when": "NULL", "price": 3.25 },
        { "id": "t:`1.0`", "item": " a ", "zip": "01234", "when": "03/04/2025", "price": 1.25 },
        { "id": "t:`1.1`", "item": "n/a", "zip": "1,200", "when": "1.0", "price": 2.0 },
    ]);
    assert_rows(&daemon, "t a.csv", content, &expected).await;
    let firms =
        json!([{ "id": "t:Eni", "stock": 5 }, { "id": "t:Shell", "stock": 4 }, { "id": "t:Total", "stock": 8 }]);
    assert_rows(&daemon, "t a.csv", "id,stock\nEni,5\nShell,4\nTotal,8", &firms).await;
    let text_key = json!([{ "id": "t:`1`", "item": "NaN, // ,}", "stock": 2 }]);
    assert_rows(
        &daemon,
        "t a.jsonl",
        r#"{"id": "1", "item": "NaN, // ,}", "stock": 2}"#,
        &text_key,
    )
    .await;
    let whole_id = json!([{ "id": "t:1", "item": " a " }]);
    assert_rows(&daemon, "t a.csv", "id,item\nt:1, a ", &whole_id).await;
}

#[tokio::test]
async fn a_table_with_no_fields_loses_its_title_and_totals_and_says_so() {
    let daemon = start().await;
    let (ended, rows) = import(
        &daemon,
        "u a.csv",
        "Sales,,\n,,\ntown,kg,eur\nOslo,1,2.5\nLyon,2,4\nSum,3,6.5\n",
    )
    .await;
    ended.failed(
        0,
        &[
            "Left out line 1",
            "Left out line 6, which is a row of totals",
            "Imported 2 rows",
        ],
    );
    assert!(
        rows.as_array()
            .unwrap()
            .iter()
            .any(|row| row["town"] == "Oslo" && row["eur"] == "2.5")
    );
}

#[tokio::test]
async fn a_date_far_down_a_pipe_settles_those_above_it() {
    let daemon = start().await;
    let filler = "x".repeat(1000);
    let rows: String = (1..200).map(|id| format!("{id},03/04/2025,{filler}\n")).collect();
    let content = format!("id,due,item\n{rows}200,04/30/2025,x\n");
    let (ended, rows) = import(&daemon, "t - --format csv", &content).await;
    ended.failed(0, &["Imported 200 rows"]);
    assert_eq!(rows[0]["due"], "2025-03-04T00:00:00Z");
    assert_eq!(rows[198]["item"], filler);
}

#[tokio::test]
async fn nan_and_outer_spaces_are_printed_and_survive_an_export() {
    let daemon = start().await;
    let rows = r#"{"id": 1, "price": NaN, "item": " a "} {"id": 2, "price": -Infinity} {"id": 3, "price": 1.125}"#;
    fs::write(daemon.path("a.jsonl"), rows).unwrap();
    run(&daemon, &["import", "t", "a.jsonl"]).await.succeeded();
    run(&daemon, &["export", "t", "t.csv"]).await.succeeded();
    run(&daemon, &["sql", "DELETE t"]).await.succeeded();
    run(&daemon, &["import", "t", "t.csv"]).await.succeeded();
    assert_eq!(
        run(&daemon, &["sql", "SELECT * OMIT id FROM t"]).await.json(),
        json!([[{ "price": "NaN", "item": " a " }, { "price": "-Infinity" }, { "price": 1.125 }]])
    );
}
