//! One release for several distributions and architectures.

mod cross;
mod end_to_end;
mod failures;
mod repositories;
mod roots;

use serde_json::Value;

// Lists of architectures, in TOML.
const AMD64: &str = "'amd64'";
const AMD64_AND_ARM64: &str = "'amd64', 'arm64'";

/// Distributions with their architectures.
const TWO_DISTRIBUTIONS: [(&str, &str); 2] = [("debian12", AMD64), ("debian13", AMD64)];

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is not an array"))
}

/// Returns a summary of each target of a run, such as "debian12/amd64 verified".
fn outcomes(run: &Value) -> Vec<String> {
    let summary =
        |target: &Value| format!("{} {}", text(&target["name"]), text(&target["outcome"]));
    list(&run["targets"]).iter().map(summary).collect()
}

/// Returns the names of a target's checks that have this status.
fn checks<'a>(run: &'a Value, target: &str, status: &str) -> Vec<&'a str> {
    let target = list(&run["targets"]).iter().find(|entry| entry["name"] == target).unwrap();
    let with_status = list(&target["checks"]).iter().filter(|check| check["status"] == status);
    with_status.map(|check| text(&check["name"])).collect()
}
