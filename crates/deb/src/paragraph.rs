//! Control paragraphs (deb822): a package's control file, a `Packages` index, a `Release` file.

use std::collections::HashSet;
use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use debwright_model::version::Relation;

/// The field of an alias package that names its series.
pub(crate) const SERIES: &str = "Debwright-Series";
/// The field that lists the SONAMEs of `package.external` that the package's files link, separated
/// by spaces.
pub(crate) const EXTERNAL: &str = "Debwright-External";
/// The field of a library package that gives the first version with the current type layout.
pub(crate) const ABI_SINCE: &str = "Debwright-Abi-Since";
/// The field of a library package that lists the entries of Breaks that an ABI break has caused.
pub const ABI_BREAKS: &str = "Debwright-Abi-Breaks";
/// The fields whose entries must be satisfied.
pub const DEPENDS: [&str; 2] = ["Pre-Depends", "Depends"];

/// A list of fields in their written order. Names are case-insensitive. A multi-line value keeps
/// the leading white space of each continuation line.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Paragraph(Vec<(String, String)>);

impl Paragraph {
    /// Parses a text that contains exactly one paragraph.
    pub fn parse(text: &str) -> Result<Self> {
        match <[Self; 1]>::try_from(Self::parse_all(text)?) {
            Ok([paragraph]) => Ok(paragraph),
            Err(found) => bail!("it contains {} paragraphs instead of one", found.len()),
        }
    }

    /// Parses paragraphs that are separated by empty lines.
    pub fn parse_all(text: &str) -> Result<Vec<Self>> {
        let mut paragraphs = Vec::new();
        let mut fields: Vec<(String, String)> = Vec::new();
        let mut seen = HashSet::new();
        for (line, number) in text.lines().chain([""]).zip(1..) {
            let line = line.trim_ascii_end();
            ensure!(!line.contains('\0'), "line {number} contains a NUL byte");
            if line.is_empty() {
                if !fields.is_empty() {
                    paragraphs.push(Self(std::mem::take(&mut fields)));
                    seen.clear();
                }
            } else if line.starts_with([' ', '\t']) {
                let (_, value) = fields
                    .last_mut()
                    .with_context(|| format!("line {number} is indented but continues no field"))?;
                value.push('\n');
                value.push_str(line);
            } else if !line.starts_with('#') {
                let (name, value) = line
                    .split_once(':')
                    .map(|(name, value)| (name.trim_ascii_end(), value.trim_ascii_start()))
                    .filter(|(name, _)| is_field_name(name))
                    .with_context(|| format!("line {number} is not of the form `Name: value`"))?;
                ensure!(seen.insert(name.to_ascii_lowercase()), "line {number} repeats {name}");
                fields.push((name.to_owned(), value.to_owned()));
            }
        }
        Ok(paragraphs)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.fields().find(|(field, _)| field.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    /// Replaces a field's value, or adds the field.
    pub(crate) fn set(&mut self, name: &str, value: impl Into<String>) {
        match self.0.iter_mut().find(|(field, _)| field.eq_ignore_ascii_case(name)) {
            Some((_, old)) => *old = value.into(),
            None => self.0.push((name.to_owned(), value.into())),
        }
    }

    /// Appends the entries that a comma-separated field does not have yet.
    pub(crate) fn extend<'a>(&mut self, name: &str, new: impl IntoIterator<Item = &'a String>) {
        let fields = [name];
        let old: Vec<_> = self.entries(&fields).collect();
        let added = new.into_iter().map(String::as_str).filter(|entry| !old.contains(entry));
        let added: Vec<_> = added.collect();
        if !added.is_empty() {
            self.set(name, [old, added].concat().join(", "));
        }
    }

    /// Returns a field's value, and fails if the field is missing or empty.
    pub fn require(&self, name: &str) -> Result<&str> {
        let value = self.get(name).filter(|value| !value.is_empty());
        value.with_context(|| format!("the field {name} is missing"))
    }

    pub fn fields(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Returns the comma-separated entries of these fields.
    pub fn entries<'a>(&'a self, fields: &'a [&str]) -> impl Iterator<Item = &'a str> {
        let values = fields.iter().filter_map(|field| self.get(field));
        values.flat_map(|value| value.split(',')).map(str::trim).filter(|entry| !entry.is_empty())
    }

    /// Returns every alternative of every entry of these fields.
    pub fn relations<'a>(&'a self, fields: &'a [&str]) -> impl Iterator<Item = Relation> {
        self.entries(fields).flat_map(|entry| entry.split('|')).map(Relation::lenient)
    }

    pub fn dependencies(&self) -> impl Iterator<Item = Relation> {
        self.relations(&DEPENDS)
    }

    /// Returns the package's own name and the names that it provides.
    pub fn names(&self) -> impl Iterator<Item = String> {
        let provided = self.relations(&["Provides"]).map(|relation| relation.name().to_owned());
        self.get("Package").map(String::from).into_iter().chain(provided)
    }
}

fn is_field_name(name: &str) -> bool {
    !name.is_empty() && !name.starts_with('-') && name.bytes().all(|byte| byte.is_ascii_graphic())
}

/// Writes the fields, each followed by a newline.
impl fmt::Display for Paragraph {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.fields().try_for_each(|(name, value)| {
            let space = if value.is_empty() || value.starts_with('\n') { "" } else { " " };
            writeln!(f, "{name}:{space}{value}")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_match_in_any_case_and_keep_their_continuation_lines() {
        let text = "Package: a\r\n# note\ndescription:  short \n long\n .\n\tmore\n\n";
        let paragraph = Paragraph::parse(text).unwrap();
        assert_eq!(paragraph.get("package"), Some("a"));
        assert_eq!(paragraph.get("Description"), Some("short\n long\n .\n\tmore"));
        assert_eq!(paragraph.get("Version"), None);
    }

    #[test]
    fn malformed_text_is_refused_with_its_line() {
        for (text, expected) in [
            ("A: 1\nnonsense\n", "line 2 is not of the form"),
            (" a\n", "line 1 is indented"),
            ("A: 1\na: 2\n", "line 2 repeats a"),
            ("A: 1\n\nB: 2\n", "2 paragraphs"),
            ("", "0 paragraphs"),
        ] {
            let error = Paragraph::parse(text).unwrap_err().to_string();
            assert!(error.contains(expected), "{text:?}: {error}");
        }
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn a_parsed_paragraph_survives_a_round_trip(
            text in "(([A-Za-z]{1,4}:|[ \t#])[a-z:é \t\r.]{0,6}\n){1,5}"
        ) {
            for paragraph in Paragraph::parse_all(&text).unwrap_or_default() {
                assert_eq!(Paragraph::parse(&paragraph.to_string()).unwrap(), paragraph);
            }
        }
    }
}
