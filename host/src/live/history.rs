//! Reads the state of mortise's controller, and the history that it keeps in a ConfigMap.

use kube::api::ListParams;
use mortise_engine::cluster::{Purpose, Record};
use mortise_engine::input::Input;
use serde::de::IgnoredAny;

use super::pager::Pager;
use super::{ListError, LiveError, Server, Step, find_installation};

/// `named` is the namespace that the user gave, if any.
pub(super) async fn read_controller(
    input: &mut Input,
    server: &Server,
    named: Option<&str>,
) -> Result<(), LiveError> {
    let found = find_installation(&server.client, &server.clock, named).await;
    let (namespace, installation) =
        found.map_err(|error| server.error(Step::Controller, error.into()))?;
    if let Some(installation) = installation {
        if let Some(warning) = installation.wrong_namespace() {
            input.warn(warning);
        }
        input.set_installation(installation);
    }
    let Some(namespace) = namespace else { return Ok(()) };
    let read = read_history(input, server, &namespace).await;
    read.map_err(|error| server.error(Step::History, error))
}

/// Events cover the last hour without the history, so a missing permission is an error only if the
/// history itself is what the user asked for.
async fn read_history(
    input: &mut Input,
    server: &Server,
    namespace: &str,
) -> Result<(), ListError> {
    let path = format!("/api/v1/namespaces/{namespace}/configmaps");
    let parameters = ListParams::default().fields(&format!("metadata.name={}", Record::CONFIG_MAP));
    let mut pager = Pager::new(&server.client, path, parameters);
    loop {
        match pager.next_page::<IgnoredAny>().await {
            Ok(Some(page)) => input.add_page(&server.url, &page.text).map_err(ListError::Object)?,
            Ok(None) => return Ok(()),
            Err(kube::Error::Api(status)) if status.code == 403 => {
                if input.purpose() == Purpose::History {
                    return Err(ListError::HistoryForbidden(status));
                }
                if input.needs_history() {
                    input.warn(format!(
                        "may not list the ConfigMap {}, so rate limits may miss earlier \
                         disruptions; grant `list` on it",
                        Record::CONFIG_MAP
                    ));
                }
                return Ok(());
            }
            Err(error) => return Err(error.into()),
        }
    }
}
