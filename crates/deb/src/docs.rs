//! Adds what Debian expects below `/usr/share`: the copyright file, the changelog and compressed
//! manual pages.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use debwright_model::version::Version;
use debwright_payload::tree::{Entry, File, Tree, directory_of, name_of};
use itertools::Itertools;

use crate::draft::Draft;
use crate::licence;
use crate::names::debian_name;
use crate::request::Request;

/// Older changelog entries are left out, so that nightly packages do not grow forever.
pub(crate) const MAX_ENTRIES: usize = 30;

/// What to do if the build has staged a file at the path of a generated document.
#[derive(Clone, Copy, PartialEq)]
enum IfStaged {
    Keep,
    Replace,
}

/// Adds the documents to each draft. `earlier` is the changelog of the previous release.
pub(crate) fn add(
    request: &Request,
    earlier: &str,
    drafts: &mut [Draft],
    warnings: &mut Vec<String>,
) -> Result<()> {
    let licence = licence::find(request, drafts, warnings)?;
    let source = debian_name(request.project.as_str());
    let (changelog, is_first) = changelog(request, &source, earlier);
    let changelog = gzip(changelog.as_bytes())?;
    let split = request.config.split;
    let has_no_holder = licence.as_deref().is_some_and(|text| !licence::names_holder(text));
    // A staged file is kept unless the generated file is known to be more accurate.
    let staged_copyright =
        if request.config.license_file.is_some() { IfStaged::Replace } else { IfStaged::Keep };
    let staged_changelog = if split { IfStaged::Replace } else { IfStaged::Keep };

    let mut unlicensed = false;
    for draft in drafts {
        let directory = Path::new("usr/share/doc").join(&draft.name);
        if matches!(draft.tree.get(&directory), Some(Entry::Link(_))) {
            continue;
        }
        let has_trailer =
            draft.tree.elf_files().any(|(_, elf)| elf.has_trailer && elf.has_symbol_table);

        let copyright_path = directory.join("copyright");
        unlicensed |= licence.is_none() && !draft.tree.contains(&copyright_path);
        let copyright = licence::copyright_file(request, licence.as_deref());
        add_document(
            &mut draft.tree,
            copyright_path,
            copyright.as_bytes(),
            staged_copyright,
            warnings,
        );
        let changelog_path = directory.join(changelog_name(request.version));
        add_document(&mut draft.tree, changelog_path, &changelog, staged_changelog, warnings);
        if !split {
            continue;
        }

        let first_upload = is_first && request.version.revision().is_some();
        let overrides = [
            (
                first_upload,
                "initial-upload-closes-no-bugs",
                "This package is not uploaded to Debian, so there is no bug to close.",
            ),
            (
                !is_first || !request.changes.is_empty(),
                "spelling-error-in-changelog *",
                "The changelog quotes upstream's commit messages as they were written.",
            ),
            (
                has_no_holder,
                "copyright-without-copyright-notice",
                "Upstream's licence names no holder and year.",
            ),
            (
                has_trailer,
                "unstripped-binary-or-object *",
                "Stripping would cut off the data that follows the code.",
            ),
        ];
        let text: String = overrides
            .iter()
            .filter(|(applies, ..)| *applies)
            .map(|(_, tag, reason)| format!("# {reason}\n{}: {tag}\n", draft.name))
            .collect();
        if !text.is_empty() {
            let path = Path::new("usr/share/lintian/overrides").join(&draft.name);
            add_document(&mut draft.tree, path, text.as_bytes(), IfStaged::Keep, warnings);
        }
        compress_documents(&mut draft.tree)?;
    }

    if has_no_holder {
        warnings.push(
            "the licence names no copyright holder, and nor does a header; add a line such as \
             `Copyright 2026 Example Ltd` to the licence file"
                .into(),
        );
    }
    if unlicensed {
        warnings.push(
            "found no LICENSE or COPYING file, so the copyright file names no licence; \
             set `license_file`"
                .into(),
        );
    }
    Ok(())
}

fn add_document(
    tree: &mut Tree,
    path: PathBuf,
    bytes: &[u8],
    if_staged: IfStaged,
    warnings: &mut Vec<String>,
) {
    if tree.contains(&path) {
        if if_staged == IfStaged::Keep {
            return;
        }
        warnings.push(format!("the staged {} is replaced by a generated file", path.display()));
    }
    tree.insert(path, Entry::generated(bytes));
}

/// Returns the changelog's file name, which differs for a native package.
pub(crate) fn changelog_name(version: &Version) -> &'static str {
    if version.revision().is_some() { "changelog.Debian.gz" } else { "changelog.gz" }
}

/// Compresses like `gzip -9n`.
pub(crate) fn gzip(bytes: &[u8]) -> Result<Vec<u8>> {
    let builder = flate2::GzBuilder::new().operating_system(3);
    let mut encoder = builder.write(Vec::new(), flate2::Compression::best());
    encoder.write_all(bytes)?;
    Ok(encoder.finish()?)
}

/// Compresses manual pages, info pages and changelogs, and adjusts the links to them.
fn compress_documents(tree: &mut Tree) -> Result<()> {
    let should_compress = |path: &Path| {
        let extension = name_of(path).rsplit_once('.').map_or("", |(_, extension)| extension);
        let is_manual = path.starts_with("usr/share/man")
            && extension.starts_with(|c: char| c.is_ascii_digit());
        let is_info = path.starts_with("usr/share/info") && extension.starts_with("info");
        let is_changelog = directory_of(directory_of(path)) == Path::new("usr/share/doc")
            && ["changelog", "changelog.html", "NEWS.Debian"].contains(&name_of(path));
        (is_manual || is_info || is_changelog) && !tree.contains(&path.with_added_extension("gz"))
    };
    for path in tree.0.keys().filter(|path| should_compress(path)).cloned().collect_vec() {
        let compressed = match &tree.0[&path] {
            Entry::File(file @ File { elf: None, .. }) => {
                Entry::generated(gzip(&file.read(64 << 20)?)?)
            }
            Entry::Link(target) if name_of(target).ends_with(".gz") => Entry::Link(target.clone()),
            Entry::Link(target) => Entry::Link(target.with_added_extension("gz")),
            _ => continue,
        };
        tree.0.remove(&path);
        tree.insert(path.with_added_extension("gz"), compressed);
    }
    Ok(())
}

/// Splits a changelog into its entries, each with its version.
pub(crate) fn entries(changelog: &str) -> Vec<(Version, String)> {
    let mut entries: Vec<(Version, String)> = Vec::new();
    let mut current = None;
    for line in changelog.lines() {
        if !line.starts_with(' ')
            && let Some((_, rest)) = line.split_once(" (")
            && let Some(version) =
                rest.split_once(") ").and_then(|(version, _)| version.parse().ok())
        {
            current = Some((version, String::new()));
        }
        if let Some((_, text)) = &mut current {
            text.extend([line, "\n"]);
        }
        if line.starts_with(" -- ")
            && let Some(entry) = current.take()
        {
            entries.push(entry);
        }
    }
    entries
}

/// Returns the changelog, and whether this release is its only entry.
pub(crate) fn changelog(request: &Request, source: &str, earlier: &str) -> (String, bool) {
    let Request { version, channel, .. } = request;
    let channel = debian_name(channel.as_str());
    let mut text = format!("{source} ({version}) {channel}; urgency=medium\n\n");
    let clean = |item: &String| item.replace(char::is_control, " ");
    let mut items: Vec<_> =
        request.changes.iter().map(clean).filter(|item| !item.trim().is_empty()).collect();
    if items.is_empty() {
        items.push(format!("Release {}.", version.upstream()));
    }
    for item in items {
        text += &format!("  * {}\n", wrap(&item, 75).join("\n    "));
    }
    let (name, email) = request.config.maintainer.name_and_email();
    text += &format!(
        "\n -- {name} <{email}>  {}\n",
        request.time.strftime("%a, %d %b %Y %H:%M:%S +0000")
    );

    let mut earlier = entries(earlier);
    earlier.retain(|(old, _)| old < *version);
    for (_, entry) in earlier.iter().take(MAX_ENTRIES - 1) {
        text.extend(["\n", entry]);
    }
    (text, earlier.is_empty())
}

/// Wraps text into lines of at most `width` characters. A longer word gets a line of its own.
pub(crate) fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.chars().count() + 1 + word.chars().count() <= width => {
                line.extend([" ", word]);
            }
            _ => lines.push(word.to_owned()),
        }
    }
    lines
}
