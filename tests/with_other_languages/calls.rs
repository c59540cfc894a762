//! Writes, in each language, a call of every function that the interface has for reading.

use heck::{ToLowerCamelCase, ToSnakeCase, ToUpperCamelCase};
use wit_parser::{FunctionKind, Resolve};

use crate::support::ROOT;

/// The others answer or register, so each policy calls them itself.
const READING: [&str; 3] = ["cluster", "facts", "time"];

#[derive(Clone, Copy)]
enum Argument {
    Text(&'static str),
    Texts(&'static str),
    Number(u32),
    /// A value that the policy has gathered.
    Given(&'static str),
    Handle(&'static str),
}

#[derive(Clone)]
struct Call {
    interface: String,
    resource: String,
    kind: FunctionKind,
    name: String,
    arguments: Vec<Argument>,
}

/// A function is called as often as its parameter with the most of these needs.
fn samples(resource: &str, function: &str, parameter: &str) -> Vec<Argument> {
    let texts = |all: &[&'static str]| all.iter().copied().map(Argument::Text).collect();
    match (resource, function, parameter) {
        ("evaluation", "fact", _) => texts(&["prices"]),
        ("pod", "field", _) => texts(&["pod:/spec/priority"]),
        ("node", "field", _) => texts(&["node:/spec/providerID"]),
        ("pool", "field", _) => texts(&["nodepool:/metadata/name"]),
        ("fact", _, "name") => texts(&["web", "missing"]),
        (_, _, "name") => texts(&["Ready", "Drifted", "cpu"]),
        (_, _, "key") => texts(&["team", "missing"]),
        (_, _, "namespace") => texts(&["default"]),
        (_, _, "kind") => texts(&["ReplicaSet"]),
        (_, _, "reason") => texts(&["Drifted", "Empty"]),
        (_, _, "pointer") => texts(&["", "/price", "/list", "/list/0", "/missing"]),
        (_, _, "text") => texts(&["1500m", "2027-03-10T13:00:00.5+01:00", "é"]),
        (_, _, "date") => texts(&["2027-03-28", "2027-02-30"]),
        (_, _, "schedule") => texts(&["0 1 * * *", "0 0 30 2 *"]),
        (_, _, "time-zone") => texts(&["Europe/Berlin"]),
        (_, _, "parts") => vec![Argument::Texts("label:team")],
        (_, _, "values") => vec![Argument::Texts("ops")],
        (_, _, "reasons") => vec![Argument::Texts("Drifted")],
        (_, _, "skip") => vec![Argument::Number(0), Argument::Number(1)],
        (_, _, "at-most") => vec![Argument::Number(9)],
        (_, _, "time") => vec![Argument::Given("time")],
        (_, _, "horizon") => vec![Argument::Given("horizon")],
        (_, _, "duration") => vec![Argument::Given("duration")],
        (_, _, "node") => vec![Argument::Handle("node")],
        (_, _, "query") => vec![Argument::Handle("query")],
        (_, _, "selector") => vec![Argument::Handle("selector")],
        _ => panic!("{function} needs samples for its parameter {parameter}"),
    }
}

fn calls() -> Vec<Call> {
    let mut resolve = Resolve::new();
    let (package, _) = resolve.push_dir(format!("{ROOT}/wit")).unwrap();
    let mut calls = Vec::new();
    for interface in READING {
        let functions =
            &resolve.interfaces[resolve.packages[package].interfaces[interface]].functions;
        // The policies make the selector and the query.
        for function in
            functions.values().filter(|each| !matches!(each.kind, FunctionKind::Constructor(_)))
        {
            let resource = function.kind.resource().and_then(|id| resolve.types[id].name.clone());
            let (resource, name) = (resource.unwrap_or_default(), function.item_name());
            let parameters = function.params.iter().filter(|each| each.name != "self");
            let all: Vec<_> = parameters.map(|each| samples(&resource, name, &each.name)).collect();
            calls.extend((0..all.iter().map(Vec::len).max().unwrap_or(1)).map(|turn| Call {
                interface: interface.into(),
                resource: resource.clone(),
                kind: function.kind.clone(),
                name: name.into(),
                arguments: all.iter().map(|each| each[turn % each.len()]).collect(),
            }));
        }
    }
    calls
}

impl Call {
    fn label(&self) -> String {
        let shown = self.arguments.iter().map(|argument| match argument {
            Argument::Number(number) => number.to_string(),
            Argument::Text(text)
            | Argument::Texts(text)
            | Argument::Given(text)
            | Argument::Handle(text) => (*text).into(),
        });
        let owner = if self.resource.is_empty() { &self.interface } else { &self.resource };
        format!("{owner}.{}({})", self.name, shown.collect::<Vec<_>>().join(", "))
    }

    fn written_in(&self, language: &str) -> String {
        let named = |name: &str| match language {
            "go" => name.to_upper_camel_case().replace("Json", "JSON"),
            "ts" => name.to_lower_camel_case(),
            _ => name.to_snake_case(),
        };
        let borrow = if language == "rust" { "&" } else { "" };
        let arguments = self.arguments.iter().map(|argument| match (argument, language) {
            (Argument::Text(text), _) => format!("{text:?}"),
            (Argument::Texts(text), "rust") => format!("&[{text:?}.into()]"),
            (Argument::Texts(text), "go") => format!("[]string{{{text:?}}}"),
            (Argument::Texts(text), _) => format!("[{text:?}]"),
            (Argument::Number(number), _) => number.to_string(),
            (Argument::Given(name), _) => format!("given.{name}"),
            // The policy in Rust has only borrowed the node.
            (Argument::Handle("node"), _) => "given.node".into(),
            (Argument::Handle(name), _) => format!("{borrow}given.{name}"),
        });
        let (name, interface) = (named(&self.name), &self.interface);
        let owner = self.resource.to_upper_camel_case();
        let function = match (&self.kind, language) {
            (FunctionKind::Method(_), _) => {
                format!("given.{}.{name}", self.resource.trim_start_matches("pod-"))
            }
            (_, "go") => format!("mortise.{name}{owner}"),
            (FunctionKind::Static(_), "rust") => format!("{interface}::{owner}::{name}"),
            (FunctionKind::Static(_), _) => format!("{interface}.{owner}.{name}"),
            (_, "rust") => format!("{interface}::{name}"),
            _ => format!("{interface}.{name}"),
        };
        let call = format!("{function}({})", arguments.collect::<Vec<_>>().join(", "));
        // A filter shows only in what it selects.
        match &*self.resource {
            "selector" => format!("given.node.{}({borrow}{call})", named("matches")),
            "pod-query" => format!("given.evaluation.{}({borrow}{call})", named("count-pods")),
            _ => call,
        }
    }
}

/// The file's name in the plugin's folder, and its text.
pub fn file(language: &str) -> (&'static str, String) {
    let (name, head, line, tail) = match language {
        "rust" => (
            "src/calls.rs",
            "use mortise_sdk::bindings::mortise::plugin::{cluster, time};\n\npub(crate) fn all(given: &crate::Given<'_>) {\n",
            "    crate::say(LABEL, CALL);\n",
            "}\n",
        ),
        "go" => (
            "calls.go",
            "package main\n\nimport \"mortise\"\n\nfunc all(given given) {\n",
            "\tsay(LABEL)(CALL)\n",
            "}\n",
        ),
        "python" => (
            "calls.py",
            "from typing import Any\n\nfrom wit_world.imports import cluster, time\n\n\ndef call_all(say: Any, given: Any) -> None:\n",
            "    say(LABEL, lambda: CALL)\n",
            "",
        ),
        _ => (
            "calls.ts",
            "import { cluster, time } from \"./mortise-sdk\";\nimport { type gather, say } from \"./policy\";\n\nexport function all(given: ReturnType<typeof gather>): void {\n",
            "  say(LABEL, () => CALL);\n",
            "}\n",
        ),
    };
    let lines = calls().into_iter().map(|call| {
        line.replace("LABEL", &format!("{:?}", call.label()))
            .replace("CALL", &call.written_in(language))
    });
    (name, format!("{head}{}{tail}", lines.collect::<String>()))
}
