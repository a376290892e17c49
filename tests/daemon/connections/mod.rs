//! Our connections to PostgreSQL: URLs, certificates, settings, poolers and cancelling.

mod cancelling;
mod certificates;
mod pooler;
mod settings;
mod urls;

use crate::cli_support::{command, finish, folder};

/// Whether `lqrouter check` passes with this config, and all that it prints.
async fn check(config: &str) -> (bool, String) {
    let ended = finish(&mut command(folder(&[("config.toml", config)]).path(), &["check"]), "").await;
    (ended.code == Some(0), ended.out + &ended.err)
}

fn node_config(url: &str) -> String {
    format!("[cluster]\nurl = '{url}'\n")
}

async fn accepts(url: &str) {
    let (passed, text) = check(&node_config(url)).await;
    assert!(passed, "{url}: {text}");
}

async fn refuses(url: &str, why: &str) {
    let (passed, text) = check(&node_config(url)).await;
    assert!(
        !passed && text.contains(why) && !text.contains("s3cret"),
        "{url}: {text}"
    );
}
