//! A busy server keeps the rows of a short, plain window only once someone shares it.

use super::work::{App, CONFIG};
use crate::support::Daemon;

const SCHEMA: &str = "
    DEFINE TABLE item PERMISSIONS FOR select FULL;
    DEFINE INDEX by_list ON item FIELDS list, n;
    FOR $list IN 0..40 { FOR $n IN 0..30 {
        CREATE type::record('item', $list * 100 + $n) SET list = $list, n = $n, text = string::repeat('x', 2000)
    } }";
const CACHE: usize = 4 << 20;

fn window(list: usize) -> String {
    format!("* FROM item WHERE list = {list} ORDER BY n LIMIT 20")
}

#[tokio::test]
async fn unshared_windows_keep_only_their_order_and_stay_exact() {
    let daemon = Daemon::with_config(&format!("{CONFIG}storage.cache = '{CACHE}B'")).await;
    let mut app = App::on(daemon, SCHEMA).await;
    let windows: Vec<_> = (0..40).map(window).collect();
    app.open(0, &windows).await;
    let all_rows = 40 * 20 * 2000;
    assert!(app.daemon.metric("flow_state_bytes").await < f64::from(all_rows / 2));

    app.write(
        "UPDATE item SET text = 'short' WHERE n = 3; DELETE item WHERE n = 4; UPDATE item SET n = -1 WHERE n = 25",
    )
    .await;
    app.verify().await;

    assert_eq!(app.open(1, &[window(39)]).await.rows_read, 20);
    assert_eq!(app.open(2, &[window(39)]).await.rows_read, 0);
    app.write("UPDATE item:3905 SET text = 'edited'; DELETE item:3906")
        .await;
    app.verify().await;
}
