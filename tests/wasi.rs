//! A component may import WASI, and finds nothing of the host in it.

use crate::support::*;

/// The parts of WASI that these guests use, at an older patch version than the host's.
const WIT: &str = "
package test:guest;
world extra {
    import wasi:cli/environment@0.2.0;
    import wasi:clocks/monotonic-clock@0.2.0;
    import wasi:clocks/wall-clock@0.2.0;
    import wasi:filesystem/preopens@0.2.0;
    import wasi:random/random@0.2.0;
    import wasi:random/insecure-seed@0.2.0;
    import wasi:sockets/instance-network@0.2.0;
    import wasi:http/types@0.2.0;
}
package wasi:cli@0.2.0 {
    interface environment { get-environment: func() -> list<tuple<string, string>>; get-arguments: func() -> list<string>; }
}
package wasi:io@0.2.0 { interface poll { resource pollable; } }
package wasi:clocks@0.2.0 {
    interface monotonic-clock { use wasi:io/poll@0.2.0.{pollable}; now: func() -> u64; subscribe-duration: func(when: u64) -> pollable; }
    interface wall-clock { record datetime { seconds: u64, nanoseconds: u32 } now: func() -> datetime; }
}
package wasi:filesystem@0.2.0 {
    interface types { resource descriptor; }
    interface preopens { use types.{descriptor}; get-directories: func() -> list<tuple<descriptor, string>>; }
}
package wasi:random@0.2.0 {
    interface random { get-random-u64: func() -> u64; get-random-bytes: func(len: u64) -> list<u8>; }
    interface insecure-seed { insecure-seed: func() -> tuple<u64, u64>; }
}
package wasi:sockets@0.2.0 {
    interface network { resource network; }
    interface instance-network { use network.{network}; instance-network: func() -> network; }
}
package wasi:http@0.2.0 { interface types { resource fields { constructor(); } } }
";

fn asking(imports: &'static str, veto: &'static str) -> Scenario {
    let guest = Guest { imports, other_wit: WIT, ..Guest::vetoing(veto) };
    cluster![pool("general"), node("n").drifted()]
        .guest(&guest)
        .config("plugins: [{name: guest, use: guest.wasm, limits: {fuel: 5M}}]")
}

#[test]
fn there_are_no_files_no_environment_and_no_arguments() {
    let imports = r#"
        (import "wasi:cli/environment@0.2.0" "get-environment" (func $environment (param i32)))
        (import "wasi:cli/environment@0.2.0" "get-arguments" (func $arguments (param i32)))
        (import "wasi:filesystem/preopens@0.2.0" "get-directories" (func $directories (param i32)))"#;
    let veto = "(call $environment (i32.const 16)) (call $arguments (i32.const 24)) (call $directories (i32.const 32))
        (if (i32.eqz (i32.or (i32.load (i32.const 20)) (i32.or (i32.load (i32.const 28)) (i32.load (i32.const 36)))))
            (then (call $deny (local.get $answer) «all three are empty»)))";
    assert_eq!(asking(imports, veto).plan().why("n"), "guest: all three are empty");
}

#[test]
fn the_clocks_stand_still_at_the_time_of_the_plan() {
    let imports = r#"
        (import "wasi:clocks/wall-clock@0.2.0" "now" (func $wall (param i32)))
        (import "wasi:clocks/monotonic-clock@0.2.0" "now" (func $monotonic (result i64)))"#;
    let veto = "(call $wall (i32.const 16))
        (call $deny_until (local.get $answer) «» (i64.eq (call $monotonic) (call $monotonic)) (i64.add (i64.load (i32.const 16)) (i64.const 1)))";
    assert_eq!(
        asking(imports, veto).plan().of("n"),
        "blocked Drifted: plugin-veto guest until 2027-03-10T12:00:01Z"
    );
}

#[test]
fn randomness_is_the_same_in_every_plan() {
    let imports = r#"
        (import "wasi:random/random@0.2.0" "get-random-u64" (func $random (result i64)))
        (import "wasi:random/insecure-seed@0.2.0" "insecure-seed" (func $seed (param i32)))"#;
    let veto = "(call $seed (i32.const 16))
        (call $deny_until (local.get $answer) «» (i32.const 1)
            (i64.add (i64.const 2000000000) (i64.rem_u (i64.xor (call $random) (i64.load (i32.const 16))) (i64.const 1000000000))))";
    let [first, second] = [(); 2].map(|()| asking(imports, veto).plan().of("n"));
    assert_has(&first, &["plugin-veto guest until"]);
    assert_eq!(first, second);
}

#[test]
fn sleeping_ends_the_plugin() {
    let sleep = r#"(import "wasi:clocks/monotonic-clock@0.2.0" "subscribe-duration" (func $sleep (param i64) (result i32)))"#;
    assert_has(
        asking(sleep, "(drop (call $sleep (i64.const -1)))").plan().error_of("guest"),
        &["tried to sleep"],
    );
}

#[test]
fn asking_for_the_network_ends_the_plugin() {
    let network = r#"(import "wasi:sockets/instance-network@0.2.0" "instance-network" (func $network (result i32)))"#;
    assert_has(
        asking(network, "(drop (call $network))").plan().error_of("guest"),
        &["asked for the network"],
    );
}

#[test]
fn a_plugin_that_imports_http_is_refused() {
    let http =
        r#"(import "wasi:http/types@0.2.0" "[constructor]fields" (func $fields (result i32)))"#;
    assert_has(
        &asking(http, "(drop (call $fields))").error(),
        &["plugin \"guest\"", "does not offer", "wasi:http/types"],
    );
}

#[test]
fn a_flood_of_wasi_calls_runs_out_of_fuel() {
    let bytes =
        r#"(import "wasi:random/random@0.2.0" "get-random-bytes" (func $bytes (param i64 i32)))"#;
    let flood = "(loop (global.set $free (i32.const 65536)) (call $bytes (i64.const 60000) (i32.const 16)) (br 0))";
    assert_has(asking(bytes, flood).plan().error_of("guest"), &["fuel"]);
}
