//! Finding and reading the config file, and pointing at every line of it that is wrong.

use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::Result;
use sha2::{Digest, Sha256};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::file::Config;
use super::project::Project;
use super::recipe::Recipe;
use super::state::{SYSTEM_CONFIG, StateDir};
use super::unknown::UnknownKey;
use super::values;
use crate::base::error::{Usage, describe};
use crate::version::Base;

const MAX_SIZE: u64 = 1 << 20;
const MAX_PROBLEMS: usize = 50;

/// `-c`, `$DEBWRIGHT_CONFIG`, `./config.toml`, then the system's.
pub fn locate(given: Option<&Path>) -> Result<PathBuf> {
    let named = given.map(PathBuf::from).or_else(|| {
        std::env::var_os("DEBWRIGHT_CONFIG").filter(|v| !v.is_empty()).map(PathBuf::from)
    });
    // One that we may not look at counts as there, so that the error says why.
    let found = || {
        ["config.toml", SYSTEM_CONFIG]
            .into_iter()
            .map(PathBuf::from)
            .find(|path| path.try_exists().unwrap_or(path.is_absolute()))
    };
    let path = named.or_else(found).ok_or_else(|| {
        Usage(format!("no config: there is neither ./config.toml nor {SYSTEM_CONFIG}. Write one with `debwright init`, or name one with -c"))
    })?;
    Ok(std::path::absolute(path)?)
}

/// A message and the bytes of the file that it is about.
type Problem = (Range<usize>, String);

impl Config {
    /// Reads the file at an absolute path. The error lists every problem in it.
    pub fn load(path: &Path) -> Result<Self> {
        let bytes = crate::base::fs::read_limited(path, MAX_SIZE).map_err(|error| {
            let kind = error.downcast_ref().map(std::io::Error::kind);
            let services = path == Path::new(SYSTEM_CONFIG)
                && kind == Some(std::io::ErrorKind::PermissionDenied);
            let advice = if services { "; use sudo, or join the group debwright" } else { "" };
            Usage(describe(&error) + advice)
        })?;
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        if let Some(at) = text.find('\u{fffd}').filter(|_| malformed) {
            let problem = (at..at, "this is not UTF-8; save the file as UTF-8".to_owned());
            return Err(Usage(show(&problem, &text, path)).into());
        }
        Self::from_text(&text, path)
    }

    /// Only the `state_dir` of a config that is wrong elsewhere: enough to find the daemon.
    pub fn load_state_dir(path: &Path) -> Result<Self> {
        let bytes = crate::base::fs::read_limited(path, MAX_SIZE)?;
        let mut table: toml::Table = toml::from_str(&encoding_rs::UTF_8.decode(&bytes).0)?;
        table.retain(|key, _| key == "state_dir");
        Self::from_text(&table.to_string(), path)
    }

    pub fn from_text(text: &str, path: &Path) -> Result<Self> {
        let text = text.replace("\r\n", "\n");
        Self::parse(&text, path).map_err(|mut problems| {
            problems.sort_by_key(|(span, _)| span.start);
            let shown: Vec<_> = problems.iter().map(|problem| show(problem, &text, path)).collect();
            Usage(shown.join("\n")).into()
        })
    }

    fn parse(text: &str, path: &Path) -> Result<Self, Vec<Problem>> {
        let syntax = |error: toml::de::Error| {
            let span = error.span().unwrap_or_default();
            let start =
                text[..text.floor_char_boundary(span.start)].rfind('\n').map_or(0, |at| at + 1);
            let pasted = |c: &char| (c.is_whitespace() && !c.is_ascii()) || "“”‘’".contains(*c);
            let odd = text[start..].lines().next().and_then(|line| line.chars().find(pasted));
            let hint = odd.map(|c| {
                format!(
                    "; the line holds U+{:04X}, where TOML wants a plain blank or quote",
                    u32::from(c)
                )
            });
            vec![(span, error.message().to_owned() + &hint.unwrap_or_default())]
        };
        let document = DeTable::parse(text).map_err(syntax)?;
        let folder = path.parent().unwrap_or(path);
        let (config, mut problems) = values::relative_to(folder, || deserialize(document.clone()));
        let Some(mut config) = config else {
            return Err(problems);
        };
        config.path = path.to_owned();
        config.digest = hex::encode(Sha256::digest(text));
        if config.state == StateDir::default() {
            match StateDir::default_for(path) {
                Some(state) => config.state = state,
                None => {
                    problems.push((0..0, "set state_dir: this user has no home folder".to_owned()))
                }
            }
        }
        let written: toml::Value = toml::from_str(text).map_err(syntax)?;
        config.secret_files =
            secret_files(&written).into_iter().map(|file| folder.join(file)).collect();
        let mut conflicts = super::notify::problems(&config.webhooks, &config.emails);
        let written = written.get("project").and_then(toml::Value::as_table).into_iter().flatten();
        for (key, table) in written {
            if let Some((name, project)) =
                config.projects.iter_mut().find(|(name, _)| name.as_str() == key.trim())
            {
                project.name = name.clone();
                project.recipe = Recipe::of(table);
                for (keys, message) in project_conflicts(project) {
                    conflicts.push((format!("project.{key}.{keys}"), message));
                }
            }
        }
        let root = DeValue::Table(document.into_inner());
        problems.extend(
            conflicts
                .into_iter()
                .map(|(keys, message)| (span_of(&root, &keys).unwrap_or_default(), message)),
        );
        if problems.is_empty() { Ok(config) } else { Err(problems) }
    }
}

/// Secrets may sit in any table, so the file as written is the one complete list of them.
fn secret_files(value: &toml::Value) -> Vec<&str> {
    match value {
        toml::Value::Table(table) => match table.get("file").and_then(toml::Value::as_str) {
            Some(file) if table.len() == 1 => vec![file.trim()],
            _ => table.values().flat_map(secret_files).collect(),
        },
        toml::Value::Array(items) => items.iter().flat_map(secret_files).collect(),
        _ => Vec::new(),
    }
}

/// What is wrong between a project's keys, each with the dotted path of the key to point at.
fn project_conflicts(project: &Project) -> Vec<(String, String)> {
    let mut found = Vec::new();
    if !project.build.run.is_empty() && !project.build.args.is_empty() {
        found.push((
            "build.args".to_owned(),
            "`args` has no effect beside `run`; put them into the `run` lines".to_owned(),
        ));
    }
    if !project.build.run.is_empty() && project.build.test {
        found.push((
            "build.test".to_owned(),
            "`test` has no effect beside `run`; add the tests to the `run` lines".to_owned(),
        ));
    }
    if let Some(header) = &project.version {
        let mut macros = vec![&header.build_macro];
        macros.extend(&header.revision_macro);
        if let Base::Macros(base) = &header.base {
            macros.extend(base);
        }
        macros.sort();
        if let Some(pair) = macros.windows(2).find(|pair| pair[0] == pair[1]) {
            found.push((
                "version.macro".to_owned(),
                format!("{} is named for two parts of the version", pair[0]),
            ));
        }
    }
    for (key, message) in project.package.iter().flat_map(|package| package.problems()) {
        found.push((format!("package.{key}"), message));
    }
    found
}

/// Serde stops at the first error. To find the others, take the offending key out and go again.
fn deserialize(mut document: Spanned<DeTable>) -> (Option<Config>, Vec<Problem>) {
    let mut problems = Vec::new();
    // Keys that we took out, or that a misspelt key stood for: their absence is no news.
    let mut explained = Vec::new();
    while problems.len() < MAX_PROBLEMS {
        let mut unknown = Vec::new();
        let result =
            serde_ignored::deserialize(toml::Deserializer::from(document.clone()), |path| {
                unknown.push(UnknownKey::at(&path))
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
fn span_of(value: &DeValue, keys: &str) -> Option<Range<usize>> {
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

fn show((span, message): &Problem, text: &str, path: &Path) -> String {
    let before = &text[..text.floor_char_boundary(span.start)];
    let start = before.rfind('\n').map_or(0, |at| at + 1);
    let (number, column) = (before.matches('\n').count() + 1, before[start..].chars().count());
    let line = text[start..].lines().next().unwrap_or_default().replace('\t', " ");
    // Any value may be a secret, whatever its key is misspelt as; the key is enough to find it.
    let line: String = match line.split_once('=') {
        Some((key, _)) => format!("{key}= ..."),
        None if line.trim_start().starts_with('[') => line,
        None => "...".to_owned(),
    }
    .chars()
    .take(120)
    .collect();
    let mark = " ".repeat(column.min(line.chars().count().saturating_sub(3)));
    format!(
        "{}:{number}:{}: {message}\n{number:>5} | {line}\n      | {mark}^",
        path.display(),
        column + 1
    )
}
