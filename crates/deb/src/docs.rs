//! What Debian expects below `/usr/share`: copyright, changelog and compressed manual pages.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use debwright_model::version::Version;
use debwright_payload::tree::{Entry, File, Tree, directory_of, name_of};

use crate::draft::Draft;
use crate::licence;
use crate::names::debian_name;
use crate::request::Request;

/// Older changelog entries are left out, so that nightly packages do not grow for ever.
pub const MAX_ENTRIES: usize = 30;

/// `earlier` is the changelog of the release before.
pub fn add(
    request: &Request,
    earlier: &str,
    drafts: &mut [Draft],
    warnings: &mut Vec<String>,
) -> Result<()> {
    let licence = licence::find(request, drafts, warnings)?;
    let (changelog, is_first) = changelog(request, earlier);
    let changelog = gzip(changelog.as_bytes())?;
    let split = request.config.split;
    let mut unlicensed = false;
    let has_no_holder = licence.as_deref().is_some_and(|text| !licence::names_holder(text));
    for draft in drafts {
        let directory = Path::new("usr/share/doc").join(&draft.name);
        if matches!(draft.tree.get(&directory), Some(Entry::Link(_))) {
            continue;
        }
        let has_trailer =
            draft.tree.elves().any(|(_, elf)| elf.has_trailer && elf.has_symbol_table);
        // What is staged stays, unless ours is known to be more to the point.
        let mut place = |path: PathBuf, bytes: &[u8], replace: bool| {
            let is_staged = draft.tree.holds(&path);
            if is_staged && replace {
                warnings
                    .push(format!("the staged {} is replaced by this release's", path.display()));
            }
            if !is_staged || replace {
                draft.tree.insert(path, Entry::made(bytes));
            }
            !is_staged
        };
        let text = licence::copyright_file(request, licence.as_deref());
        let is_named = request.config.license_file.is_some();
        unlicensed |=
            place(directory.join("copyright"), text.as_bytes(), is_named) && licence.is_none();
        place(directory.join(changelog_name(request.version)), &changelog, split);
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
        let overrides = overrides.iter().filter(|(applies, ..)| *applies && split);
        let text: String =
            overrides.map(|(_, tag, why)| format!("# {why}\n{}: {tag}\n", draft.name)).collect();
        if !text.is_empty() {
            place(
                Path::new("usr/share/lintian/overrides").join(&draft.name),
                text.as_bytes(),
                false,
            );
        }
        if split {
            compress_documents(&mut draft.tree)?;
        }
    }
    if has_no_holder {
        warnings.push("the licence names no copyright holder, and nor does a header; add a line such as `Copyright 2026 Example Ltd` to the licence file".into());
    }
    if unlicensed {
        warnings.push("found no LICENSE or COPYING file, so the copyright file names no licence; set `license_file`".into());
    }
    Ok(())
}

pub fn changelog_name(version: &Version) -> &'static str {
    if version.revision().is_some() { "changelog.Debian.gz" } else { "changelog.gz" }
}

/// As `gzip -9n`.
fn gzip(bytes: &[u8]) -> Result<Vec<u8>> {
    let builder = flate2::GzBuilder::new().operating_system(3);
    let mut encoder = builder.write(Vec::new(), flate2::Compression::best());
    encoder.write_all(bytes)?;
    Ok(encoder.finish()?)
}

fn compress_documents(tree: &mut Tree) -> Result<()> {
    let is_plain = |path: &Path| {
        let end = name_of(path).rsplit_once('.').map_or("", |(_, end)| end);
        let is_manual =
            path.starts_with("usr/share/man") && end.starts_with(|c: char| c.is_ascii_digit());
        let is_info = path.starts_with("usr/share/info") && end.starts_with("info");
        let is_changelog = directory_of(directory_of(path)) == Path::new("usr/share/doc")
            && ["changelog", "changelog.html", "NEWS.Debian"].contains(&name_of(path));
        (is_manual || is_info || is_changelog) && !tree.holds(&path.with_added_extension("gz"))
    };
    for path in tree.0.keys().filter(|path| is_plain(path)).cloned().collect::<Vec<_>>() {
        let compressed = match &tree.0[&path] {
            Entry::File(file @ File { elf: None, .. }) => Entry::made(gzip(&file.read(64 << 20)?)?),
            Entry::Link(target) if name_of(target).ends_with(".gz") => Entry::Link(target.clone()),
            Entry::Link(target) => Entry::Link(target.with_added_extension("gz")),
            _ => continue,
        };
        tree.0.remove(&path);
        tree.insert(path.with_added_extension("gz"), compressed);
    }
    Ok(())
}

/// The entries of a changelog, each with its version.
pub fn entries(changelog: &str) -> Vec<(Version, String)> {
    let mut entries: Vec<(Version, String)> = Vec::new();
    let mut open = None;
    for line in changelog.lines() {
        if !line.starts_with(' ')
            && let Some((_, rest)) = line.split_once(" (")
            && let Some(version) =
                rest.split_once(") ").and_then(|(version, _)| version.parse().ok())
        {
            open = Some((version, String::new()));
        }
        if let Some((_, text)) = &mut open {
            text.extend([line, "\n"]);
        }
        if line.starts_with(" -- ") {
            entries.extend(open.take());
        }
    }
    entries
}

/// The changelog, and whether this release is all that it holds.
fn changelog(request: &Request, earlier: &str) -> (String, bool) {
    let Request { version, channel, .. } = request;
    let (source, channel) = (debian_name(request.project.as_str()), debian_name(channel.as_str()));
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

/// Lines of at most `width` characters, but for single words that are longer.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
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
