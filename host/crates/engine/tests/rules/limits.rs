//! Input that is made to exhaust memory or time is refused.

use std::io::Write;

use crate::support::*;

fn refusal(dump: &[u8]) -> String {
    Scenario::default().plan_from(dump).map(|answer| answer.json).unwrap_err()
}

#[test]
fn nesting_is_limited_in_both_formats() {
    let nested = |depth: usize| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    let json = |depth| {
        format!(
            r#"{{"apiVersion": "v1", "kind": "Node", "metadata": {{"name": "a"}}, "x": {}}}"#,
            nested(depth)
        )
    };
    let yaml = |depth| {
        format!("apiVersion: v1\nkind: Node\nmetadata: {{name: a}}\nx: {}\n", nested(depth))
    };
    for dump in [json(100), yaml(100)] {
        assert_eq!(Scenario::default().plan_from(dump.as_bytes()).unwrap().of("a"), "unmanaged");
    }
    for dump in [json(100_000), yaml(200)] {
        assert_has(&refusal(dump.as_bytes()), &["dump:", "nests deeper than the limit of 128"]);
    }
}

#[test]
fn aliases_that_multiply_are_refused() {
    let mut dump =
        String::from("apiVersion: v1\nkind: Node\nmetadata: {name: a}\nx0: &x0 [a, a]\n");
    for level in 1..40 {
        dump += &format!("x{level}: &x{level} [*x{0}, *x{0}]\n", level - 1);
    }
    assert_has(&refusal(dump.as_bytes()), &["dump:", "aliases expand", "limit"]);
}

#[test]
fn gzip_that_inflates_beyond_any_dump_is_refused() {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    gzip.write_all(format!("#{}\n", " ".repeat(1 << 20)).as_bytes()).unwrap();
    assert_has(&refusal(&gzip.finish().unwrap().repeat(10_000)), &["limit of 500 times"]);
}
