//! Grows a scenario to the size of a real cluster, to see what a plugin uses there.

use serde_json::Value;

/// How many nodes and pods a cluster has.
#[derive(Debug, Clone, Copy, serde::Serialize, schemars::JsonSchema)]
pub struct Size {
    /// The number of nodes.
    pub nodes: u32,
    /// The number of pods on all of them together.
    pub pods: u32,
}

/// The fields of a Node, a NodeClaim or a pod that have the name of the node.
const NODE_NAME_POINTERS: [&str; 7] = [
    "/metadata/name",
    "/metadata/labels/kubernetes.io~1hostname",
    "/spec/providerID",
    "/spec/nodeName",
    "/spec/nodeSelector/kubernetes.io~1hostname",
    "/status/providerID",
    "/status/nodeName",
];

/// A managed node of the scenario, of which copies are made.
struct Template<'a> {
    node: &'a Value,
    claim: &'a Value,
    pods: Vec<&'a Value>,
}

impl Template<'_> {
    fn has(&self, object: &Value) -> bool {
        object == self.node || object == self.claim || self.pods.contains(&object)
    }
}

/// Returns a dump in which copies replace the managed nodes and their pods.
///
/// Returns `None` if the scenario has no node to copy, or no pod although `size` asks for some.
pub(super) fn grown(objects: &[Value], size: Size) -> Option<String> {
    let templates = templates(objects);
    let copies = || (0..size.nodes).zip(templates.iter().cycle());
    // A node that is empty in the scenario stays so, and the pods are spread evenly over the others.
    let mut hosts_left = copies().filter(|(_, template)| !template.pods.is_empty()).count() as u32;
    let mut pods_left = size.pods;
    if templates.is_empty() || (hosts_left == 0 && pods_left > 0) {
        return None;
    }

    let mut lines = Vec::new();
    for object in objects {
        if !templates.iter().any(|template| template.has(object)) {
            lines.push(object.to_string());
        }
    }
    for (node_number, template) in copies() {
        lines.push(copy_for_node(template.node, node_number).to_string());
        lines.push(copy_for_node(template.claim, node_number).to_string());
        if template.pods.is_empty() {
            continue;
        }
        let count = pods_left / hosts_left;
        pods_left -= count;
        hosts_left -= 1;
        for (pod_number, pod) in (0..count).zip(template.pods.iter().cycle()) {
            let mut pod = copy_for_node(pod, node_number);
            append_number(&mut pod, "/metadata/name", pod_number);
            lines.push(pod.to_string());
        }
    }
    Some(lines.join("\n"))
}

fn templates(objects: &[Value]) -> Vec<Template<'_>> {
    let of_kind = |kind: &'static str| objects.iter().filter(move |object| object["kind"] == kind);
    let mut templates = Vec::new();
    for node in of_kind("Node") {
        let claim = of_kind("NodeClaim")
            .find(|claim| claim["status"]["providerID"] == node["spec"]["providerID"]);
        let Some(claim) = claim else { continue };
        let pods = of_kind("Pod").filter(|pod| pod["spec"]["nodeName"] == node["metadata"]["name"]);
        templates.push(Template { node, claim, pods: pods.collect() });
    }
    templates
}

fn copy_for_node(object: &Value, node_number: u32) -> Value {
    let mut copy = object.clone();
    for pointer in NODE_NAME_POINTERS {
        append_number(&mut copy, pointer, node_number);
    }
    copy
}

fn append_number(object: &mut Value, pointer: &str, number: u32) {
    if let Some(Value::String(text)) = object.pointer_mut(pointer) {
        *text += &format!("-{number}");
    }
}
