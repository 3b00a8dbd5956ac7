//! A number or a version in any text file, found by a regex.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use regex::bytes::{Regex, RegexBuilder};
use serde::Deserialize;

use super::base_version::BaseVersion;
use super::header::{HeaderFile, MAX_NUMBER};

const UTF8_MARK: &[u8] = b"\xef\xbb\xbf";

/// A regex in which `^` and `$` stand for the ends of a line.
#[derive(Debug, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
pub struct Pattern(#[schemars(with = "String")] Regex);

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let regex = RegexBuilder::new(&text).multi_line(true).crlf(true).build();
        regex.map(Self).map_err(|error| format!("the pattern is no valid regex: {error}"))
    }
}

impl Pattern {
    pub fn groups(&self) -> usize {
        self.0.captures_len() - 1
    }

    pub fn number(&self, file: HeaderFile) -> Result<u64> {
        Ok(self.digits(file)?.1)
    }

    /// The same bytes, but for the digits. A number with leading zeros keeps its width.
    pub fn with(&self, file: HeaderFile, value: u64) -> Result<Vec<u8>> {
        let (span, _) = self.digits(file)?;
        let width = if file.bytes[span.start] == b'0' { span.len() } else { 0 };
        let digits = format!("{value:0width$}");
        let bytes =
            [&file.bytes[..span.start], digits.as_bytes(), &file.bytes[span.end..]].concat();
        // A pattern such as `(\d\d)` can be outgrown.
        ensure!(
            self.number(HeaderFile { bytes: &bytes, ..file }).ok() == Some(value),
            "{}: the pattern '{}' would not find the next number, {value}",
            place(file, span.start),
            self.0
        );
        Ok(bytes)
    }

    /// The bytes without the number, if it is there.
    pub fn masked(&self, file: HeaderFile) -> Vec<u8> {
        let span = self.digits(file).map(|(span, _)| span).unwrap_or_default();
        [&file.bytes[..span.start], &file.bytes[span.end..]].concat()
    }

    pub fn version(&self, file: HeaderFile) -> Result<BaseVersion> {
        let spans = self.only_match(file)?;
        let parts = spans.iter().map(|span| String::from_utf8_lossy(&file.bytes[span.clone()]));
        let text = Vec::from_iter(parts).join(".");
        BaseVersion::loosely(text.trim()).or_else(|| text.trim().parse().ok()).with_context(|| {
            format!("{}: `{text:.60}` is no version, such as 1.2.0", place(file, spans[0].start))
        })
    }

    fn digits(&self, file: HeaderFile) -> Result<(Range<usize>, u64)> {
        let span = self.only_match(file)?.swap_remove(0);
        let text = String::from_utf8_lossy(&file.bytes[span.clone()]);
        let is_plain = text.bytes().all(|byte| byte.is_ascii_digit());
        match text.parse().ok().filter(|value| is_plain && *value <= MAX_NUMBER) {
            Some(value) => Ok((span, value)),
            None => bail!(
                "{}: `{text:.60}` is no plain decimal number up to {MAX_NUMBER}",
                place(file, span.start)
            ),
        }
    }

    /// Where each group stands.
    fn only_match(&self, file: HeaderFile) -> Result<Vec<Range<usize>>> {
        let (name, regex) = (file.path.display(), &self.0);
        // Such a mark would stand between `^` and the first line.
        let start = if file.bytes.starts_with(UTF8_MARK) { UTF8_MARK.len() } else { 0 };
        let matches = regex.captures_iter(&file.bytes[start..]).take(10).map(|found| {
            let spans = found.iter().skip(1).map(|group| group.map(|group| group.range()));
            let spans =
                spans.map(|span| span.unwrap_or(found.get_match().end()..found.get_match().end()));
            Vec::from_iter(spans.map(|span| start + span.start..start + span.end))
        });
        match &Vec::from_iter(matches)[..] {
            [one] => match one.iter().find(|span| cuts_a_number(file.bytes, span)) {
                Some(span) => bail!(
                    "{}: the pattern '{regex}' takes only part of a number; its group must hold all the digits",
                    place(file, span.start)
                ),
                None => Ok(one.clone()),
            },
            [] if file.bytes.contains(&0) => {
                bail!(
                    "{name}: the pattern '{regex}' matches nothing, and the file holds NUL bytes; if it is UTF-16, save it as UTF-8"
                )
            }
            [] => bail!("{name}: the pattern '{regex}' matches nothing"),
            several => {
                let places =
                    Vec::from_iter(several.iter().map(|spans| place(file, spans[0].start)));
                bail!(
                    "the pattern '{regex}' matches several places ({}); narrow it to one",
                    places.join(", ")
                )
            }
        }
    }
}

/// As `.*(\d+)` does, which leaves the group only the last digit.
fn cuts_a_number(bytes: &[u8], span: &Range<usize>) -> bool {
    let is_inside = |at: usize| {
        at > 0 && bytes.get(at - 1..=at).is_some_and(|pair| pair.iter().all(u8::is_ascii_digit))
    };
    is_inside(span.start) || is_inside(span.end)
}

fn place(file: HeaderFile, offset: usize) -> String {
    let line = file.bytes[..offset].iter().filter(|byte| **byte == b'\n').count() + 1;
    format!("{}:{line}", file.path.display())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(bytes: &[u8]) -> HeaderFile<'_> {
        HeaderFile { path: "VERSION".as_ref(), bytes }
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
    fn what_is_not_one_number_is_named_with_its_file_and_line() {
        for (regex, bytes, message) in [
            (r"B=(\d+)", &b"A=1\n"[..], "VERSION: the pattern 'B=(\\d+)' matches nothing"),
            (r"B=(\d+)", b"B=1\n\nB=2\n", "several places (VERSION:1, VERSION:3)"),
            (r"B=(\d+)", b"\xff\xfeB\0=\x001\0", "UTF-16"),
            (r"B=(.*)", b"\nB=+1\n", "VERSION:2: `+1` is no plain decimal number"),
            (r"B.*(\d+)", b"B=123\n", "VERSION:1: the pattern 'B.*(\\d+)' takes only part"),
            (r"B=(\d)", b"B=007\n", "takes only part of a number"),
            (r"B=(\d+)?", b"B=\n", "VERSION:1: `` is no plain decimal number"),
            (
                r"B=(\d)$",
                b"B=9\n",
                "VERSION:1: the pattern 'B=(\\d)$' would not find the next number",
            ),
        ] {
            let error = pattern(regex).with(file(bytes), 10).unwrap_err().to_string();
            assert!(error.contains(message), "{error}");
        }
    }

    #[test]
    fn a_version_is_one_group_or_three() {
        let text = b"set(MAJOR 1)\nset(MINOR 20)\nset(PATCH 3)\nV := 4.5\n";
        let read = |regex| pattern(regex).version(file(text)).map(|it| it.to_string());
        assert_eq!(read("V := (.*)").unwrap(), "4.5.0");
        assert_eq!(read(r"(?s)MAJOR (\d+).*MINOR (\d+).*PATCH (\d+)").unwrap(), "1.20.3");
        assert!(read("V (.*)").unwrap_err().to_string().contains("VERSION:4: `:= 4.5` is no"));
    }
}
