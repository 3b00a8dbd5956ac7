//! Correcting the paths in the files that tools read, so that they hold once installed.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

use crate::libraries::Library;
use crate::pkgconfig::{Module, module_name};
use crate::references::{self, Kind};
use crate::tree::{Content, Entry, File, Tree, directory_of, is_under_any, name_of, normalise};

const MAX_SIZE: u64 = 1 << 20;

/// Whether a build tool, a loader, a service manager or an interpreter reads this file. Headers are
/// left out, since opening each would double the cost of packaging them.
pub fn is_read_by_tools(path: &Path, is_executable: bool) -> bool {
    const ENDS: &str = "pc cmake la prl pri mk m4 json icd conf cfg ini module service socket \
        desktop rules pth py sh";
    let end = name_of(path).rsplit_once('.').map_or("", |(_, end)| end);
    (is_executable || path.starts_with("etc") || ENDS.split(' ').any(|known| known == end))
        && !is_under_any(path, &["doc"])
}

/// The places in `text` where a path starts with this directory.
pub fn mentions<'a>(text: &'a str, directory: &'a str) -> impl Iterator<Item = usize> + 'a {
    let is_name = |c: char| c.is_alphanumeric() || "._-+".contains(c);
    text.match_indices(directory).map(|(at, _)| at).filter(move |at| {
        let (before, after) = (&text[..*at], &text[at + directory.len()..]);
        let follows_option =
            ["-I", "-L", "-R", "-isystem", ":-"].iter().any(|it| before.ends_with(it));
        let continues_path = before.ends_with(|c| is_name(c) || c == '}' || c == ')');
        (follows_option || !continues_path) && !after.starts_with(is_name)
    })
}

/// `stagings` are the names that the staging tree has had.
pub fn paths(tree: &mut Tree, prefix: &Path, stagings: &[PathBuf]) -> Result<()> {
    let mut mended = Vec::new();
    for (path, entry) in &tree.0 {
        let Entry::File(file @ File { elf: None, size: ..=MAX_SIZE, .. }) = entry else { continue };
        if !is_read_by_tools(path, file.mode & 0o111 != 0) {
            continue;
        }
        // A change of length would break a file with offsets in it, such as a script with an archive.
        let text = String::from_utf8(file.read(MAX_SIZE)?).ok().filter(|it| !it.contains('\0'));
        let Some(before) = text else { continue };
        let mut text = before.clone();
        for staging in stagings.iter().filter_map(|staging| staging.to_str()) {
            for at in mentions(&text, staging).collect::<Vec<_>>().into_iter().rev() {
                let end = at + staging.len();
                let top = if text[end..].starts_with('/') { "" } else { "/" };
                text.replace_range(at..end, top);
            }
        }
        if module_name(path).is_some() {
            text = with_true_prefix(tree, path, text, prefix);
        } else if name_of(path).ends_with(".la") {
            text = without_dependencies(&text);
        }
        if text != before {
            mended.push((path.clone(), text));
        }
    }
    mended.into_iter().for_each(|(path, text)| rewrite(tree, &path, text));
    Ok(())
}

/// `${pcfiledir}/../..` is the prefix in `lib/pkgconfig`, but falls short of it in a multiarch directory.
fn with_true_prefix(tree: &Tree, path: &Path, text: String, prefix: &Path) -> String {
    static RELATIVE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^prefix *= *\$\{pcfiledir\}[/.]*").expect("a valid pattern")
    });
    let directories_found = |text: &str| {
        let module = Module::parse(path, text);
        let directories =
            ["includedir", "libdir"].map(|name| normalise(Path::new(module.get(name))));
        directories.iter().filter(|directory| tree.holds(directory)).count()
    };
    let line = format!("prefix={}", prefix.display());
    let other = RELATIVE.replace(&text, regex::NoExpand(&line)).into_owned();
    if directories_found(&other) > directories_found(&text) { other } else { text }
}

/// Debian Policy has this list emptied: it names the build's files, and makes users link them all.
fn without_dependencies(text: &str) -> String {
    let emptied = |line| {
        if str::starts_with(line, "dependency_libs=") { "dependency_libs=''\n" } else { line }
    };
    text.split_inclusive('\n').map(emptied).collect()
}

/// A manifest that names a library by its link for developers gets the SONAME instead.
pub fn manifests(tree: &mut Tree, libraries: &[Library], directories: &[PathBuf]) -> Result<()> {
    for reference in references::all(tree)?.iter().filter(|it| it.kind == Kind::Manifest) {
        let Some((named, real)) = reference.find(tree, directories) else { continue };
        let Some(library) = libraries.iter().find(|library| library.path == real) else { continue };
        let by_soname = directory_of(&named).join(&library.soname);
        if name_of(&named).ends_with(".so")
            && tree.resolve(&by_soname) == Some(real)
            && let Some(directory) = reference.written.strip_suffix(name_of(&named))
            && let Some(entry) = tree.get(&reference.from)
        {
            let (old, new) = (&reference.written, format!("{directory}{}", library.soname));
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
        (file.size, file.linked) = (text.len() as u64, false);
        file.content = Content::Made(text.into_bytes().into());
    }
}
