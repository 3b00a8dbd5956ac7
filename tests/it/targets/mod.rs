//! One release for several distributions and architectures.

mod config;
mod cross;
mod failing;
mod repositories;
mod roots;
mod whole;

use serde_json::Value;

const AMD64: &str = "'amd64'";
const BOTH: &str = "'amd64', 'arm64'";
const TWO: [(&str, &str); 2] = [("debian12", AMD64), ("debian13", AMD64)];

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no text"))
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is no list"))
}

/// Such as "debian12/amd64 verified".
fn outcomes(run: &Value) -> Vec<String> {
    let word = |target: &Value| format!("{} {}", text(&target["name"]), text(&target["outcome"]));
    list(&run["targets"]).iter().map(word).collect()
}

/// The names of a target's checks that have this status, with blanks between.
fn checks(run: &Value, target: &str, status: &str) -> String {
    let target = list(&run["targets"]).iter().find(|it| it["name"] == target).unwrap();
    let with_status = list(&target["checks"]).iter().filter(|check| check["status"] == status);
    Vec::from_iter(with_status.map(|check| text(&check["name"]))).join(" ")
}
