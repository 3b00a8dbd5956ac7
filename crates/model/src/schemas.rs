//! The JSON Schemas in `docs/schemas`, made from the types. `DEBWRIGHT_WRITE_SCHEMAS=1` writes them.

use std::path::Path;

use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;

use crate::Report;
use crate::config::Config;

fn assert_published(name: &str, schema: &Schema) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/schemas").join(name);
    let text = serde_json::to_string_pretty(schema).unwrap() + "\n";
    if std::env::var_os("DEBWRIGHT_WRITE_SCHEMAS").is_some() {
        std::fs::write(&path, &text).unwrap();
    }
    assert!(
        std::fs::read_to_string(&path).unwrap() == text,
        "{name} differs from the types. Run this with DEBWRIGHT_WRITE_SCHEMAS=1, and see in the diff that nothing was taken away"
    );
}

#[test]
fn the_configs_schema_is_that_of_its_types() {
    let no_other_keys = RecursiveTransform(|schema: &mut Schema| {
        if schema.get("properties").is_some() {
            schema.insert("additionalProperties".to_owned(), false.into());
        }
    });
    // Without references, the config's reader finds a table's keys by its path alone.
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let generator = settings.with_transform(no_other_keys).into_generator();
    assert_published("config.json", &generator.into_root_schema_for::<Config>());
}

#[test]
fn the_runs_schema_is_that_of_its_types() {
    let generator = SchemaSettings::draft07().for_serialize().into_generator();
    assert_published("run.json", &generator.into_root_schema_for::<Report>());
}
