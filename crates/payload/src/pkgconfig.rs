//! Parses pkg-config files.

use std::collections::BTreeMap;
use std::path::Path;

use crate::tree::{directory_of, name_of};

/// The variables and fields of a pkg-config file, with all variable references expanded.
pub struct Module(BTreeMap<String, String>);

/// Returns the module's name, if `path` is a pkg-config file.
pub fn module_name(path: &Path) -> Option<&str> {
    let name = name_of(path).strip_suffix(".pc")?;
    directory_of(path).ends_with("pkgconfig").then_some(name)
}

impl Module {
    /// Parses the text of a pkg-config file. `path` is the file's path in the tree.
    pub fn parse(path: &Path, text: &str) -> Self {
        const MAX_VALUE_LENGTH: usize = 64 << 10;
        let directory = format!("/{}", directory_of(path).display());
        let mut values = BTreeMap::from([("pcfiledir".to_owned(), directory)]);
        for line in text.replace("\\\n", "").lines() {
            let line = line.split('#').next().unwrap_or_default();
            let Some((name, value)) = line.split_once(['=', ':']) else { continue };
            let mut pieces = value.trim().split("${");
            let mut expanded = pieces.next().unwrap_or_default().to_owned();
            for (variable, rest) in pieces.filter_map(|piece| piece.split_once('}')) {
                if expanded.len() < MAX_VALUE_LENGTH {
                    expanded.extend([values.get(variable).map_or("", String::as_str), rest]);
                }
            }
            values.insert(name.trim().to_owned(), expanded);
        }
        Self(values)
    }

    /// Returns the value of a variable or field, or an empty string if it is not set.
    pub fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    /// Returns the required modules, including private ones, whose headers are needed too.
    pub fn requires(&self) -> Vec<&str> {
        let lists = [self.get("Requires"), self.get("Requires.private")];
        let mut words = lists
            .into_iter()
            .flat_map(|list| list.split([' ', '\t', ',']))
            .filter(|word| !word.is_empty());
        let mut names = Vec::new();
        while let Some(word) = words.next() {
            let name = word.split(['<', '>', '=', '!']).next().unwrap_or_default();
            // A version follows a comparison operator.
            if word.ends_with(['<', '>', '=']) {
                words.next();
            }
            if !name.is_empty() && !name.contains(['$', '/']) {
                names.push(name);
            }
        }
        names
    }

    /// Returns the argument of each `-l` flag in `field`.
    pub fn libraries(&self, field: &str) -> impl Iterator<Item = &str> {
        self.get(field).split_whitespace().filter_map(|word| word.strip_prefix("-l"))
    }
}
