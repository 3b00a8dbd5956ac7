//! Renders the command reference from the command line's definition.

use clap::{Arg, Command};
use itertools::Itertools;

const INTRODUCTION: &str = "\
# Commands

This page lists every command and flag. `debwright help COMMAND` prints the same.
[The command line](command-line.md) covers output and exit codes, and [JSON](json.md) the results
of `--json`.
";

pub fn page(mut program: Command) -> String {
    program.build();
    let commands = visible_commands(&program);

    let mut lines = vec![INTRODUCTION.to_owned(), "| Command | What it does |\n|---|---|".into()];
    for command in &commands {
        let name = command.get_bin_name().unwrap();
        let about = command.get_about().unwrap_or_else(|| panic!("`{name}` has no description"));
        lines.push(format!("| [`{name}`](#{}) | {about} |", name.replace(' ', "-")));
    }
    lines.push("\n## Options of every command\n".to_owned());
    lines.extend(program.get_arguments().filter(|arg| arg.is_global_set()).map(argument));
    lines.extend(commands.into_iter().map(section));
    lines.join("\n")
}

/// The commands that can be run, as opposed to groups such as `debwright repo`.
fn visible_commands(parent: &Command) -> Vec<&Command> {
    let mut commands = Vec::new();
    for command in parent.get_subcommands() {
        if command.is_hide_set() || command.get_name() == "help" {
            continue;
        }
        if command.has_subcommands() {
            commands.extend(visible_commands(command));
        } else {
            commands.push(command);
        }
    }
    commands
}

fn section(command: &Command) -> String {
    let name = command.get_bin_name().unwrap();
    let about = command.get_long_about().or(command.get_about()).unwrap().to_string();
    let usage = command.clone().render_usage().to_string().replace("Usage: ", "");
    let is_listed =
        |arg: &&Arg| !arg.is_global_set() && !arg.is_hide_set() && arg.get_id() != "help";
    let arguments = command.get_arguments().filter(is_listed).map(argument).join("\n");
    let text =
        format!("\n## {name}\n\n{}\n\n```text\n{usage}\n```\n\n{arguments}", sentence(&about));
    text.trim_end().to_owned()
}

fn argument(arg: &Arg) -> String {
    let help = arg.get_long_help().or(arg.get_help());
    let help = help.unwrap_or_else(|| panic!("`{arg}` has no description")).to_string();
    let mut text = sentence(&help).replace("\n\n", "\n\n  ");
    if arg.get_action().takes_values() {
        let values = arg.get_possible_values();
        if !values.is_empty() {
            let names = values.iter().map(|value| format!("`{}`", value.get_name())).join(", ");
            text += &format!(" One of {names}.");
        }
        if let Some(default) = arg.get_default_values().first() {
            text += &format!(" Default: `{}`.", default.display());
        }
    }
    let short = arg.get_short().map(|short| format!("`-{short}`, ")).unwrap_or_default();
    format!("- {short}`{arg}`: {text}")
}

/// Ends each paragraph with the full stop that clap leaves out.
fn sentence(text: &str) -> String {
    let end = |paragraph: &str| format!("{}.", paragraph.trim_end().trim_end_matches('.'));
    text.split("\n\n").map(end).join("\n\n")
}
