//! Finds and reads the config file, and reports every problem with its line.

use std::path::{Path, PathBuf};
use std::{env, io};

use anyhow::{Result, bail};
use debwright_base::error::{Diagnostic, ErrorKind};
use debwright_base::fs::read_limited;
use debwright_base::secret::Secret;
use itertools::Itertools;
use sha2::{Digest, Sha256};
use toml::de::{DeTable, DeValue};

use super::file::Config;
use super::problems::{Problem, deserialize, span_of};
use super::state::{SYSTEM_CONFIG, StateDir};
use super::{channel, notify, projects, values};

const MAX_SIZE: u64 = 1 << 20;

/// Returns the absolute path of the config. The candidates are, in order: `-c`,
/// `$DEBWRIGHT_CONFIG`, `./config.toml` and the system config.
pub fn locate(given: Option<&Path>) -> Result<PathBuf> {
    let from_environment =
        || env::var_os("DEBWRIGHT_CONFIG").filter(|value| !value.is_empty()).map(PathBuf::from);
    // An inaccessible system config counts as present, so that reading it reports the cause.
    let existing_default = || {
        ["config.toml", SYSTEM_CONFIG]
            .into_iter()
            .map(PathBuf::from)
            .find(|path| path.try_exists().unwrap_or(path.is_absolute()))
    };
    let Some(path) = given.map(PathBuf::from).or_else(from_environment).or_else(existing_default)
    else {
        bail!(
            Diagnostic::usage(format!(
                "no config: there is neither ./config.toml nor {SYSTEM_CONFIG}"
            ))
            .hint("create a config with `debwright init`")
            .cli_hint("name an existing config with -c")
        );
    };
    Ok(std::path::absolute(path)?)
}

impl Config {
    /// Reads the file at an absolute path. The error lists every problem in it.
    pub fn load(path: &Path) -> Result<Self> {
        let bytes = read_limited(path, MAX_SIZE).map_err(|error| {
            let kind = error.downcast_ref().map(io::Error::kind);
            let is_system_config_denied =
                path == Path::new(SYSTEM_CONFIG) && kind == Some(io::ErrorKind::PermissionDenied);
            let diagnostic = Diagnostic { kind: ErrorKind::Usage, ..Diagnostic::of(&error) };
            if is_system_config_denied {
                diagnostic.hint("use sudo, or join the group debwright")
            } else {
                diagnostic
            }
        })?;
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        if malformed && let Some(offset) = text.find('\u{fffd}') {
            let problem = (offset..offset, "this is not UTF-8; save the file as UTF-8".to_owned());
            bail!(Diagnostic::usage(render(&problem, &text, path)));
        }
        Self::from_text(&text, path)
    }

    /// Reads only the key `state_dir`. That is enough to find the daemon when the rest of the
    /// config is wrong.
    pub fn load_state_dir(path: &Path) -> Result<Self> {
        let bytes = read_limited(path, MAX_SIZE)?;
        let mut table: toml::Table = toml::from_str(&encoding_rs::UTF_8.decode(&bytes).0)?;
        table.retain(|key, _| key == "state_dir");
        Self::from_text(&table.to_string(), path)
    }

    /// Parses a config as if it had been read from `path`.
    pub fn from_text(text: &str, path: &Path) -> Result<Self> {
        let text = text.replace("\r\n", "\n");
        Self::parse(&text, path).map_err(|mut problems| {
            problems.sort_by_key(|(span, _)| span.start);
            let message = problems.iter().map(|problem| render(problem, &text, path)).join("\n");
            Diagnostic::usage(message).into()
        })
    }

    fn parse(text: &str, path: &Path) -> Result<Self, Vec<Problem>> {
        let syntax = |error| vec![syntax_problem(&error, text)];
        let document = DeTable::parse(text).map_err(syntax)?;
        let directory = path.parent().unwrap_or(path);
        let (config, mut problems) =
            values::relative_to(directory, || deserialize(document.clone()));
        let Some(mut config) = config else {
            return Err(problems);
        };

        config.path = path.to_owned();
        config.text = Some(Secret::new(text.to_owned()));
        config.digest = hex::encode(Sha256::digest(text));
        if config.state == StateDir::default() {
            match StateDir::default_for(path) {
                Some(state) => config.state = state,
                None => {
                    let message = "this user has no home directory; set state_dir";
                    problems.push((0..0, message.to_owned()));
                }
            }
        }
        let written: toml::Value = toml::from_str(text).map_err(syntax)?;
        config.secret_files =
            secret_files(&written).into_iter().map(|file| directory.join(file)).collect();

        let project_problems =
            values::relative_to(directory, || projects::complete(&mut config, &document));
        for problem in project_problems {
            if !problems.contains(&problem) {
                problems.push(problem);
            }
        }
        let root = DeValue::Table(document.into_inner());
        let endpoint_problems = notify::problems(&config.webhooks, &config.emails);
        for (keys, message) in endpoint_problems.into_iter().chain(channel::problems(&config)) {
            problems.push((span_of(&root, &keys).unwrap_or_default(), message));
        }
        if problems.is_empty() { Ok(config) } else { Err(problems) }
    }
}

/// Lists the path of every `{ file = "..." }`. Secrets can appear in any table, so only the raw
/// TOML gives a complete list.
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

/// Converts a TOML syntax error. The message points out a typographic quote or space in the line,
/// because pasted text often contains these and they are hard to see.
fn syntax_problem(error: &toml::de::Error, text: &str) -> Problem {
    let span = error.span().unwrap_or_default();
    let before = &text[..text.floor_char_boundary(span.start)];
    let line = text[last_line_start(before)..].lines().next().unwrap_or_default();
    let is_typographic = |c: &char| (c.is_whitespace() && !c.is_ascii()) || "“”‘’".contains(*c);

    let mut message = error.message().to_owned();
    if let Some(character) = line.chars().find(is_typographic) {
        let code = u32::from(character);
        message +=
            &format!("; the line contains U+{code:04X}, but TOML requires a plain space or quote");
    }
    (span, message)
}

/// Formats a problem with its file, line and column, and an excerpt of the line.
fn render((span, message): &Problem, text: &str, path: &Path) -> String {
    let before = &text[..text.floor_char_boundary(span.start)];
    let start = last_line_start(before);
    let number = before.matches('\n').count() + 1;
    let column = before[start..].chars().count();

    let line = text[start..].lines().next().unwrap_or_default().replace('\t', " ");
    // Any value may be a secret, even under a misspelt key. The key is enough to find the line.
    let excerpt = match line.split_once('=') {
        Some((key, _)) => format!("{key}= ..."),
        None if line.trim_start().starts_with('[') => line,
        None => "...".to_owned(),
    };
    let excerpt: String = excerpt.chars().take(120).collect();
    let indent = " ".repeat(column.min(excerpt.chars().count().saturating_sub(3)));
    format!(
        "{}:{number}:{}: {message}\n{number:>5} | {excerpt}\n      | {indent}^",
        path.display(),
        column + 1
    )
}

/// Returns the offset at which the last line of the text starts.
fn last_line_start(text: &str) -> usize {
    text.rfind('\n').map_or(0, |newline| newline + 1)
}
