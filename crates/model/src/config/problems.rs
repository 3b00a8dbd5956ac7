//! Deserializes a TOML document into the config's types, and collects every problem on the way.

use std::ops::Range;

use toml::Spanned;
use toml::de::{DeArray, DeTable, DeValue};

use super::file::Config;
use super::unknown::UnknownKey;

const MAX_PROBLEMS: usize = 50;

/// The byte range in the file that is wrong, and a message.
pub(crate) type Problem = (Range<usize>, String);

/// Returns the config, if one can be made, and all problems.
///
/// Serde stops at the first error. To find the other errors, this function removes the offending
/// key and starts again.
pub(crate) fn deserialize(mut document: Spanned<DeTable>) -> (Option<Config>, Vec<Problem>) {
    let mut problems = Vec::new();
    // Keys that were removed here, or that a misspelt key was meant to be. Their absence is not
    // reported again.
    let mut explained = Vec::new();
    while problems.len() < MAX_PROBLEMS {
        let mut unknown = Vec::new();
        let result =
            serde_ignored::deserialize(toml::Deserializer::from(document.clone()), |path| {
                unknown.push(UnknownKey::at(&path));
            });
        for key in unknown.iter().take(MAX_PROBLEMS) {
            let (message, suggestion) = key.explain();
            let problem = (key.span(document.get_ref()).unwrap_or_default(), message);
            if !problems.contains(&problem) {
                problems.push(problem);
                explained.extend(suggestion);
            }
        }

        let error = match result {
            Ok(config) => return (Some(config), problems),
            Err(error) => error,
        };
        let span = error.span().unwrap_or_default();
        let missing_key =
            error.message().strip_prefix("missing field `").map(|key| key.trim_end_matches('`'));
        if let Some(key) = missing_key {
            if let Some(index) = explained.iter().position(|known| known == key) {
                explained.remove(index);
            } else {
                problems.push((span.clone(), format!("this table needs the key `{key}`")));
            }
        } else {
            problems.push((span.clone(), reword_type_error(error.message())));
        }
        match remove(document.get_mut(), &span) {
            Some(key) => explained.push(key),
            None => break,
        }
    }
    (None, problems)
}

/// Rewrites serde's message about a value of the wrong type. The original quotes the value, which
/// may be a secret, and uses Rust's names for types.
fn reword_type_error(message: &str) -> String {
    let is_about_value =
        message.starts_with("invalid type") || message.starts_with("invalid value");
    if !is_about_value {
        return message.to_owned();
    }
    let Some((found, expected)) = message.rsplit_once(", expected ") else {
        return message.to_owned();
    };
    let unquoted = if found.contains(": string") { ", without quotes" } else { "" };
    let lowest = u8::from(expected.starts_with("a nonzero "));
    match expected.trim_start_matches("a nonzero ") {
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
        _ => format!("this must be {expected}"),
    }
}

/// Removes the innermost entry that encloses `span`, and returns its key.
fn remove(table: &mut DeTable, span: &Range<usize>) -> Option<String> {
    for (_, value) in table.iter_mut() {
        let removed = match value.get_mut() {
            DeValue::Table(table) => remove(table, span),
            DeValue::Array(items) => remove_from_array(items, span),
            _ => None,
        };
        if removed.is_some() {
            return removed;
        }
    }
    let (key, _) = table
        .iter()
        .find(|(key, value)| encloses(key.span(), span) || encloses(value.span(), span))?;
    let key = key.clone();
    table.remove(&key);
    Some(key.into_inner().into_owned())
}

/// Does the work of [`remove`] for an array of tables. If a whole table is removed, the returned
/// key is empty.
fn remove_from_array(items: &mut DeArray, span: &Range<usize>) -> Option<String> {
    for item in items.iter_mut() {
        if let DeValue::Table(table) = item.get_mut()
            && let Some(key) = remove(table, span)
        {
            return Some(key);
        }
    }
    let position =
        items.iter().position(|item| item.get_ref().is_table() && encloses(item.span(), span))?;
    let others = items.iter().enumerate().filter(|(index, _)| *index != position);
    *items = others.map(|(_, item)| item.clone()).collect();
    Some(String::new())
}

fn encloses(outer: Range<usize>, inner: &Range<usize>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

/// Returns the byte range of the value at a dotted path, such as `project.a.build.args` or
/// `webhook.0.url`. If only the start of the path exists, the range is that of the start.
pub(crate) fn span_of(value: &DeValue, keys: &str) -> Option<Range<usize>> {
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
