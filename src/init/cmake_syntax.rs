//! Parses CMake commands, and evaluates their conditions.

use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use debwright_base::text;
use debwright_git::LocalClone;
use regex::Regex;

use super::facts::{Truth, regex};
use super::limits;

/// One invocation of a CMake command.
pub struct Command {
    /// The command's name, in lower case.
    pub name: String,
    /// The arguments, without their quotes. Each inner parenthesis is an argument too.
    pub args: Vec<String>,
}

/// Splits a CMake file into commands.
pub fn commands(clone: &LocalClone, path: &Path) -> Result<Vec<Command>> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let bracketed = r"\[=*\[(?s:.*?)\]=*\]";
        let comment = format!(r"#{bracketed}|#\[=*\[|#.*");
        let quoted = r#""(?s:\\.|[^"\\])*""#;
        let unquoted = r##"(?:\\.|[^\s()"#])+"##;
        regex(&format!(r"{comment}|{bracketed}|{quoted}|[()]|\[=*\[|{unquoted}"))
    });

    let mut commands: Vec<Command> = Vec::new();
    let mut depth: usize = 0;
    // The last word outside parentheses, which names the next command.
    let mut word = "";
    let text = limits::read(clone, path)?;
    for token in TOKEN.find_iter(&text).map(|token| token.as_str()) {
        // Looking for the end of each further bracket would take quadratic time.
        let opening = token.trim_start_matches('#').strip_prefix('[');
        ensure!(
            opening.is_none_or(|rest| rest.trim_start_matches('=') != "["),
            limits::refusal(path, &format!("a {} is not closed", text::cut(token, 20)))
        );
        if token.starts_with('#') {
            continue;
        }
        match (token, depth, commands.last_mut()) {
            ("(", 0, _) => commands.push(Command { name: word.to_lowercase(), args: Vec::new() }),
            (")", 1, _) => {}
            (_, 1.., Some(command)) => command.args.push(token.trim_matches('"').to_owned()),
            _ => word = token,
        }
        match token {
            "(" => depth += 1,
            ")" => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    Ok(commands)
}

/// The value of a constant such as `ON`. Returns `None` for any other word, which names a variable.
pub fn constant(word: &str) -> Option<Truth> {
    match word.to_uppercase().as_str() {
        "1" | "ON" | "YES" | "TRUE" | "Y" => Some(Truth::Yes),
        "" | "0" | "OFF" | "NO" | "FALSE" | "N" => Some(Truth::No),
        _ => None,
    }
}

/// Evaluates the arguments of an `if`.
///
/// `simple` evaluates the parts that contain no AND, OR, NOT or parentheses.
pub fn condition(args: &[String], simple: &dyn Fn(&[String]) -> Truth) -> Truth {
    // Limit the depth of the recursion.
    if args.len() > 200 {
        return Truth::Maybe;
    }

    let mut depth = 0;
    // CMake evaluates AND and OR from left to right, so the last one is the outermost operator.
    let mut last_operator = None;
    for (index, arg) in args.iter().enumerate() {
        match arg.as_str() {
            "(" => depth += 1,
            ")" => depth -= 1,
            "AND" | "OR" if depth == 0 => last_operator = Some(index),
            _ => {}
        }
    }
    if let Some(index) = last_operator {
        let left = condition(&args[..index], simple);
        let right = condition(&args[index + 1..], simple);
        return if args[index] == "AND" { left.min(right) } else { left.max(right) };
    }

    match args {
        [not, rest @ ..] if not == "NOT" => condition(rest, simple).negated(),
        [open, inner @ .., _] if open == "(" => condition(inner, simple),
        _ => simple(args),
    }
}
