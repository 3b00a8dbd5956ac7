//! Finding and reading the config file, and pointing at every line of it that is wrong.

use std::path::{Path, PathBuf};

use anyhow::Result;
use debwright_base::error::{Diagnostic, describe};
use sha2::{Digest, Sha256};
use toml::de::{DeTable, DeValue};

use super::file::Config;
use super::problems::{Problem, deserialize, span_of};
use super::state::{SYSTEM_CONFIG, StateDir};
use super::{projects, values};

const MAX_SIZE: u64 = 1 << 20;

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
        Diagnostic::usage(format!("no config: there is neither ./config.toml nor {SYSTEM_CONFIG}. Write one with `debwright init`, or name one with -c"))
    })?;
    Ok(std::path::absolute(path)?)
}

impl Config {
    /// Reads the file at an absolute path. The error lists every problem in it.
    pub fn load(path: &Path) -> Result<Self> {
        let bytes = debwright_base::fs::read_limited(path, MAX_SIZE).map_err(|error| {
            let kind = error.downcast_ref().map(std::io::Error::kind);
            let services = path == Path::new(SYSTEM_CONFIG)
                && kind == Some(std::io::ErrorKind::PermissionDenied);
            let diagnostic = Diagnostic::usage(describe(&error));
            if services {
                diagnostic.hint("use sudo, or join the group debwright")
            } else {
                diagnostic
            }
        })?;
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        if let Some(at) = text.find('\u{fffd}').filter(|_| malformed) {
            let problem = (at..at, "this is not UTF-8; save the file as UTF-8".to_owned());
            return Err(Diagnostic::usage(show(&problem, &text, path)).into());
        }
        Self::from_text(&text, path)
    }

    /// Only the `state_dir` of a config that is wrong elsewhere: enough to find the daemon.
    pub fn load_state_dir(path: &Path) -> Result<Self> {
        let bytes = debwright_base::fs::read_limited(path, MAX_SIZE)?;
        let mut table: toml::Table = toml::from_str(&encoding_rs::UTF_8.decode(&bytes).0)?;
        table.retain(|key, _| key == "state_dir");
        Self::from_text(&table.to_string(), path)
    }

    pub fn from_text(text: &str, path: &Path) -> Result<Self> {
        let text = text.replace("\r\n", "\n");
        Self::parse(&text, path).map_err(|mut problems| {
            problems.sort_by_key(|(span, _)| span.start);
            let shown: Vec<_> = problems.iter().map(|problem| show(problem, &text, path)).collect();
            Diagnostic::usage(shown.join("\n")).into()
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
        let directory = path.parent().unwrap_or(path);
        let (config, mut problems) =
            values::relative_to(directory, || deserialize(document.clone()));
        let Some(mut config) = config else {
            return Err(problems);
        };
        config.path = path.to_owned();
        config.text = Some(debwright_base::secret::Secret::new(text.to_owned()));
        config.digest = hex::encode(Sha256::digest(text));
        if config.state == StateDir::default() {
            match StateDir::default_for(path) {
                Some(state) => config.state = state,
                None => problems
                    .push((0..0, "set state_dir: this user has no home directory".to_owned())),
            }
        }
        let written: toml::Value = toml::from_str(text).map_err(syntax)?;
        config.secret_files =
            secret_files(&written).into_iter().map(|file| directory.join(file)).collect();
        for problem in values::relative_to(directory, || projects::complete(&mut config, &document))
        {
            if !problems.contains(&problem) {
                problems.push(problem);
            }
        }
        let conflicts = super::notify::problems(&config.webhooks, &config.emails);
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
