//! Small plugins in WebAssembly text, so that one that misbehaves takes a line and no toolchain.

use std::fmt::Write;

use super::ROOT;

/// The bodies of a core module's exports. In each, `«text»` stands for a string's address and
/// length, and `(call $fail «why»)` makes the call return an error.
#[derive(Clone, Default)]
pub struct Guest {
    /// Imports, which have to come first.
    pub imports: &'static str,
    /// Further functions, memories, tables and globals.
    pub extras: &'static str,
    /// What it also does when the host has it allocate.
    pub allocating: &'static str,
    pub describe: &'static str,
    pub configure: &'static str,
    pub reasons: &'static str,
    pub veto: &'static str,
    pub score: &'static str,
    pub prepare: &'static str,
    /// Of the plugin interface, where it is not the host's.
    pub version: Option<&'static str>,
    /// WIT for imports that are not the plugin interface's: a package with a world `extra`.
    pub other_wit: &'static str,
}

const PROPOSES: &str = "(call $register_reason (local.get $registration) «Test»)";
const VETOES: &str = "(call $register_veto (local.get $registration) «Drifted»)";

const TEMPLATE: &str = r#"(module
  (import "{setup}" "[method]description.settings-schema" (func $schema (param i32 i32 i32)))
  (import "{setup}" "[method]registration.propose" (func $register_reason (param i32 i32 i32)))
  (import "{setup}" "[method]registration.veto" (func $register_veto (param i32 i32 i32)))
  (import "{setup}" "[method]registration.score" (func $register_score (param i32)))
  (import "{setup}" "[method]registration.read-field" (func $register_field (param i32 i32 i32)))
  (import "{setup}" "[resource-drop]description" (func $drop_description (param i32)))
  (import "{setup}" "[resource-drop]registration" (func $drop_registration (param i32)))
  (import "{answers}" "[method]proposals.propose" (func $propose (param i32 i32 i32 i32 i32)))
  (import "{answers}" "[method]ruling.deny" (func $deny_until (param i32 i32 i32 i32 i64)))
  (import "{answers}" "[method]rating.set" (func $rate (param i32 i32)))
  (import "{answers}" "[resource-drop]proposals" (func $drop_proposals (param i32)))
  (import "{answers}" "[resource-drop]ruling" (func $drop_ruling (param i32)))
  (import "{answers}" "[resource-drop]rating" (func $drop_rating (param i32)))
  (import "{answers}" "[resource-drop]checklist" (func $drop_checklist (param i32)))
  (import "{answers}" "[method]checklist.wait" (func $wait (param i32 i32 i32 i64)))
  (import "{setup}" "[method]registration.prepare" (func $register_prepare (param i32 i32 i32)))
  (import "{cluster}" "[method]evaluation.now" (func $now (param i32) (result i64)))
  (import "{cluster}" "[method]node.field" (func $node_field (param i32 i32 i32 i32)))
  (import "{cluster}" "[constructor]selector" (func $new_selector (result i32)))
  (import "{cluster}" "[method]selector.exists" (func $selector_exists (param i32 i32 i32) (result i32)))
  (import "{cluster}" "[resource-drop]evaluation" (func $drop_evaluation (param i32)))
  (import "{cluster}" "[resource-drop]node" (func $drop_node (param i32)))
  (import "{log}" "debug" (func $debug (param i32 i32)))
  (import "{log}" "warn" (func $warn (param i32 i32)))
  {imports}
  (memory $memory (export "memory") 16)
  (global $free (mut i32) (i32.const 65536))
  (global $calls (mut i32) (i32.const 0))
  {extras}
  (func (export "cabi_realloc") (param i32 i32 i32) (param $size i32) (result i32)
    {allocating} (global.get $free)
    (global.set $free (i32.and (i32.add (i32.add (global.get $free) (local.get $size)) (i32.const 7)) (i32.const -8))))
  (func $deny (param i32 i32 i32) (call $deny_until (local.get 0) (local.get 1) (local.get 2) (i32.const 0) (i64.const 0)))
  (func $fail (param i32 i32)
    (i32.store (i32.const 0) (i32.const 1)) (i32.store (i32.const 4) (local.get 0)) (i32.store (i32.const 8) (local.get 1)))
  (func $begin
    (i32.store (i32.const 0) (i32.const 0)) (global.set $calls (i32.add (global.get $calls) (i32.const 1))))
  (func $end (param $evaluation i32) (param $node i32) (result i32)
    (call $drop_evaluation (local.get $evaluation)) (call $drop_node (local.get $node)) (i32.const 0))
  (func (export "{plugin}#describe") (param $description i32)
    {describe} (call $drop_description (local.get $description)))
  (func (export "{plugin}#configure") (param i32 i32) (param $registration i32) (result i32)
    {configure} (call $drop_registration (local.get $registration)) (i32.const 0))
  (func (export "{reasons}#reasons") (param $evaluation i32) (param $node i32) (param $answer i32) (result i32)
    (call $begin) {reasons_body}
    (call $drop_proposals (local.get $answer)) (call $end (local.get $evaluation) (local.get $node)))
  (func (export "{veto}#veto") (param $evaluation i32) (param $node i32) (param i32 i32) (param $answer i32) (result i32)
    (call $begin) {veto_body}
    (call $drop_ruling (local.get $answer)) (call $end (local.get $evaluation) (local.get $node)))
  (func (export "{score}#score") (param $evaluation i32) (param $node i32) (param i32 i32) (param $answer i32) (result i32)
    (call $begin) {score_body}
    (call $drop_rating (local.get $answer)) (call $end (local.get $evaluation) (local.get $node)))
  (func (export "{prepare}#prepare") (param $evaluation i32) (param $node i32) (param i32 i32) (param $answer i32) (result i32)
    (call $begin) {prepare_body}
    (call $drop_checklist (local.get $answer)) (call $end (local.get $evaluation) (local.get $node)))
"#;

impl Guest {
    /// One that registers a veto on `Drifted`.
    pub fn vetoing(veto: &'static str) -> Self {
        Self { configure: VETOES, veto, ..Self::default() }
    }

    /// One that registers the reason `Test`.
    pub fn proposing(reasons: &'static str) -> Self {
        Self { configure: PROPOSES, reasons, ..Self::default() }
    }

    /// A core module with its WIT embedded, as wit-bindgen leaves one.
    pub fn build(&self) -> Vec<u8> {
        let version = self.version.unwrap_or("0.1.0");
        let mut module =
            wat::parse_str(self.text(version)).unwrap_or_else(|error| panic!("{error}"));
        let mut embed = |wit: &str, world| {
            let mut resolve = wit_parser::Resolve::default();
            let package = resolve.push_str("guest.wit", wit).unwrap();
            let world = resolve.select_world(&[package], Some(world)).unwrap();
            wit_component::embed_component_metadata(
                &mut module,
                &resolve,
                world,
                wit_component::StringEncoding::UTF8,
            )
            .unwrap();
        };
        embed(&plugin_wit(version), "full-plugin");
        if !self.other_wit.is_empty() {
            embed(self.other_wit, "extra");
        }
        module
    }

    fn text(&self, version: &str) -> String {
        let mut text = TEMPLATE.to_owned();
        for interface in
            ["setup", "answers", "cluster", "log", "plugin", "reasons", "veto", "score", "prepare"]
        {
            text = text.replace(
                &format!("{{{interface}}}"),
                &format!("mortise:plugin/{interface}@{version}"),
            );
        }
        for (slot, body) in [
            ("{imports}", self.imports),
            ("{extras}", self.extras),
            ("{allocating}", self.allocating),
            ("{describe}", self.describe),
            ("{configure}", self.configure),
            ("{reasons_body}", self.reasons),
            ("{veto_body}", self.veto),
            ("{score_body}", self.score),
            ("{prepare_body}", self.prepare),
        ] {
            text = text.replace(slot, body);
        }
        let (mut data, mut address) = (String::new(), 1024);
        while let Some((before, rest)) = text.split_once('«') {
            let (string, after) = rest.split_once('»').unwrap();
            for byte in string.bytes() {
                write!(data, "\\{byte:02x}").unwrap();
            }
            let length = string.len();
            text = format!("{before}(i32.const {address}) (i32.const {length}){after}");
            address += length;
        }
        format!("{text} (data (i32.const 1024) \"{data}\"))")
    }
}

/// All of `wit/` as one text, under any version.
fn plugin_wit(version: &str) -> String {
    let mut wit = format!("package mortise:plugin@{version};\n");
    for file in std::fs::read_dir(format!("{ROOT}/wit")).unwrap() {
        let text = std::fs::read_to_string(file.unwrap().path()).unwrap();
        wit += text.split_once("package mortise:plugin@").unwrap().1.split_once(';').unwrap().1;
    }
    wit
}
