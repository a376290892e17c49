//! Keeps a data folder from being used by any but its own cluster, or its own single node.

use std::path::Path;

use crate::error::{Result, bail};
use crate::store::FolderOwner;

/// A single node that wrote to a cluster's folder would have its commits taken for a rewound log, and dropped.
pub fn refuse_cluster_folder(path: &Path) -> Result<()> {
    if let FolderOwner::Cluster(_) = FolderOwner::of(path)? {
        bail!(
            "The data folder {} belongs to a cluster. Set `cluster.url` or, to run it alone from now on, delete the file CLUSTER in it",
            path.display()
        );
    }
    Ok(())
}

/// Whether a node of the cluster `id`, or of one that is yet to be founded, may use the folder.
pub fn check_owner(path: &Path, owner: &FolderOwner, id: Option<&str>) -> Result<()> {
    let path = path.display();
    match (owner, id) {
        (FolderOwner::Nobody, _) => Ok(()),
        (FolderOwner::SingleNode, _) => bail!(
            "The data folder {path} holds a single node's data. Move that into an empty cluster with `lqrouter cluster import`, or set `storage.path` to an empty folder"
        ),
        (FolderOwner::Cluster(own), Some(id)) if own == id => Ok(()),
        (FolderOwner::Cluster(_), Some(_)) => bail!(
            "The data folder {path} belongs to another cluster than the one at `cluster.url`. Correct the URL, or set `storage.path` to an empty folder"
        ),
        (FolderOwner::Cluster(_), None) => bail!(
            "The data folder {path} belongs to a cluster, but there is none at `cluster.url`. Correct the URL or, if that cluster is lost, make a new one from this folder with `lqrouter cluster import`"
        ),
    }
}
