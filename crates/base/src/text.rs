//! Formats untrusted text so that it is safe to display.

use std::path::Path;

use itertools::Itertools;

/// Decodes UTF-8. Bytes that are not valid UTF-8 are decoded as Windows-1252.
pub fn decode(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.push_str(&encoding_rs::WINDOWS_1252.decode_without_bom_handling(chunk.invalid()).0);
    }
    text
}

/// Removes terminal escape codes, control characters and bidirectional marks. Line breaks and other
/// white space become spaces.
pub fn printable(text: &str) -> String {
    let is_hidden = |c: &char| {
        c.is_control()
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
    };
    anstream::adapter::strip_str(text)
        .flat_map(str::chars)
        .map(|c| if c.is_whitespace() { ' ' } else { c })
        .filter(|c| !is_hidden(c))
        .collect()
}

/// Reduces `text` to one printable line of at most `limit` bytes, with single spaces.
pub fn line(text: &str, limit: usize) -> String {
    cut(&printable(text).split_whitespace().join(" "), limit)
}

/// Truncates `text` to at most `limit` bytes. A truncated result ends in `…`.
pub fn cut(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    let end = text.floor_char_boundary(limit.saturating_sub('…'.len_utf8()));
    format!("{}…", text[..end].trim_end())
}

/// Formats a count and its noun, as in `1 change` or `2 changes`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Joins the first `limit` items, followed by the number of omitted items. `unlisted` counts
/// further items that are not in the slice.
pub fn list(items: &[String], limit: usize, unlisted: usize) -> String {
    let shown: Vec<_> = items.iter().take(limit).map(|item| line(item, 120)).collect();
    match items.len() - shown.len() + unlisted {
        0 => shown.join(", "),
        more if shown.is_empty() => format!("{more} not listed"),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// Returns what a terminal would finally show for a line of output: the text after the last
/// carriage return, without colours.
pub fn as_displayed(line: &str) -> String {
    anstream::adapter::strip_str(line.rsplit('\r').next().unwrap_or(line)).to_string()
}

/// Joins the first 20 items, followed by the number of omitted items.
pub fn join_truncated(items: &[String], separator: &str) -> String {
    join_at_most(20, items, separator)
}

/// Joins the first 4 items as examples, followed by the number of omitted items.
pub fn join_examples(items: &[String]) -> String {
    join_at_most(4, items, ", ")
}

fn join_at_most(limit: usize, items: &[String], separator: &str) -> String {
    if items.len() <= limit {
        return items.join(separator);
    }
    format!("{} and {} more", items[..limit].join(separator), items.len() - limit)
}

/// Quotes a text or a path as one word for the shell.
pub fn shell_quote(text: impl AsRef<Path>) -> String {
    let text = text.as_ref().to_string_lossy().replace('\0', "");
    shlex::try_quote(&text).expect("only a NUL cannot be quoted").into_owned()
}
