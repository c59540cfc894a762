//! Lists the objects that a snapshot is made of.
//!
//! A list that fails is an error, because a plan from a part of the objects would be wrong. The
//! exceptions are in `read_objects`.

use kube::api::ListParams;
use mortise_engine::cluster::PolicyKind;
use mortise_engine::cluster::{Kind, Purpose};
use mortise_engine::input::{Input, KARPENTER_LABEL, Resource};
use serde::de::IgnoredAny;

use super::installation::is_served;
use super::pager::{PAGE_SIZE, Pager};
use super::{Connection, ListError, LiveError, Server, Step, is_gate_served};

/// Returns the resources that describe new nodes and that may not be listed.
pub(super) async fn read_objects(
    input: &mut Input,
    server: &Server,
    connection: &Connection,
    mut progress: impl FnMut(&str, usize),
) -> Result<Vec<&'static Resource>, LiveError> {
    if connection.only_machines {
        input.note_pods_left_out();
    }
    let url = &server.url;
    let mut forbidden = Vec::new();
    for resource in &Resource::ALL {
        let Resource { kind, plural, group } = *resource;
        if !is_wanted(kind, connection, input) {
            continue;
        }
        let mut parameters = ListParams::default().limit(PAGE_SIZE);
        // Karpenter's own pods are still listed, since they tell its version.
        let only_karpenter = connection.only_machines && kind == Kind::Pod;
        if only_karpenter {
            let (key, value) = KARPENTER_LABEL;
            parameters = parameters.labels(&format!("{key}={value}"));
        }
        let step = Step::Objects { plural };
        let mut pager = Pager::new(&server.client, resource.path(), parameters);
        let mut count = 0;
        let listed = loop {
            match pager.next_page::<IgnoredAny>().await {
                Ok(Some(page)) => {
                    let added = input.add_page(url, &page.text);
                    added.map_err(|fault| server.error(step, ListError::Object(fault)))?;
                    count += page.items.len();
                    progress(plural, count);
                }
                Ok(None) => break Ok(()),
                Err(error) => break Err(error),
            }
        };
        let Err(error) = listed else { continue };
        let code = if let kube::Error::Api(status) = &error { Some(status.code) } else { None };
        // A plan can allow for a kind that is missing as a whole, but not for a part of one.
        let has_none = count == 0;
        match code {
            Some(403) if has_none && (kind.is_volume() || only_karpenter) => {}
            Some(403) if has_none && kind.is_for_successors() => {
                if input.starts_successors {
                    input.warn(format!("may not list {plural} at {url}, so this answer may be wrong about which pods' successors start first; grant `list` on them"));
                }
            }
            Some(403) if kind == Kind::Gate => {
                if is_gate_served(&server.client).await {
                    input.warn(format!(
                        "may not list {plural}.{group} at {url}, so pauses are missing from this \
                         answer; grant `list` on them"
                    ));
                }
            }
            Some(404) if kind == Kind::Gate || has_none && kind.may_be_unserved() => {}
            Some(403) if has_none && kind.is_for_launches() => {
                if kind == Kind::EC2NodeClass && connection.node_classes {
                    input.warn(format!(
                        "may not list {plural} at {url}, so the kubelet's shutdown settings are \
                         unknown"
                    ));
                }
                forbidden.push(resource);
            }
            _ => return Err(server.error(step, ListError::Request { error: error.into(), group })),
        }
    }
    if !connection.only_machines {
        read_policies(input, server).await?;
    }
    Ok(forbidden)
}

/// No plan rests on these objects, so a kind that cannot be listed is no error.
async fn read_policies(input: &mut Input, server: &Server) -> Result<(), LiveError> {
    for kind in PolicyKind::ALL {
        let step = Step::Objects { plural: kind.plural() };
        let mut pager =
            Pager::new(&server.client, kind.path(), ListParams::default().limit(PAGE_SIZE));
        loop {
            match pager.next_page::<IgnoredAny>().await {
                Ok(Some(page)) => input
                    .add_page(&server.url, &page.text)
                    .map_err(|fault| server.error(step, ListError::Object(fault)))?,
                Ok(None) => break,
                Err(kube::Error::Api(status)) if matches!(status.code, 403 | 404) => {
                    if status.code == 403 && is_served(&server.client, kind).await {
                        input.warn(format!("may not list {}, so this answer cannot tell whether it leaves out a policy; grant `list` on them", kind.plural()));
                    }
                    break;
                }
                Err(error) => return Err(server.error(step, error.into())),
            }
        }
    }
    Ok(())
}

fn is_wanted(kind: Kind, connection: &Connection, input: &Input) -> bool {
    let purpose = input.purpose();
    match kind {
        Kind::Deployment | Kind::Service if purpose == Purpose::Lint => true,
        Kind::Deployment | Kind::Service => {
            !connection.only_machines && (input.starts_successors || purpose == Purpose::Dump)
        }
        Kind::EC2NodeClass => connection.node_classes || connection.wants_prices(),
        Kind::Event if purpose == Purpose::History => true,
        _ => !connection.only_machines || kind.is_written() || kind == Kind::Pod,
    }
}
