//! Which other files the files of a tree name.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::layout::{link_target, unaliased};
use crate::tree::{Entry, File, Tree, directory_of, is_under_any, name_of};

/// A manifest or a unit is a few lines; a larger file of that name is data.
const MAX_SIZE: u64 = 1 << 20;

#[derive(Clone)]
pub struct Reference {
    pub from: PathBuf,
    pub kind: Kind,
    /// A path, or a bare name that the loader or the shell searches for.
    pub written: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Link,
    /// A file that tells a loader of drivers or plugins which library to open, such as an ICD file.
    Manifest,
    /// A script's interpreter, or what a unit starts.
    Program,
}

impl Reference {
    /// The paths that it may mean, in order. `libraries` are the directories that the loader searches.
    pub fn candidates(&self, libraries: &[PathBuf]) -> Vec<PathBuf> {
        let written = Path::new(&self.written);
        let places = match self.kind {
            Kind::Manifest if !self.written.contains('/') => {
                libraries.iter().map(|directory| directory.join(written)).collect()
            }
            Kind::Program if !self.written.contains('/') => {
                ["usr/bin", "usr/sbin"].map(|directory| Path::new(directory).join(written)).to_vec()
            }
            _ => vec![link_target(&self.from, written)],
        };
        let with_twin = |path: PathBuf| [unaliased(&path), path];
        let mut places: Vec<_> = places.into_iter().flat_map(with_twin).collect();
        places.dedup();
        places
    }

    /// The path that it names in the tree, and the file or directory that this leads to.
    pub fn find(&self, tree: &Tree, libraries: &[PathBuf]) -> Option<(PathBuf, PathBuf)> {
        self.candidates(libraries).into_iter().find_map(|path| {
            let real = tree.resolve(&path).filter(|real| tree.holds(real))?;
            Some((path, real))
        })
    }
}

pub fn all(tree: &Tree) -> Result<Vec<Reference>> {
    let mut found = Vec::new();
    for (path, entry) in &tree.0 {
        let named = match entry {
            Entry::Link(target) => {
                Vec::from_iter(target.to_str().map(|to| (Kind::Link, to.into())))
            }
            Entry::File(file @ File { elf: None, size: ..=MAX_SIZE, .. }) => named_by(path, file)?,
            _ => continue,
        };
        let reference = |(kind, written)| Reference { from: path.to_path_buf(), kind, written };
        found.extend(named.into_iter().map(reference));
    }
    Ok(found)
}

fn named_by(path: &Path, file: &File) -> Result<Vec<(Kind, String)>> {
    let end = name_of(path).rsplit_once('.').map_or("", |(_, end)| end);
    let is_known = ["icd", "json", "la", "service", "desktop"].contains(&end);
    if !(is_known || file.mode & 0o111 != 0) || is_under_any(path, &["doc", "examples"]) {
        return Ok(Vec::new());
    }
    let bytes = file.read(MAX_SIZE)?;
    let text = String::from_utf8_lossy(&bytes);
    let lines = || text.trim_start_matches('\u{feff}').lines().map(str::trim);
    let (kind, names): (Kind, Vec<String>) = match end {
        "icd" => (Kind::Manifest, lines().take(1).map(String::from).collect()),
        "json" => {
            let value = |rest: &str| Some(rest.split('"').nth(1)?.to_owned());
            (Kind::Manifest, text.split("\"library_path\"").skip(1).filter_map(value).collect())
        }
        "la" => {
            let names =
                lines().filter_map(|line| line.strip_prefix("dlname='")?.strip_suffix('\''));
            let names = names.filter(|name| !name.is_empty());
            (Kind::Manifest, names.map(|name| format!("./{name}")).collect())
        }
        "service" | "desktop" => (Kind::Program, lines().filter_map(started_by).collect()),
        _ => (Kind::Program, lines().take(1).filter_map(interpreter).collect()),
    };
    // Placeholders are filled in by whoever reads the file.
    let is_plain = |name: &String| !name.is_empty() && !name.contains(['$', '%', '\\', '\0']);
    Ok(names.into_iter().filter(is_plain).map(|name| (kind, name)).collect())
}

fn started_by(line: &str) -> Option<String> {
    let (key, command) = line.split_once('=')?;
    let program = command.split_whitespace().next()?.trim_start_matches(['@', '+', '!', ':']);
    (key.starts_with("Exec") && program.starts_with('/')).then(|| program.to_owned())
}

fn interpreter(line: &str) -> Option<String> {
    let mut words = line.strip_prefix("#!")?.split_whitespace();
    let first = words.next()?;
    let program = if directory_of(Path::new(first)).ends_with("bin") && first.ends_with("/env") {
        words.find(|word| !word.starts_with('-') && !word.contains('='))?
    } else {
        first
    };
    Some(program.to_owned())
}
