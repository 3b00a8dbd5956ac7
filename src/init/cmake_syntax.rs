//! CMake's commands and conditions.

use std::sync::LazyLock;

use regex::Regex;

use super::reading::{Truth, regex};

pub struct Command {
    /// In lower case.
    pub name: String,
    /// Without their quotes. Inner parentheses are arguments too.
    pub args: Vec<String>,
}

pub fn commands(text: &str) -> Vec<Command> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        regex(
            r##"#\[=*\[(?s:.*?)\]=*\]|#.*|\[=*\[(?s:.*?)\]=*\]|"(?s:\\.|[^"\\])*"|[()]|(?:\\.|[^\s()"#])+"##,
        )
    });
    let (mut commands, mut depth, mut word) = (Vec::<Command>::new(), 0_usize, "");
    for token in TOKEN.find_iter(text).map(|it| it.as_str()).filter(|it| !it.starts_with('#')) {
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
    commands
}

/// What a constant such as `ON` means. Any other word is a variable's name.
pub fn constant(word: &str) -> Option<Truth> {
    match word.to_uppercase().as_str() {
        "1" | "ON" | "YES" | "TRUE" | "Y" => Some(Truth::Yes),
        "" | "0" | "OFF" | "NO" | "FALSE" | "N" => Some(Truth::No),
        _ => None,
    }
}

/// `simple` decides what has no AND, OR, NOT or parentheses.
pub fn condition(args: &[String], simple: &dyn Fn(&[String]) -> Truth) -> Truth {
    let mut depth = 0;
    // CMake takes AND and OR from the left, so the last one joins the whole.
    let mut joint = None;
    for (index, arg) in args.iter().enumerate() {
        match arg.as_str() {
            "(" => depth += 1,
            ")" => depth -= 1,
            "AND" | "OR" if depth == 0 => joint = Some(index),
            _ => {}
        }
    }
    match (args, joint) {
        _ if args.len() > 200 => Truth::Maybe,
        (_, Some(index)) => {
            let (left, right) =
                (condition(&args[..index], simple), condition(&args[index + 1..], simple));
            if args[index] == "AND" { left.min(right) } else { left.max(right) }
        }
        ([not, rest @ ..], _) if not == "NOT" => condition(rest, simple).negated(),
        ([open, inner @ .., _], _) if open == "(" => condition(inner, simple),
        _ => simple(args),
    }
}
