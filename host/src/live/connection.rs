//! Chooses the cluster, by kubectl's rules, and says what to read of it.

use std::path::PathBuf;
use std::time::Duration;

use kube::config::{InClusterError, KubeConfigOptions, Kubeconfig, KubeconfigError};
use mortise_engine::input::causes;

/// Which cluster to read. The default follows kubectl's rules.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Connection {
    /// The file to read in place of `KUBECONFIG` and `~/.kube/config`.
    pub kubeconfig: Option<PathBuf>,
    /// The context to use in place of the current context.
    pub context: Option<String>,
    /// Leave out PDBs, Events, volumes and all pods but Karpenter's. Budgets need none of them.
    pub only_machines: bool,
    /// Also read `EC2NodeClass`es, for the kubelet's shutdown settings.
    pub node_classes: bool,
    /// Do not ask Karpenter for its prices. Only a plan needs them.
    pub without_prices: bool,
    /// Look for no controller, and leave out its history.
    pub without_history: bool,
    /// Fetch no fact. Only plugins need them.
    pub without_facts: bool,
    /// The controller's namespace, for a cluster whose Gate names none.
    pub namespace: Option<String>,
}

/// Why no client could be set up. Each message includes its causes, so none has a `source`.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ConnectionError {
    #[error("the kubeconfig {} cannot be read: {error}", path.display())]
    Unreadable { path: PathBuf, error: std::io::Error },
    #[error("the kubeconfig {} cannot be used: {}", path.display(), causes(error))]
    Invalid { path: PathBuf, error: Box<KubeconfigError> },
    #[error("no cluster is configured: choose one with KUBECONFIG or --context")]
    NoContext,
    #[error("{}", mortise_engine::spelling::unknown("context", name, known))]
    UnknownContext { name: String, known: Vec<String> },
    #[error("{}", causes(.0))]
    UnusableContext(Box<KubeconfigError>),
    #[error("{}", causes(.0))]
    InCluster(InClusterError),
    #[error("cannot connect to {server}: {}", causes(error))]
    Client { server: String, error: Box<kube::Error> },
}

impl Connection {
    pub(super) fn wants_prices(&self) -> bool {
        !self.without_prices && !self.only_machines
    }

    /// The pod's service account is used only where there is no kubeconfig at all, so that a broken
    /// one never leads to another cluster.
    pub(crate) async fn config(&self) -> Result<kube::Config, ConnectionError> {
        let listed = std::env::var_os("KUBECONFIG").filter(|paths| !paths.is_empty());
        let mut paths: Vec<PathBuf> = match (&self.kubeconfig, &listed) {
            (Some(path), _) => vec![path.clone()],
            (None, Some(paths)) => std::env::split_paths(paths).collect(),
            (None, None) => {
                std::env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect()
            }
        };
        // A missing file is an error only if the user named it with the flag.
        if self.kubeconfig.is_none() {
            paths.retain(|path| path.exists());
        }
        let in_pod = paths.is_empty()
            && listed.is_none()
            && std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
        let merged = merge_kubeconfigs(paths)?;
        let context = self.context.as_ref().or(merged.current_context.as_ref());
        let mut config = match context.filter(|name| !name.is_empty()).cloned() {
            None if in_pod => kube::Config::incluster().map_err(ConnectionError::InCluster)?,
            None => return Err(ConnectionError::NoContext),
            Some(name) if merged.contexts.iter().all(|context| context.name != name) => {
                let known = merged.contexts.into_iter().map(|context| context.name).collect();
                return Err(ConnectionError::UnknownContext { name, known });
            }
            context => {
                let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
                kube::Config::from_custom_kubeconfig(merged, &options)
                    .await
                    .map_err(|error| ConnectionError::UnusableContext(error.into()))?
            }
        };
        config.connect_timeout = Some(Duration::from_secs(10));
        config.read_timeout = Some(Duration::from_secs(120));
        Ok(config)
    }
}

fn merge_kubeconfigs(paths: Vec<PathBuf>) -> Result<Kubeconfig, ConnectionError> {
    let mut merged = Kubeconfig::default();
    for path in paths {
        if let Err(error) = std::fs::metadata(&path) {
            return Err(ConnectionError::Unreadable { path, error });
        }
        merged = Kubeconfig::read_from(&path)
            .and_then(|next| merged.merge(next))
            .map_err(|error| ConnectionError::Invalid { path, error: error.into() })?;
    }
    Ok(merged)
}
