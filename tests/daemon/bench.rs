//! `lqrouter bench` against a daemon.

use std::process::Output;

use serde_json::json;

use crate::support::{Daemon, PASSWORD};

fn short_run(daemon: &Daemon, option: [&str; 2]) -> Output {
    Daemon::command(&daemon.path(""))
        .args(["bench", "--pass", PASSWORD])
        .args(option)
        .args("--subscriptions 10 --writers 2 --rate 100 --warmup 0s --duration 200ms".split(' '))
        .output()
        .unwrap()
}

#[tokio::test]
async fn the_load_generator_runs_every_workload_and_cleans_up() {
    let daemon = Daemon::start().await;
    for workload in ["keyed", "range", "owned", "member", "window", "broadcast", "none"] {
        let output = short_run(&daemon, ["--workload", workload]);
        let report: serde_json::Value = serde_json::from_slice(&output.stdout)
            .unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)));
        assert_eq!(
            (&report["workload"], &report["writes_checked"]),
            (&json!(workload), &json!(20))
        );
    }
    assert_eq!(
        daemon
            .root()
            .await
            .run("object::keys((INFO FOR ROOT).namespaces)")
            .await,
        json!(["app"])
    );
}

#[tokio::test]
async fn a_node_is_written_as_a_url_is() {
    let daemon = Daemon::start().await;
    let bench = |node: &str| {
        let output = short_run(&daemon, ["--node", node]);
        (output.status.code(), String::from_utf8(output.stderr).unwrap())
    };
    let address = &daemon.address;
    for node in [address, &format!("HTTP://{address}/"), &format!("ws://{address}/rpc")] {
        let (code, error) = bench(node);
        assert_eq!(code, Some(0), "{node}: {error}");
    }
    let (code, error) = bench("junk://");
    assert!(
        code == Some(2) && error.contains("--node must look like"),
        "{code:?}: {error}"
    );
}
