//! Reading a TOML document into the config's types, with every problem and its place.

use std::ops::Range;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::file::Config;
use super::unknown::UnknownKey;

const MAX_PROBLEMS: usize = 50;

/// A message and the bytes of the file that it is about.
pub type Problem = (Range<usize>, String);

/// Serde stops at the first error. To find the others, take the offending key out and go again.
pub fn deserialize(mut document: Spanned<DeTable>) -> (Option<Config>, Vec<Problem>) {
    let mut problems = Vec::new();
    // Keys that we took out, or that a misspelt key stood for: their absence is no news.
    let mut explained = Vec::new();
    while problems.len() < MAX_PROBLEMS {
        let mut unknown = Vec::new();
        let result =
            serde_ignored::deserialize(toml::Deserializer::from(document.clone()), |path| {
                unknown.push(UnknownKey::at(&path));
            });
        for key in unknown.iter().take(MAX_PROBLEMS) {
            let (message, meant) = key.explain();
            let problem = (key.span(document.get_ref()).unwrap_or_default(), message);
            if !problems.contains(&problem) {
                problems.push(problem);
                explained.extend(meant);
            }
        }
        let error = match result {
            Ok(config) => return (Some(config), problems),
            Err(error) => error,
        };
        let span = error.span().unwrap_or_default();
        match error.message().strip_prefix("missing field `").map(|key| key.trim_end_matches('`')) {
            Some(key) => match explained.iter().position(|known| known == key) {
                Some(index) => drop(explained.remove(index)),
                None => problems.push((span.clone(), format!("this table needs the key `{key}`"))),
            },
            None => problems.push((span.clone(), without_value(error.message()))),
        }
        match remove(document.get_mut(), &span) {
            Some(key) => explained.push(key),
            None => break,
        }
    }
    (None, problems)
}

/// Serde quotes a value of the wrong type, which may be a secret, and names types as Rust does.
fn without_value(message: &str) -> String {
    let is_about_value =
        message.starts_with("invalid type") || message.starts_with("invalid value");
    let Some((found, wanted)) = message.rsplit_once(", expected ").filter(|_| is_about_value)
    else {
        return message.to_owned();
    };
    let unquoted = if found.contains(": string") { ", without quotes" } else { "" };
    let lowest = u8::from(wanted.starts_with("a nonzero "));
    match wanted.trim_start_matches("a nonzero ") {
        "a sequence" => {
            "this must be a list: [\"a\", \"b\"], or for tables [[double brackets]]".to_owned()
        }
        table if table == "a map" || table.starts_with("struct ") => {
            "this must be a table: { key = value }".to_owned()
        }
        "a string" => "this must be a string, in quotes".to_owned(),
        "a boolean" => format!("this must be true or false{unquoted}"),
        "u16" => format!("this must be a whole number from {lowest} to {}{unquoted}", u16::MAX),
        "u32" => format!("this must be a whole number from {lowest} to {}{unquoted}", u32::MAX),
        "u64" | "usize" => format!("this must be a whole number from {lowest} up{unquoted}"),
        _ => format!("this must be {wanted}"),
    }
}

/// Takes out the innermost entry that holds `span`, and returns its key.
fn remove(table: &mut DeTable, span: &Range<usize>) -> Option<String> {
    let holds = |outer: Range<usize>| outer.start <= span.start && span.end <= outer.end;
    for (_, value) in table.iter_mut() {
        let inner = match value.get_mut() {
            DeValue::Table(table) => remove(table, span),
            DeValue::Array(items) => items
                .iter_mut()
                .find_map(|item| match item.get_mut() {
                    DeValue::Table(table) => remove(table, span),
                    _ => None,
                })
                .or_else(|| {
                    let index = items
                        .iter()
                        .position(|item| item.get_ref().is_table() && holds(item.span()))?;
                    *items = items
                        .iter()
                        .enumerate()
                        .filter(|(i, _)| *i != index)
                        .map(|(_, item)| item.clone())
                        .collect();
                    Some(String::new())
                }),
            _ => None,
        };
        if inner.is_some() {
            return inner;
        }
    }
    let key = table.iter().find(|(key, value)| holds(key.span()) || holds(value.span()))?.0.clone();
    table.remove(&key);
    Some(key.into_inner().into_owned())
}

/// The place of a dotted path such as `project.a.build.args` or `webhook.0.url`.
pub fn span_of(value: &DeValue, keys: &str) -> Option<Range<usize>> {
    let children: Vec<(String, &Spanned<DeValue>)> = match value {
        DeValue::Table(table) => {
            table.iter().map(|(key, value)| (key.get_ref().to_string(), value)).collect()
        }
        DeValue::Array(items) => {
            items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect()
        }
        _ => return None,
    };
    children.into_iter().find_map(|(key, child)| match keys.strip_prefix(&key)? {
        "" => Some(child.span()),
        rest => span_of(child.get_ref(), rest.strip_prefix('.')?).or(Some(child.span())),
    })
}
