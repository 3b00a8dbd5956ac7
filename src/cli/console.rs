//! What a command says, as frames that a terminal shows.

use std::sync::Arc;

use anstyle::{AnsiColor, Style};
use anyhow::Result;
use debwright_base::error::{Diagnostic, Hints};
use debwright_engine::session::Progress;
use serde::Serialize;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const WARN: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

const HELP: Style = AnsiColor::Cyan.on_default().bold();

/// Each line begins with a line break, so the result can follow a message.
pub fn help_lines(hints: &Hints) -> String {
    hints.iter().map(|hint| format!("\n{HELP}help:{HELP:#} {hint}")).collect::<Vec<_>>().concat()
}

pub enum Frame {
    /// Text for standard output. Styles are stripped where it is no terminal.
    Out(String),
    /// Text for standard error, likewise.
    Err(String),
    Progress(Progress),
}

#[derive(Clone)]
pub struct Console {
    pub json: bool,
    sink: Arc<dyn Fn(Frame) + Send + Sync>,
}

impl Console {
    pub fn new(json: bool, sink: impl Fn(Frame) + Send + Sync + 'static) -> Self {
        Self { json, sink: Arc::new(sink) }
    }

    pub fn send(&self, frame: Frame) {
        (self.sink)(frame);
    }

    pub fn progress(&self, progress: Progress) {
        self.send(Frame::Progress(progress));
    }

    /// Prints an error as cargo does: an `error:` line, then a `help:` line for each hint.
    pub fn error(&self, error: &Diagnostic) {
        self.send(Frame::Err(format!("{BAD}error:{BAD:#} {error}{}\n", help_lines(&error.hints))));
    }

    pub fn warn(&self, warnings: &[String]) {
        warnings.iter().for_each(|warning| self.progress(Progress::Warning(warning.clone())));
    }

    /// Prints a command's result: the value with `--json`, else the text.
    pub fn result(&self, value: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        let text = if self.json { serde_json::to_string_pretty(value)? } else { text() };
        if !text.is_empty() {
            self.send(Frame::Out(format!("{}\n", text.trim_end())));
        }
        Ok(())
    }
}

/// Lines up rows under a header; nothing without rows. Cells may hold styles, and the last of a
/// row several lines.
pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let header = header.map(|cell| format!("{DIM}{cell}{DIM:#}"));
    let rows: Vec<_> = std::iter::once(header).chain(rows).collect();
    if rows.len() == 1 {
        return String::new();
    }
    let width = |cell: &str| {
        anstream::adapter::strip_str(cell).map(|part| part.chars().count()).sum::<usize>()
    };
    let widths: Vec<_> = (0..N - 1)
        .map(|column| rows.iter().map(|row| width(&row[column])).max().unwrap_or(0) + 2)
        .collect();
    let next_line = format!("\n{}", " ".repeat(widths.iter().sum()));
    let line = |row: &[String; N]| {
        let cells = row
            .iter()
            .zip(&widths)
            .map(|(cell, wide)| format!("{cell}{}", " ".repeat(wide - width(cell))));
        let line = cells.collect::<String>() + &row[N - 1].trim_end().replace('\n', &next_line);
        line.trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}
