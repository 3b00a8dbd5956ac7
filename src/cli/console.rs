//! The channel for a command's output, with the styles and the table layout that commands share.

use std::sync::Arc;

use anstream::adapter::strip_str;
use anstyle::{AnsiColor, Style};
use anyhow::Result;
use debwright_base::error::{Diagnostic, Hints};
use debwright_engine::session::Progress;
use itertools::Itertools;
use serde::Serialize;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const WARN: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

const HELP: Style = AnsiColor::Cyan.on_default().bold();

/// Formats one `help:` line for each hint.
///
/// Each line begins with a line break, so the result can follow a message.
pub fn help_lines(hints: &Hints) -> String {
    hints.iter().map(|hint| format!("\n{HELP}help:{HELP:#} {hint}")).join("")
}

/// One piece of output.
pub enum Frame {
    /// Text for standard output. Styles are stripped if the stream is not a terminal.
    Out(String),
    /// Text for standard error. Styles are stripped if the stream is not a terminal.
    Err(String),
    Progress(Progress),
}

/// Accepts a command's output and passes it to a sink, such as the terminal.
#[derive(Clone)]
pub struct Console {
    /// Whether results are printed as JSON.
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
        for warning in warnings {
            self.progress(Progress::Warning(warning.clone()));
        }
    }

    /// Prints a command's result: `value` if `--json` is given, and otherwise `text`.
    pub fn result(&self, value: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        let text = if self.json { serde_json::to_string_pretty(value)? } else { text() };
        if !text.is_empty() {
            self.send(Frame::Out(format!("{}\n", text.trim_end())));
        }
        Ok(())
    }
}

/// Lays out rows in columns under a header. Returns an empty string if there are no rows.
///
/// Cells may contain styles. The last cell of a row may have several lines.
pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let header = header.map(|cell| format!("{DIM}{cell}{DIM:#}"));
    let rows: Vec<_> = std::iter::once(header).chain(rows).collect();
    if rows.len() == 1 {
        return String::new();
    }

    // The last column is not padded, so it has no width.
    let column_widths: Vec<_> = (0..N - 1)
        .map(|column| rows.iter().map(|row| visible_width(&row[column])).max().unwrap_or(0) + 2)
        .collect();
    let indented_newline = format!("\n{}", " ".repeat(column_widths.iter().sum()));

    let mut text = String::new();
    for row in &rows {
        let mut line = String::new();
        for (cell, width) in row.iter().zip(&column_widths) {
            line += cell;
            line += &" ".repeat(width - visible_width(cell));
        }
        line += &row[N - 1].trim_end().replace('\n', &indented_newline);
        text += line.trim_end();
        text.push('\n');
    }
    text
}

/// The number of characters in the text, not counting styles.
fn visible_width(text: &str) -> usize {
    strip_str(text).map(|part| part.chars().count()).sum()
}
