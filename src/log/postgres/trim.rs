//! Trims the log's old end, by age and by size.

use std::time::Duration;

use super::schema;
use super::settings::Settings;
use crate::error::{Cause, Result};

/// Every node tries, on a connection of its own, and one at a time gets to.
pub async fn keep_trimming(settings: &Settings) {
    let pause = (settings.retention / 4).min(Duration::from_secs(5));
    let sql = format!(
        "SELECT lq.trim({}, {})",
        settings.retention.as_nanos(),
        settings.max_size.min(1 << 62)
    );
    let trim = async || -> Result<()> {
        let mut connection = schema::reconnect(&settings.target).await?;
        loop {
            while connection.value(&sql, 0).await? == "t" {}
            tokio::time::sleep(pause).await;
        }
    };
    loop {
        tokio::time::sleep(pause).await;
        // An absence is reported by the committer.
        if let Err(error) = trim().await
            && *error.cause() != Cause::Unavailable
        {
            tracing::warn!(%error, "could not trim the cluster's log");
        }
    }
}
