//! The parts of the manual that are generated from the source.
//!
//! These tests fail when a page is out of date. To write the pages again, run
//! `DEBWRIGHT_WRITE_DOCS=1 tests/quick generated`.

mod commands;
mod config;

use std::path::Path;

use clap::CommandFactory;
use debwright_job::gates::{GATES, Gate};
use debwright_model::Report;
use debwright_model::config::Config;
use itertools::Itertools;
use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;

use crate::cli::Cli;

fn assert_up_to_date(name: &str, text: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs").join(name);
    if std::env::var_os("DEBWRIGHT_WRITE_DOCS").is_some() {
        std::fs::write(&path, text).unwrap();
    }
    assert!(
        std::fs::read_to_string(&path).unwrap() == text,
        "docs/{name} is out of date. Run `DEBWRIGHT_WRITE_DOCS=1 tests/quick generated`, and \
         check in the diff that nothing users rely on is gone"
    );
}

fn assert_page(name: &str, source: &str, text: &str) {
    let notice = format!("<!-- Generated from {source}. See CONTRIBUTING.md. -->");
    assert_up_to_date(name, &format!("{notice}\n\n{}\n", text.trim_end()));
}

fn assert_schema(name: &str, schema: &Schema) {
    assert_up_to_date(name, &(serde_json::to_string_pretty(schema).unwrap() + "\n"));
}

fn config_schema() -> Schema {
    let no_other_keys = RecursiveTransform(|schema: &mut Schema| {
        if schema.get("properties").is_some() {
            schema.insert("additionalProperties".to_owned(), false.into());
        }
    });
    // Without references, the config's reader finds a table's keys by its path alone.
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    settings.with_transform(no_other_keys).into_generator().into_root_schema_for::<Config>()
}

#[test]
fn the_config_schema_is_up_to_date() {
    assert_schema("schemas/config.json", &config_schema());
}

#[test]
fn the_run_schema_is_up_to_date() {
    let generator = SchemaSettings::draft07().for_serialize().into_generator();
    assert_schema("schemas/run.json", &generator.into_root_schema_for::<Report>());
}

#[test]
fn the_config_reference_is_up_to_date() {
    let schema = SchemaSettings::draft07().into_generator().into_root_schema_for::<Config>();
    let page = config::page(schema.as_value());
    assert_page("reference/config.md", "the types in crates/model/src/config", &page);
}

#[test]
fn the_command_reference_is_up_to_date() {
    let page = commands::page(Cli::command());
    assert_page("reference/commands.md", "the clap definitions in src", &page);
}

#[test]
fn the_list_of_gates_is_up_to_date() {
    let row = |gate: &Gate| {
        let mut requirements = gate.describe_requirements().join(", and ");
        if requirements.is_empty() {
            requirements = "always".to_owned();
        }
        let severity = gate.describe_severity();
        format!("| `{}` | {} | {requirements} | {severity} |", gate.name, gate.purpose)
    };
    let page = format!(
        "# List of gates\n\n\
         Every target of a release goes through these gates. [Gates](gates.md) has the details.\n\n\
         | Gate | What it does | It runs if | Effect of a fault |\n|---|---|---|---|\n{}",
        GATES.iter().map(row).join("\n")
    );
    assert_page("reference/gate-list.md", "crates/job/src/gates/mod.rs", &page);
}
