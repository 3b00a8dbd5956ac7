//! What a pkg-config file says.

use std::collections::BTreeMap;
use std::path::Path;

use crate::tree::{directory_of, name_of};

/// Its variables and fields, each with the variables in it filled in.
pub struct Module(BTreeMap<String, String>);

/// The name of the module, if this is a pkg-config file.
pub fn module_name(path: &Path) -> Option<&str> {
    name_of(path).strip_suffix(".pc").filter(|_| directory_of(path).ends_with("pkgconfig"))
}

impl Module {
    /// `path` is the file's place in a tree.
    pub fn parse(path: &Path, text: &str) -> Self {
        const MAX_VALUE: usize = 64 << 10;
        let directory = format!("/{}", directory_of(path).display());
        let mut values = BTreeMap::from([("pcfiledir".to_owned(), directory)]);
        for line in text.replace("\\\n", "").lines() {
            let line = line.split('#').next().unwrap_or_default();
            let Some((name, value)) = line.split_once(['=', ':']) else { continue };
            let mut pieces = value.trim().split("${");
            let mut filled = pieces.next().unwrap_or_default().to_owned();
            for (variable, rest) in pieces.filter_map(|piece| piece.split_once('}')) {
                if filled.len() < MAX_VALUE {
                    filled.extend([values.get(variable).map_or("", String::as_str), rest]);
                }
            }
            values.insert(name.trim().to_owned(), filled);
        }
        Self(values)
    }

    pub fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    /// The modules that it needs, also for its headers alone.
    pub fn requires(&self) -> Vec<&str> {
        let lists = [self.get("Requires"), self.get("Requires.private")];
        let words = lists.into_iter().flat_map(|list| list.split([' ', '\t', ',']));
        let (mut words, mut names) = (words.filter(|word| !word.is_empty()), Vec::new());
        while let Some(word) = words.next() {
            let name = word.split(['<', '>', '=', '!']).next().unwrap_or_default();
            if word.ends_with(['<', '>', '=']) {
                words.next();
            }
            if !name.is_empty() && !name.contains(['$', '/']) {
                names.push(name);
            }
        }
        names
    }

    /// What follows each `-l` in this field.
    pub fn libraries(&self, field: &str) -> impl Iterator<Item = &str> {
        self.get(field).split_whitespace().filter_map(|word| word.strip_prefix("-l"))
    }
}
