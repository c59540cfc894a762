//! Checks JSON against the schemas that `mortise schema` prints.

use super::{Folder, Value};

pub fn validator(schema: Value) -> impl Fn(&Value) -> Result<(), String> {
    let (mut compiler, mut schemas) = (boon::Compiler::new(), boon::Schemas::new());
    compiler.enable_format_assertions();
    compiler.add_resource("mem:schema", schema).unwrap();
    let index = compiler.compile("mem:schema", &mut schemas).unwrap();
    move |value| schemas.validate(value, index).map_err(|error| format!("{error:#}"))
}

/// A published schema allows new keys. This validator refuses a key that the schema lacks.
pub fn strict_validator(name: &str) -> impl Fn(&Value) -> Result<(), String> + use<> {
    let mut schema = Folder::new().run(&format!("schema {name}")).json();
    forbid_other_keys(&mut schema);
    validator(schema)
}

#[track_caller]
pub fn assert_fits_schema(name: &str, output: &Value) {
    assert_eq!(strict_validator(name)(output), Ok(()), "mortise schema {name}");
}

fn forbid_other_keys(schema: &mut Value) {
    match schema {
        Value::Object(members) => {
            if members.contains_key("properties") {
                members.insert("additionalProperties".into(), false.into());
            }
            for member in members.values_mut() {
                forbid_other_keys(member);
            }
        }
        Value::Array(items) => {
            for item in items {
                forbid_other_keys(item);
            }
        }
        _ => {}
    }
}
