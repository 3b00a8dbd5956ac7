//! Finds a number or a version in any text file with a regex.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use debwright_base::error::Diagnostic;
use itertools::Itertools;
use regex::bytes::{Captures, Regex, RegexBuilder};
use serde::Deserialize;

use super::base_version::BaseVersion;
use super::header::{MAX_NUMBER, VersionFile};

const UTF8_BOM: &[u8] = b"\xef\xbb\xbf";

/// A regex in which `^` and `$` stand for the ends of a line.
#[derive(Debug, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
pub struct Pattern(#[schemars(with = "String")] Regex);

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let regex = RegexBuilder::new(&text).multi_line(true).crlf(true).build();
        regex.map(Self).map_err(|error| format!("the pattern is not a valid regex: {error}"))
    }
}

impl Pattern {
    /// Counts the capture groups.
    pub fn groups(&self) -> usize {
        self.0.captures_len() - 1
    }

    /// Returns the number that the pattern finds in the file.
    pub fn number(&self, file: VersionFile) -> Result<u64> {
        Ok(self.digits(file)?.1)
    }

    /// Returns the file's bytes with the digits replaced by `value`. A number with leading zeros
    /// keeps its width.
    pub fn with(&self, file: VersionFile, value: u64) -> Result<Vec<u8>> {
        let (span, _) = self.digits(file)?;
        let width = if file.bytes[span.start] == b'0' { span.len() } else { 0 };
        let digits = format!("{value:0width$}");
        let bytes =
            [&file.bytes[..span.start], digits.as_bytes(), &file.bytes[span.end..]].concat();
        // The new number may be too long for a pattern such as `(\d\d)`.
        ensure!(
            self.number(VersionFile { bytes: &bytes, ..file }).ok() == Some(value),
            "{}: the pattern '{}' would not find the next number, {value}",
            file_and_line(file, span.start),
            self.0
        );
        Ok(bytes)
    }

    /// Returns the file's bytes without the number. They are unchanged if the pattern finds no
    /// number.
    pub fn masked(&self, file: VersionFile) -> Vec<u8> {
        let span = self.digits(file).map(|(span, _)| span).unwrap_or_default();
        [&file.bytes[..span.start], &file.bytes[span.end..]].concat()
    }

    /// Returns the file's bytes without the text of any of the pattern's groups.
    pub fn without_groups(&self, file: VersionFile) -> Vec<u8> {
        let spans = self.only_match(file).unwrap_or_default();
        let is_outside = |index: &usize| spans.iter().all(|span| !span.contains(index));
        (0..file.bytes.len()).filter(is_outside).map(|index| file.bytes[index]).collect()
    }

    /// Returns the version that the pattern finds in the file. Several groups are joined with dots.
    pub fn version(&self, file: VersionFile) -> Result<BaseVersion> {
        let spans = self.only_match(file)?;
        let mut parts = spans.iter().map(|span| String::from_utf8_lossy(&file.bytes[span.clone()]));
        let text = parts.join(".");
        BaseVersion::parse_lenient(text.trim()).or_else(|| text.trim().parse().ok()).with_context(
            || {
                format!(
                    "{}: `{text:.60}` is not a version, such as 1.2.0",
                    file_and_line(file, spans[0].start)
                )
            },
        )
    }

    /// Returns the byte range and the value of the number.
    fn digits(&self, file: VersionFile) -> Result<(Range<usize>, u64)> {
        let span = self.only_match(file)?.swap_remove(0);
        let text = String::from_utf8_lossy(&file.bytes[span.clone()]);
        let is_plain = text.bytes().all(|byte| byte.is_ascii_digit());
        match text.parse().ok().filter(|value| is_plain && *value <= MAX_NUMBER) {
            Some(value) => Ok((span, value)),
            None => bail!(
                "{}: `{text:.60}` is not a plain decimal number up to {MAX_NUMBER}",
                file_and_line(file, span.start)
            ),
        }
    }

    /// Returns the byte range of each group. Fails unless the pattern matches exactly once.
    fn only_match(&self, file: VersionFile) -> Result<Vec<Range<usize>>> {
        let name = file.path.display();
        let regex = &self.0;
        // A BOM would keep `^` from matching at the start of the first line's text.
        let start = if file.bytes.starts_with(UTF8_BOM) { UTF8_BOM.len() } else { 0 };
        let matches: Vec<_> = regex
            .captures_iter(&file.bytes[start..])
            .take(10)
            .map(|captures| group_spans(&captures, start))
            .collect();

        match &matches[..] {
            [spans] => {
                if let Some(span) = spans.iter().find(|span| cuts_a_number(file.bytes, span)) {
                    let message = format!(
                        "{}: the pattern '{regex}' captures only part of a number",
                        file_and_line(file, span.start)
                    );
                    bail!(Diagnostic::new(message).hint("make its group capture all the digits"));
                }
                Ok(spans.clone())
            }
            [] if file.bytes.contains(&0) => {
                let message = format!(
                    "{name}: the pattern '{regex}' matches nothing, and the file contains NUL bytes"
                );
                bail!(Diagnostic::new(message).hint("if the file is UTF-16, save it as UTF-8"))
            }
            [] => bail!("{name}: the pattern '{regex}' matches nothing"),
            several => {
                let locations =
                    several.iter().map(|spans| file_and_line(file, spans[0].start)).join(", ");
                let message = format!("the pattern '{regex}' matches several places ({locations})");
                bail!(Diagnostic::new(message).hint("narrow the pattern so that it matches once"))
            }
        }
    }
}

/// Returns the byte range of each group, shifted by `offset`. A group that did not take part in the
/// match gets an empty range at the end of the match.
fn group_spans(captures: &Captures, offset: usize) -> Vec<Range<usize>> {
    let end = captures.get_match().end();
    captures
        .iter()
        .skip(1)
        .map(|group| group.map_or(end..end, |group| group.range()))
        .map(|span| offset + span.start..offset + span.end)
        .collect()
}

/// Whether the span starts or ends in the middle of a number. That happens with `.*(\d+)`, which
/// leaves only the last digit for the group.
fn cuts_a_number(bytes: &[u8], span: &Range<usize>) -> bool {
    let is_inside = |offset: usize| {
        offset > 0
            && bytes
                .get(offset - 1..=offset)
                .is_some_and(|pair| pair.iter().all(u8::is_ascii_digit))
    };
    is_inside(span.start) || is_inside(span.end)
}

fn file_and_line(file: VersionFile, offset: usize) -> String {
    let line = file.bytes[..offset].iter().filter(|byte| **byte == b'\n').count() + 1;
    format!("{}:{line}", file.path.display())
}

#[cfg(test)]
mod tests {
    use debwright_base::error::describe;

    use super::*;

    fn file(bytes: &[u8]) -> VersionFile<'_> {
        VersionFile { path: "VERSION".as_ref(), bytes }
    }

    fn pattern(text: &str) -> Pattern {
        text.to_owned().try_into().unwrap()
    }

    #[test]
    fn a_bump_changes_only_the_digits_however_the_file_is_saved() {
        let build = pattern(r"^BUILD=(\d+)$");
        for (before, after) in [
            (&b"BUILD=9"[..], &b"BUILD=10"[..]),
            (b"\xef\xbb\xbfBUILD=9\r\nX=9\r\n", b"\xef\xbb\xbfBUILD=10\r\nX=9\r\n"),
            (b"# caf\xe9\nBUILD=0009\n", b"# caf\xe9\nBUILD=0010\n"),
        ] {
            assert_eq!(build.number(file(before)).unwrap(), 9);
            assert_eq!(build.with(file(before), 10).unwrap(), after);
            assert_eq!(build.masked(file(before)), build.masked(file(after)));
        }
    }

    #[test]
    fn anything_but_one_number_is_reported_with_its_file_and_line() {
        for (regex, bytes, message) in [
            (r"B=(\d+)", &b"A=1\n"[..], "VERSION: the pattern 'B=(\\d+)' matches nothing"),
            (r"B=(\d+)", b"B=1\n\nB=2\n", "several places (VERSION:1, VERSION:3)"),
            (r"B=(\d+)", b"\xff\xfeB\0=\x001\0", "UTF-16"),
            (r"B=(.*)", b"\nB=+1\n", "VERSION:2: `+1` is not a plain decimal number"),
            (r"B.*(\d+)", b"B=123\n", "VERSION:1: the pattern 'B.*(\\d+)' captures only part"),
            (r"B=(\d)", b"B=007\n", "captures only part of a number"),
            (r"B=(\d+)?", b"B=\n", "VERSION:1: `` is not a plain decimal number"),
            (
                r"B=(\d)$",
                b"B=9\n",
                "VERSION:1: the pattern 'B=(\\d)$' would not find the next number",
            ),
        ] {
            let error = describe(&pattern(regex).with(file(bytes), 10).unwrap_err());
            assert!(error.contains(message), "{error}");
        }
    }

    #[test]
    fn a_version_is_one_group_or_three() {
        let text = b"set(MAJOR 1)\nset(MINOR 20)\nset(PATCH 3)\nV := 4.5\n";
        let read = |regex| pattern(regex).version(file(text)).map(|version| version.to_string());
        assert_eq!(read("V := (.*)").unwrap(), "4.5.0");
        assert_eq!(read(r"(?s)MAJOR (\d+).*MINOR (\d+).*PATCH (\d+)").unwrap(), "1.20.3");
        assert!(read("V (.*)").unwrap_err().to_string().contains("VERSION:4: `:= 4.5` is not"));
    }
}
