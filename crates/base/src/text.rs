//! Turns text from outside into text that is safe to show.

use std::path::Path;

/// Reads UTF-8, and any byte that is not UTF-8 as Windows-1252.
pub fn decode(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.push_str(&encoding_rs::WINDOWS_1252.decode_without_bom_handling(chunk.invalid()).0);
    }
    text
}

/// Without terminal codes, control characters, line breaks, and marks that reorder text.
pub fn printable(text: &str) -> String {
    let hidden = |c: &char| {
        c.is_control()
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
    };
    anstream::adapter::strip_str(text)
        .flat_map(str::chars)
        .map(|c| if c.is_whitespace() { ' ' } else { c })
        .filter(|c| !hidden(c))
        .collect()
}

/// One printable line with single spaces, of at most `limit` bytes.
pub fn line(text: &str, limit: usize) -> String {
    cut(&printable(text).split_whitespace().collect::<Vec<_>>().join(" "), limit)
}

/// At most `limit` bytes, ending in `…` if something is missing.
pub fn cut(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    let end = text.floor_char_boundary(limit.saturating_sub('…'.len_utf8()));
    format!("{}…", text[..end].trim_end())
}

/// `1 change`, `2 changes`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first `limit` items, then how many others there are, counting `unlisted` ones too.
pub fn list(items: &[String], limit: usize, unlisted: usize) -> String {
    let shown: Vec<_> = items.iter().take(limit).map(|item| line(item, 120)).collect();
    match items.len() - shown.len() + unlisted {
        0 => shown.join(", "),
        more if shown.is_empty() => format!("{more} not listed"),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// What a terminal would show of a command's line in the end: without colours, and after the last
/// return.
pub fn as_shown(line: &str) -> String {
    anstream::adapter::strip_str(line.rsplit('\r').next().unwrap_or(line)).to_string()
}

/// The first few, and how many more there are.
pub fn join_truncated(items: &[String], separator: &str) -> String {
    at_most(20, items, separator)
}

/// The same for a list that only gives examples.
pub fn join_examples(items: &[String]) -> String {
    at_most(4, items, ", ")
}

fn at_most(shown: usize, items: &[String], separator: &str) -> String {
    match items.split_at_checked(shown) {
        Some((first, rest @ [_, ..])) => {
            format!("{} and {} more", first.join(separator), rest.len())
        }
        _ => items.join(separator),
    }
}

/// Quotes a text or a path as one word for the shell.
pub fn shell_quote(text: impl AsRef<Path>) -> String {
    let text = text.as_ref().to_string_lossy().replace('\0', "");
    shlex::try_quote(&text).expect("only a NUL cannot be quoted").into_owned()
}
