//! The worst that a plugin can do.

use mortise::plan::LogLine;

use crate::support::*;

/// The guest runs beside a sound plugin, which has to go on.
fn beside_a_sound_plugin(guest: &Guest, options: &str) -> Scenario {
    let sound = Guest {
        configure: "(call $register_veto (local.get $registration) «Empty»)",
        ..Guest::vetoing("(call $deny (local.get $answer) «no»)")
    };
    let labelled = node("n")
        .drifted()
        .annotate("kubectl.kubernetes.io/last-applied-configuration", "secret")
        .annotate("team", "a");
    cluster![pool("general"), labelled, node("idle").empty()]
        .guest(guest)
        .file("sound.wasm", sound.build())
        .config(&format!("plugins: [{{name: guest, use: guest.wasm, {options}}}, {{name: sound, use: sound.wasm}}]"))
}

const TIGHT: &str = "limits: {fuel: 5M, memory: 8Mi}";

#[track_caller]
fn crash(guest: &Guest) -> String {
    let plan = beside_a_sound_plugin(guest, TIGHT).plan();
    assert_eq!(plan.of("n"), "blocked Drifted: plugin-error guest");
    assert_eq!(plan.of("idle"), "blocked Empty: plugin-veto sound");
    plan.error_of("guest").into()
}

#[track_caller]
fn refusal(guest: &Guest) -> String {
    let error = beside_a_sound_plugin(guest, TIGHT).error();
    assert_has(&error, &["mortise.yaml:2:", "plugin \"guest\""]);
    error
}

#[test]
fn an_endless_loop_runs_out_of_fuel_in_a_hook_and_at_start() {
    assert_has(&crash(&Guest::vetoing("(loop (br 0))")), &["fuel of 5000000"]);
    assert_has(
        &refusal(&Guest {
            extras: "(func $spin (loop (br 0))) (start $spin)",
            ..Guest::vetoing("")
        }),
        &["fuel"],
    );
    assert_has(&refusal(&Guest { describe: "(loop (br 0))", ..Guest::vetoing("") }), &["fuel"]);
}

fn drifted_nodes(count: usize) -> Scenario {
    cluster![pool("general")]
        .with_all((0..count).map(|number| node(&format!("n{number}")).drifted()))
}

#[test]
fn fuel_is_for_the_whole_pass() {
    let burn = Guest::vetoing("(memory.fill (i32.const 500000) (i32.const 0) (i32.const 400000))");
    let limited = |count| {
        drifted_nodes(count)
            .guest(&burn)
            .config("plugins: [{name: guest, use: guest.wasm, limits: {fuel: 1M}}]")
            .plan()
    };
    assert_eq!((limited(2).picked().len(), limited(3).picked().len()), (2, 0));
}

#[test]
fn the_default_fuel_grows_with_the_cluster() {
    let endless = drifted_nodes(3)
        .guest(&Guest::vetoing("(loop (br 0))"))
        .config("plugins: [{name: guest, use: guest.wasm}]");
    assert_has(endless.plan().error_of("guest"), &["fuel of 512750000"]);
}

#[test]
fn the_fuel_that_is_used_does_not_depend_on_how_long_it_takes() {
    let busy = Guest::vetoing(
        "(loop (drop (call $now (local.get $evaluation))) (global.set $calls (i32.add (global.get $calls) (i32.const 1)))
           (br_if 0 (i32.lt_u (global.get $calls) (i32.const 100000))))",
    );
    let fuel = [(); 3].map(|()| beside_a_sound_plugin(&busy, "").plan().plan.plugins[0].usage.fuel);
    assert!(fuel[0] > 10_000_000);
    assert_eq!(fuel, [fuel[0]; 3]);
}

#[test]
fn the_time_limit_leaves_no_plan_at_all() {
    for mode in ["enforce", "shadow"] {
        let options = format!("mode: {mode}, limits: {{fuel: 1E, time: 1s}}");
        let error = beside_a_sound_plugin(&Guest::vetoing("(loop (br 0))"), &options).error();
        assert_has(&error, &["plugin \"guest\" ran for more than 1s", "no plan"]);
    }
}

#[test]
fn memories_and_tables_share_one_limit() {
    let limit = "more memory than its limit of 8Mi";
    assert_has(
        &crash(&Guest::vetoing("(loop (drop (memory.grow (i32.const 1))) (br 0))")),
        &[limit],
    );
    let many = Guest {
        extras: "(memory $a 0) (memory $b 0) (memory $c 0)",
        ..Guest::vetoing(
            "(drop (memory.grow $a (i32.const 50))) (drop (memory.grow $b (i32.const 50))) (drop (memory.grow $c (i32.const 50)))",
        )
    };
    assert_has(&crash(&many), &[limit]);
    let table = Guest {
        extras: "(table $t 0 funcref)",
        ..Guest::vetoing("(loop (drop (table.grow $t (ref.null func) (i32.const 100000))) (br 0))")
    };
    assert_has(&crash(&table), &[limit]);
    assert_has(&refusal(&Guest { extras: "(memory $large 1000)", ..Guest::vetoing("") }), &[limit]);
}

#[test]
fn what_the_host_holds_for_a_plugin_counts_as_its_memory() {
    let hoard = Guest::vetoing(
        "(loop (drop (call $selector_exists (call $new_selector) (i32.const 70000) (i32.const 100000))) (br 0))",
    );
    let plan = beside_a_sound_plugin(&hoard, "limits: {memory: 8Mi}").plan();
    assert_has(plan.error_of("guest"), &["more memory than its limit"]);
}

#[test]
fn deep_recursion_overflows_only_the_guests_stack() {
    assert_has(
        &crash(&Guest { extras: "(func $again (call $again))", ..Guest::vetoing("(call $again)") }),
        &["stack overflowed"],
    );
}

#[test]
fn a_huge_result_is_refused() {
    assert_has(
        &crash(&Guest::vetoing("(call $fail (i32.const 0) (i32.const 1000000))")),
        &["more than 256 KiB"],
    );
    assert_has(
        &crash(&Guest::vetoing(
            "(call $deny (local.get $answer) (i32.const 0) (i32.const 1000000))",
        )),
        &["more than 256 KiB"],
    );
}

#[test]
fn a_long_message_is_cut() {
    let long =
        Guest::vetoing("(call $deny (local.get $answer) (i32.const 70000) (i32.const 9000))");
    assert_eq!(beside_a_sound_plugin(&long, "").plan().why("n").len(), "guest: …".len() + 1000);
}

#[test]
fn a_flood_of_logs_or_host_calls_runs_out_of_fuel() {
    let flood = Guest::vetoing("(loop (call $debug «again») (call $warn «once») (br 0))");
    assert_has(
        &crash(&Guest::vetoing("(loop (drop (call $now (local.get $evaluation))) (br 0))")),
        &["fuel"],
    );
    assert_has(&crash(&flood), &["fuel"]);
}

#[test]
fn the_log_of_a_flood_is_capped_and_has_each_warning_once() {
    let flood = Guest::vetoing("(loop (call $debug «again») (call $warn «once») (br 0))");
    let log = beside_a_sound_plugin(&flood, TIGHT).plan().plan.plugins.remove(0).usage.log;
    assert_eq!(log.len(), 1002);
    assert_eq!(log.iter().filter(|line| matches!(line, LogLine::Warning(_))).count(), 1);
}

const READS_ANNOTATIONS: &str = "(call $register_veto (local.get $registration) «Drifted») (call $register_field (local.get $registration) «node:/metadata/annotations»)";

#[test]
fn a_field_is_read_only_if_it_is_registered_and_granted() {
    let echo = "(call $node_field (local.get $node) «node:/metadata/annotations» (i32.const 16))
        (call $deny (local.get $answer) (i32.load (i32.load (i32.const 16))) (i32.load offset=4 (i32.load (i32.const 16))))";
    let guest = Guest { configure: READS_ANNOTATIONS, ..Guest::vetoing(echo) };
    assert_eq!(
        beside_a_sound_plugin(&guest, "allowFields: ['node:/metadata']").plan().why("n"),
        r#"guest: {"team":"a"}"#
    );
    assert_has(
        &refusal(&guest),
        &["not granted", r#"allowFields: ["node:/metadata/annotations"]"#],
    );
    assert_has(
        &beside_a_sound_plugin(&guest, "allowFields: ['node:/metadata/annotations/team']").error(),
        &["not granted"],
    );
    assert_has(&crash(&Guest::vetoing(echo)), &["node:/metadata/annotations", "did not register"]);
    let late = Guest {
        veto: "(call $node_field (local.get $node) «node:/spec» (i32.const 16))",
        ..guest
    };
    assert_has(
        beside_a_sound_plugin(&late, "allowFields: ['node:/*']").plan().error_of("guest"),
        &["did not register"],
    );
}

#[test]
fn a_proposed_reason_must_be_registered() {
    for reasons in [
        "(call $propose (local.get $answer) «Other» «»)",
        "(call $propose (local.get $answer) «Expired» «»)",
    ] {
        let plan = beside_a_sound_plugin(&Guest::proposing(reasons), "").plan();
        assert_has(plan.error_of("guest"), &["which it did not register"]);
        assert_eq!(
            [plan.of("n"), plan.of("idle")],
            ["disrupt Drifted", "blocked Empty: plugin-veto sound"]
        );
    }
}

#[test]
fn a_reserved_or_malformed_reason_cannot_be_registered() {
    let registering = |configure| refusal(&Guest { configure, ..Guest::default() });
    assert_has(
        &registering("(call $register_reason (local.get $registration) «Expired»)"),
        &["Karpenter's own"],
    );
    assert_has(
        &registering("(call $register_reason (local.get $registration) «DRIFTED»)"),
        &["Karpenter's own"],
    );
    assert_has(
        &registering("(call $register_reason (local.get $registration) «too old»)"),
        &["letters and digits"],
    );
    assert_has(
        &registering("(call $register_veto (local.get $registration) «Interrupted»)"),
        &["forceful"],
    );
}

#[test]
fn terminal_escapes_stay_text_in_every_format() {
    let guest = Guest::vetoing(
        "(call $deny (local.get $answer) «\u{1b}[2J\u{9b}31m\u{202e}\nerror: forged») (call $warn «\u{1b}]0;title\u{7}»)",
    );
    let folder = beside_a_sound_plugin(&guest, "").with(node("\u{1b}[1mbold").empty()).folder();
    for format in ["table", "wide", "json", "yaml"] {
        let mut command = folder
            .command(&format!("plan -f cluster.json --config mortise.yaml --at {NOW} -o {format}"));
        let Run { stdout, stderr, .. } = Run::of(command.env("CLICOLOR_FORCE", "1"));
        let all = stdout + &stderr;
        assert_has(&all, &["[2J", "]0;title", "[1mbold"]);
        for raw in [
            "\u{1b}[2J",
            "\u{9b}",
            "\u{202e}",
            "\nerror: forged",
            "\u{1b}]",
            "\u{7}",
            "\u{1b}[1mbold",
        ] {
            assert!(!all.contains(raw), "{raw:?} is in {format}: {all}");
        }
    }
}

#[test]
fn a_file_that_is_no_plugin_is_refused_with_the_cause() {
    let whole = Guest::vetoing("").build();
    let component = std::fs::read(format!("{ROOT}/host/assets/plugins/prefer.wasm")).unwrap();
    let wat = |text| wat::parse_str(text).unwrap();
    for (bytes, cause) in [
        (Vec::new(), "not a WebAssembly binary"),
        (b"(component)".to_vec(), "not a WebAssembly binary"),
        (whole[..whole.len() / 2].to_vec(), "damaged"),
        (component[..component.len() / 2].to_vec(), "damaged or cut off"),
        ([&whole[..], &vec![0; 64 << 20]].concat(), "larger than a plugin may be"),
        (wat("(module (func (export \"_start\")))"), "made for something else"),
        (wat("(module (import \"wapc\" \"__guest_request\" (func)))"), "made for something else"),
        (wat("(component)"), "made for something else"),
    ] {
        let error = beside_a_sound_plugin(&Guest::default(), "").file("guest.wasm", bytes).error();
        assert_has(&error, &["plugin \"guest\"", "guest.wasm", cause]);
    }
}

#[test]
fn a_newer_interface_is_refused() {
    for version in ["0.1.99", "0.2.0", "1.0.0"] {
        assert_has(
            &refusal(&Guest { version: Some(version), ..Guest::vetoing("") }),
            &[version, "upgrade mortise"],
        );
    }
}

#[test]
fn a_schema_cannot_lead_the_host_to_a_file() {
    let file = Guest {
        describe: r#"(call $schema (local.get $description) «{"$ref": "file:///no/such/schema.json"}»)"#,
        ..Guest::vetoing("")
    };
    assert_has(&refusal(&file), &["schema is not valid", "not a pointer into the schema"]);
}

#[test]
fn a_schema_cannot_lead_the_host_in_circles() {
    let circle = Guest {
        describe: r##"(call $schema (local.get $description) «{"$ref": "#"}»)"##,
        ..Guest::vetoing("")
    };
    assert_has(&refusal(&circle), &["cycle"]);
}

#[test]
fn a_schema_cannot_make_the_host_work_for_ever() {
    let level = |number: u32| {
        let next = json!({"$ref": format!("#/$defs/{}", number + 1)});
        (number.to_string(), if number < 40 { json!({"allOf": [next, next]}) } else { json!({}) })
    };
    let schema = json!({"$ref": "#/$defs/0", "$defs": (0..=40).map(level).collect::<Value>()});
    let describe = format!("(call $schema (local.get $description) «{schema}»)").leak();
    assert_has(
        &refusal(&Guest { describe, ..Guest::vetoing("") }),
        &["too large once its references"],
    );
}

#[test]
fn a_guest_cannot_shake_off_what_the_host_charges() {
    let fuel_of = |allocating| {
        let veto =
            "(call $node_field (local.get $node) «node:/metadata/annotations» (i32.const 16))";
        let guest = Guest { configure: READS_ANNOTATIONS, allocating, ..Guest::vetoing(veto) };
        beside_a_sound_plugin(&guest, "allowFields: ['node:/*']").plan().plan.plugins[0].usage.fuel
    };
    assert!(fuel_of("(drop (memory.grow (i32.const 0)))") > fuel_of("") + 200);
    assert_has(
        &crash(&Guest::vetoing("(loop (drop (memory.grow (i32.const 0))) (br 0))")),
        &["fuel"],
    );
}

#[test]
fn a_time_beyond_any_plan_counts_as_none() {
    let never = Guest::vetoing(
        "(call $deny_until (local.get $answer) «» (i32.const 1) (i64.const 0x7fffffffffffffff))",
    );
    assert_eq!(
        beside_a_sound_plugin(&never, "").plan().of("n"),
        "blocked Drifted: plugin-veto guest"
    );
}

fn denying_until(time: i64) -> Guest {
    Guest::vetoing(
        format!("(call $deny_until (local.get $answer) «» (i32.const 1) (i64.const {time}))")
            .leak(),
    )
}

#[test]
fn a_time_in_the_wrong_unit_is_told_of() {
    for (factor, unit) in [(1_000, "milli"), (1_000_000, "micro"), (1_000_000_000, "nano")] {
        let expected = format!("2027-03-10T13:00:00Z in {unit}seconds");
        assert_has(&crash(&denying_until(1_804_683_600 * factor)), &[&expected]);
    }
}

#[test]
fn a_far_time_in_no_known_unit_counts_as_none() {
    for never in [1 << 40, 999_999_999_999, 253_402_300_799, i64::MAX / 4] {
        assert_eq!(
            beside_a_sound_plugin(&denying_until(never), "").plan().of("n"),
            "blocked Drifted: plugin-veto guest"
        );
    }
}

#[test]
fn a_duration_in_place_of_a_time_is_told_of() {
    let duration =
        beside_a_sound_plugin(&denying_until(3600), "").ask("plan --config mortise.yaml");
    assert_has(&format!("{duration:?}"), &["give a time, and not a duration"]);
}

#[test]
fn plugins_run_under_a_limit_on_address_space() {
    let folder = Folder::new();
    let plan =
        |limit| folder.shell(&format!("ulimit -v {limit}; mortise plan --example -o json")).json();
    assert_eq!(plan("3000000"), plan("unlimited"));
}

mod slow {
    use super::*;

    #[test]
    fn compiling_is_stopped_and_what_is_no_plugin_is_not_compiled() {
        let loops = format!("{}{}", "loop ".repeat(40_000), "end ".repeat(40_000));
        let folder = Folder::new();
        folder.write("plugin.wasm", Guest::vetoing(loops.clone().leak()).build());
        assert_has(&folder.run("plugin inspect").refused(), &["compiling it was stopped"]);
        folder.write(
            "plugin.wasm",
            wat::parse_str(format!("(component (core module (func {loops})))")).unwrap(),
        );
        assert_has(&folder.run("plugin inspect").refused(), &["made for something else"]);
    }
}
