//! Finds references between the files of a tree: links, plugin manifests, interpreters and the
//! programs that units start.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use itertools::Itertools;

use crate::layout::{link_target, unaliased};
use crate::tree::{Entry, File, Tree, directory_of, is_under_any, name_of};

/// A manifest or a unit has only a few lines, so a larger file with such a name is data.
const MAX_SIZE: u64 = 1 << 20;

/// One file's reference to another file.
#[derive(Clone)]
pub struct Reference {
    /// The file that contains the reference.
    pub from: PathBuf,
    pub kind: Kind,
    /// The target as written: a path, or a bare name that the loader or the shell searches for.
    pub written: String,
}

/// How a file refers to another file.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// A symbolic link.
    Link,
    /// A file that names the library for a driver or plugin loader to open, such as an ICD file.
    Manifest,
    /// A script's interpreter, or the program that a systemd unit or a desktop file starts.
    Program,
    /// A library's development link that compiled code passes to `dlopen`.
    Opened,
}

impl Reference {
    /// Whether a loader that provides no symbols or libraries of its own opens the target. A
    /// libtool file does not count, because it may describe the plugin of one program.
    pub fn names_driver(&self) -> bool {
        self.kind == Kind::Manifest && !name_of(&self.from).ends_with(".la")
    }

    /// Returns the paths that the reference may mean, in search order. `library_directories` is the
    /// loader's search path.
    pub fn candidates(&self, library_directories: &[PathBuf]) -> Vec<PathBuf> {
        let written = Path::new(&self.written);
        let paths: Vec<PathBuf> = match self.kind {
            Kind::Manifest if !self.written.contains('/') => {
                library_directories.iter().map(|directory| directory.join(written)).collect()
            }
            Kind::Program if !self.written.contains('/') => {
                ["usr/bin", "usr/sbin"].map(|directory| Path::new(directory).join(written)).to_vec()
            }
            _ => vec![link_target(&self.from, written)],
        };
        paths.into_iter().flat_map(|path| [unaliased(&path), path]).dedup().collect()
    }

    /// Returns the first candidate that exists in the tree, and the file or directory that the
    /// candidate resolves to.
    pub fn find(&self, tree: &Tree, library_directories: &[PathBuf]) -> Option<(PathBuf, PathBuf)> {
        self.candidates(library_directories).into_iter().find_map(|path| {
            let resolved = tree.resolve(&path).filter(|resolved| tree.contains(resolved))?;
            Some((path, resolved))
        })
    }
}

/// Returns the files that manifests name for a driver loader, such as Vulkan's or OpenCL's.
pub fn drivers(tree: &Tree, library_directories: &[PathBuf]) -> Result<BTreeSet<PathBuf>> {
    let references = all(tree)?.into_iter().filter(Reference::names_driver);
    let found = references.filter_map(|reference| reference.find(tree, library_directories));
    Ok(found.map(|(_, resolved)| resolved).collect())
}

/// Returns all references in the tree.
pub fn all(tree: &Tree) -> Result<Vec<Reference>> {
    let mut found = Vec::new();
    for (path, entry) in &tree.0 {
        let references = match entry {
            Entry::Link(target) => {
                let Some(target) = target.to_str() else { continue };
                vec![(Kind::Link, target.to_owned())]
            }
            Entry::File(file @ File { elf: None, size: ..=MAX_SIZE, .. }) => {
                parse_references(path, file)?
            }
            _ => continue,
        };
        let reference = |(kind, written)| Reference { from: path.to_path_buf(), kind, written };
        found.extend(references.into_iter().map(reference));
    }
    Ok(found)
}

fn parse_references(path: &Path, file: &File) -> Result<Vec<(Kind, String)>> {
    let extension = name_of(path).rsplit_once('.').map_or("", |(_, extension)| extension);
    let is_known = ["icd", "json", "la", "service", "desktop"].contains(&extension);
    let is_executable = file.mode & 0o111 != 0;
    if !(is_known || is_executable)
        || is_under_any(path, &["doc", "examples"])
        || path.starts_with("usr/src")
    {
        return Ok(Vec::new());
    }

    let bytes = file.read(MAX_SIZE)?;
    let text = String::from_utf8_lossy(&bytes);
    let lines = || text.trim_start_matches('\u{feff}').lines().map(str::trim);
    let (kind, names): (Kind, Vec<String>) = match extension {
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
        "service" | "desktop" => (Kind::Program, lines().filter_map(exec_program).collect()),
        _ => (Kind::Program, lines().take(1).filter_map(interpreter).collect()),
    };

    // A name with placeholders is only known once its reader has expanded them.
    let is_literal = |name: &String| !name.is_empty() && !name.contains(['$', '%', '\\', '\0']);
    Ok(names.into_iter().filter(is_literal).map(|name| (kind, name)).collect())
}

/// Returns the absolute path of the program in an `Exec...=` line.
fn exec_program(line: &str) -> Option<String> {
    let (key, command) = line.split_once('=')?;
    let program = command.split_whitespace().next()?.trim_start_matches(['@', '+', '!', ':']);
    (key.starts_with("Exec") && program.starts_with('/')).then(|| program.to_owned())
}

/// Returns the interpreter in a `#!` line, looking past `env`.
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
