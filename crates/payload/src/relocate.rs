//! Corrects the paths in files that tools read, so that the paths are valid after installation.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

use crate::libraries::Library;
use crate::pkgconfig::{Module, module_name};
use crate::references::{self, Kind};
use crate::tree::{Content, Entry, File, Tree, directory_of, is_under_any, name_of, normalise};

const MAX_SIZE: u64 = 1 << 20;

/// Returns whether a build tool, a loader, a service manager or an interpreter reads this file.
/// Headers are left out, because opening each header would double the cost of packaging them.
pub fn is_read_by_tools(path: &Path, is_executable: bool) -> bool {
    const EXTENSIONS: &str = "pc cmake la prl pri mk m4 json icd conf cfg ini module service \
        socket desktop rules pth py sh";
    let extension = name_of(path).rsplit_once('.').map_or("", |(_, extension)| extension);
    let has_known_extension = || EXTENSIONS.split(' ').any(|known| known == extension);
    (is_executable || path.starts_with("etc") || has_known_extension())
        && !is_under_any(path, &["doc"])
}

/// Returns the offsets in `text` at which a path starts with `directory`.
pub fn mentions<'a>(text: &'a str, directory: &'a str) -> impl Iterator<Item = usize> + 'a {
    let is_name_char = |c: char| c.is_alphanumeric() || "._-+".contains(c);
    text.match_indices(directory).map(|(offset, _)| offset).filter(move |offset| {
        let before = &text[..*offset];
        let after = &text[offset + directory.len()..];
        let follows_option =
            ["-I", "-L", "-R", "-isystem", ":-"].iter().any(|option| before.ends_with(option));
        let continues_path = before.ends_with(|c| is_name_char(c) || c == '}' || c == ')');
        (follows_option || !continues_path) && !after.starts_with(is_name_char)
    })
}

/// Removes the staging directory from the paths in files that tools read, and corrects pkg-config
/// and libtool files. `staging_paths` lists every path that the staging tree has had.
pub fn paths(tree: &mut Tree, prefix: &Path, staging_paths: &[PathBuf]) -> Result<()> {
    let mut edits = Vec::new();
    for (path, entry) in &tree.0 {
        let Entry::File(file @ File { elf: None, size: ..=MAX_SIZE, .. }) = entry else { continue };
        if !is_read_by_tools(path, file.mode & 0o111 != 0) {
            continue;
        }
        // Binary data is left alone. A change of length would break a file that contains offsets,
        // such as a script with an appended archive.
        let Ok(original) = String::from_utf8(file.read(MAX_SIZE)?) else { continue };
        if original.contains('\0') {
            continue;
        }

        let mut text = original.clone();
        for staging in staging_paths.iter().filter_map(|staging| staging.to_str()) {
            strip_directory(&mut text, staging);
        }
        if module_name(path).is_some() {
            text = with_correct_prefix(tree, path, text, prefix);
        } else if name_of(path).ends_with(".la") {
            text = without_dependencies(&text);
        }
        if text != original {
            edits.push((path.clone(), text));
        }
    }

    for (path, text) in edits {
        rewrite(tree, &path, text);
    }
    Ok(())
}

/// Removes `directory` from the start of each path in `text`.
fn strip_directory(text: &mut String, directory: &str) {
    let starts: Vec<usize> = mentions(text, directory).collect();
    // Working backwards keeps the earlier offsets valid.
    for start in starts.into_iter().rev() {
        let end = start + directory.len();
        let replacement = if text[end..].starts_with('/') { "" } else { "/" };
        text.replace_range(start..end, replacement);
    }
}

/// Replaces a relative prefix in a pkg-config file if the absolute prefix finds more directories.
/// `${pcfiledir}/../..` is correct in `lib/pkgconfig`, but is one level too deep in a multiarch
/// directory.
fn with_correct_prefix(tree: &Tree, path: &Path, text: String, prefix: &Path) -> String {
    static RELATIVE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^prefix *= *\$\{pcfiledir\}[/.]*").expect("a valid pattern")
    });
    let directories_found = |text: &str| {
        let module = Module::parse(path, text);
        let directories =
            ["includedir", "libdir"].map(|name| normalise(Path::new(module.get(name))));
        directories.iter().filter(|directory| tree.contains(directory)).count()
    };
    let line = format!("prefix={}", prefix.display());
    let absolute = RELATIVE.replace(&text, regex::NoExpand(&line)).into_owned();
    if directories_found(&absolute) > directories_found(&text) { absolute } else { text }
}

/// Empties `dependency_libs` in a libtool file, as Debian Policy requires. The list names the
/// build's files, and makes users link to all of them.
fn without_dependencies(text: &str) -> String {
    text.split_inclusive('\n')
        .map(
            |line| if line.starts_with("dependency_libs=") { "dependency_libs=''\n" } else { line },
        )
        .collect()
}

/// Rewrites each manifest that names a library by its development link, so that it uses the SONAME.
pub fn manifests(tree: &mut Tree, libraries: &[Library], directories: &[PathBuf]) -> Result<()> {
    for reference in
        references::all(tree)?.iter().filter(|reference| reference.kind == Kind::Manifest)
    {
        let Some((written_path, resolved)) = reference.find(tree, directories) else { continue };
        let Some(library) = libraries.iter().find(|library| library.path == resolved) else {
            continue;
        };
        let by_soname = directory_of(&written_path).join(&library.soname);
        if name_of(&written_path).ends_with(".so")
            && tree.resolve(&by_soname) == Some(resolved)
            && let Some(directory) = reference.written.strip_suffix(name_of(&written_path))
            && let Some(entry) = tree.get(&reference.from)
        {
            let old = &reference.written;
            let new = format!("{directory}{}", library.soname);
            let text = if name_of(&reference.from).ends_with(".json") {
                entry.text()?.replace(&format!("\"{old}\""), &format!("\"{new}\""))
            } else {
                entry.text()?.replacen(old, &new, 1)
            };
            rewrite(tree, &reference.from, text);
        }
    }
    Ok(())
}

fn rewrite(tree: &mut Tree, path: &Path, text: String) {
    if let Some(Entry::File(file)) = tree.0.get_mut(path) {
        file.size = text.len() as u64;
        file.linked = false;
        file.content = Content::Generated(text.into_bytes().into());
    }
}
