//! Decides which packages there are, and which package each file goes into.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use debwright_base::error::Diagnostic;
use debwright_model::Architecture;
use debwright_model::config::package::PackageName;
use debwright_model::config::values::Globs;
use debwright_payload::dkms;
use debwright_payload::tree::{Entry, Tree, name_of};
use itertools::Itertools;

use crate::draft::{Draft, Role};
use crate::names::single_package_name;
use crate::request::Request;
use crate::rules::{Rules, dkms_package};
use crate::staged::Staged;

/// Splits the staged tree into drafts. The main package comes first.
pub(crate) fn split(
    request: &Request,
    staged: Staged,
    warnings: &mut Vec<String>,
) -> Result<Vec<Draft>> {
    let architecture = staged.architecture;
    let mut drafts = if request.config.split {
        distribute(request, staged, warnings)?
    } else {
        let Staged { tree, libraries, bundled, .. } = staged;
        let name = single_package_name(request.project, request.config);
        vec![Draft {
            tree,
            libraries,
            bundled,
            ..Draft::new(name, Role::Single, request.version.clone())
        }]
    };
    for (name, _) in request.config.packages.iter().filter(|(_, settings)| settings.meta) {
        drafts.push(Draft::new(name.to_string(), Role::Meta, request.version.clone()));
    }

    for (index, draft) in drafts.iter_mut().enumerate() {
        draft.settings = request.config.settings(&draft.default_name, index == 0);
        if let Some(name) = &draft.settings.name {
            draft.name = name.to_string();
        }
        draft.name.parse::<PackageName>().map_err(|error| anyhow!(error))?;
        if let Some(epoch) = draft.settings.epoch {
            let epoch = if epoch == 0 { String::new() } else { format!("{epoch}:") };
            let version = epoch + &request.version.without_epoch();
            draft.version = version.parse().map_err(|error: String| anyhow!(error))?;
        }
        set_architecture(draft, architecture);
    }

    let development = drafts.iter().find(|draft| draft.role == Role::Development);
    let development = development.map(|draft| draft.name.clone());
    for draft in &mut drafts {
        draft.development = development.clone();
    }
    Ok(drafts)
}

/// Decides whether the package is architecture-specific, and whether it is `Multi-Arch: same`.
fn set_architecture(draft: &mut Draft, architecture: &'static Architecture) {
    let has_triplet = |path: &Path| path.iter().any(|name| name == architecture.triplet);
    let is_library = matches!(draft.role, Role::Runtime | Role::Development);
    // Kernel objects are not read as ELF files, because stripping would remove their signatures.
    let is_kernel_object = |path: &Path| {
        let is_blob =
            [".o", ".o_shipped", ".o_binary"].iter().any(|end| name_of(path).ends_with(end));
        dkms::kernel_of(path).is_some() || (is_blob && path.starts_with("usr/src"))
    };
    let is_specific = |path: &Path, entry: &Entry| {
        entry.elf().is_some() || has_triplet(path) || is_kernel_object(path)
    };
    if is_library || draft.tree.0.iter().any(|(path, entry)| is_specific(path, entry)) {
        draft.architecture = Some(architecture);
    }

    let is_shareable = |path: &Path, entry: &Entry| {
        let is_text = path.starts_with("usr/include") || path.starts_with("usr/share");
        has_triplet(path) || (is_text && entry.elf().is_none())
    };
    draft.coinstallable = (is_library || draft.role == Role::Plugins)
        && draft.tree.contains(Path::new("usr/lib"))
        && draft.tree.0.iter().all(|(path, entry)| is_shareable(path, entry));
}

/// The package that the config or the rules choose for an entry of the tree.
struct Assignment {
    package: String,
    /// Whether the entry is reason enough to create the package. An entry that is not may end up
    /// in another package.
    creates_package: bool,
}

/// Distributes the entries of the tree among packages, for `split = true`.
fn distribute(request: &Request, staged: Staged, warnings: &mut Vec<String>) -> Result<Vec<Draft>> {
    let rules = Rules::new(request.project, &staged);
    let Staged { tree, modules, moves, .. } = &staged;
    // A pattern may also name a file by the path at which it was staged.
    let matches = |globs: &Globs, path: &Path| {
        globs.matches(path) || moves.get(path).is_some_and(|staged| globs.matches(staged))
    };

    let mut assignments = Vec::new();
    for (path, entry) in &tree.0 {
        let mut claims =
            request.config.packages.iter().filter(|(_, settings)| matches(&settings.files, path));
        let assignment = match (claims.next(), claims.next()) {
            (Some((first, _)), Some((second, _))) => bail!(
                "the `files` of both {first} and {second} match {}, but a file can be in only \
                 one package",
                path.display()
            ),
            (Some((name, _)), None) => {
                Assignment { package: name.to_string(), creates_package: true }
            }
            // Neither an empty directory nor a document justifies a package.
            _ => Assignment {
                package: rules.package_for(path, entry),
                creates_package: !matches!(entry, Entry::Directory)
                    && documented_package(path).is_none(),
            },
        };
        assignments.push(assignment);
    }

    let mut drafts: BTreeMap<String, Draft> = BTreeMap::new();
    for assignment in assignments.iter().filter(|assignment| assignment.creates_package) {
        let name = &assignment.package;
        let new = || Draft::new(name.clone(), rules.role(name), request.version.clone());
        drafts.entry(name.clone()).or_insert_with(new);
    }
    for (module, _) in modules {
        let name = dkms_package(module);
        drafts.insert(name.clone(), Draft::new(name, Role::Dkms, request.version.clone()));
    }
    let main_library = rules.main_library.map(|library| &*library.path);
    let main = match tree.0.keys().position(|path| Some(&**path) == main_library) {
        Some(index) => assignments[index].package.clone(),
        None if drafts.contains_key(&rules.main_package.0) => rules.main_package.0.clone(),
        None => drafts.keys().next().cloned().ok_or_else(|| {
            Diagnostic::new("the staging tree contains only documents and empty directories")
                .hint("make the build install its files into $DESTDIR")
        })?,
    };

    for (name, settings) in request.config.packages.iter().filter(|(_, settings)| !settings.meta) {
        for (pattern, glob) in settings.files.each() {
            if !tree.0.keys().any(|path| matches(&glob, path)) {
                warnings.push(format!("the pattern {pattern:?} of {name} matches no file"));
            }
        }
        ensure!(
            drafts.contains_key(name.as_str()),
            Diagnostic::new(format!(
                "`packages.{name}` configures a package that gets no file; the tree gives: {}",
                drafts.keys().join(", ")
            ))
            .hint("correct the package's name or its `files`")
        );
    }

    let Staged { tree, libraries, bundled, modules, .. } = staged;
    for (module, files) in modules {
        if let Some(draft) = drafts.get_mut(&dkms_package(&module)) {
            draft.tree.0.extend(files.0);
        }
    }
    for ((path, entry), assignment) in tree.0.into_iter().zip(assignments) {
        // A document goes into the package that it is filed under, if that package exists.
        let subject = match documented_package(&path) {
            Some(name) if !assignment.creates_package => Some(default_name_of(request, name)),
            _ => None,
        };
        let name = subject
            .into_iter()
            .chain([assignment.package.as_str()])
            .find(|name| drafts.contains_key(*name))
            .unwrap_or(&main);
        if let Some(draft) = drafts.get_mut(name) {
            draft.tree.0.insert(path, entry);
        }
    }

    let mut drafts: Vec<Draft> = drafts.into_values().collect();
    for library in libraries {
        if let Some(draft) = drafts.iter_mut().find(|draft| draft.tree.has(&library.path)) {
            draft.role = Role::Runtime;
            draft.libraries.push(library);
        }
    }
    for library in bundled {
        if let Some(draft) = drafts.iter_mut().find(|draft| draft.tree.has(&library.path)) {
            draft.bundled.push(library);
        }
    }
    drafts.sort_by_key(|draft| (draft.name != main, draft.role));
    Ok(drafts)
}

/// Returns the name that a package had before the config renamed it to `name`.
fn default_name_of<'a>(request: &'a Request, name: &'a str) -> &'a str {
    let renamed = request.config.packages.iter().find(|(_, settings)| {
        settings.name.as_ref().is_some_and(|new_name| new_name.as_str() == name)
    });
    renamed.map_or(name, |(default_name, _)| default_name.as_str())
}

/// Returns the name of the package that a document is filed under.
fn documented_package(path: &Path) -> Option<&str> {
    let mut directories = ["usr/share/doc", "usr/share/lintian/overrides"].into_iter();
    directories.find_map(|directory| path.strip_prefix(directory).ok())?.iter().next()?.to_str()
}

/// Fails if two packages have the same name or the same file, or if a file is below a link, which
/// dpkg would write through.
pub(crate) fn check_distinct(drafts: &[Draft]) -> Result<()> {
    for (index, draft) in drafts.iter().enumerate() {
        ensure!(
            drafts[..index].iter().all(|earlier| earlier.name != draft.name),
            Diagnostic::new(format!("two packages are named {}", draft.name))
                .hint("give one of them another `name`")
        );
    }

    let mut all: Vec<_> = drafts
        .iter()
        .flat_map(|draft| draft.tree.0.iter().map(move |(path, entry)| (path, entry, &draft.name)))
        .collect();
    all.sort_by_key(|(path, ..)| *path);
    for [(path, entry, owner), (next, _, other)] in all.array_windows() {
        ensure!(
            !next.starts_with(path) || (matches!(entry, Entry::Directory) && next != path),
            Diagnostic::new(format!(
                "{} in {owner} is in the way of {} in {other}",
                path.display(),
                next.display()
            ))
            .hint("add the staged file to package.exclude, or assign it with `files`")
        );
    }
    Ok(())
}

/// Fails on a file name that dpkg cannot record or reserves for itself.
pub(crate) fn check_file_names(tree: &Tree) -> Result<()> {
    const HINT: &str = "rename the file, or add it to package.exclude";

    for path in tree.0.keys() {
        let bytes = path.as_os_str().as_bytes();
        ensure!(
            !bytes.contains(&b'\n'),
            Diagnostic::new(format!(
                "the file name {path:?} contains a newline, which dpkg cannot record"
            ))
            .hint(HINT)
        );
        ensure!(
            !(bytes.starts_with(b"etc/") && bytes.last().is_some_and(u8::is_ascii_whitespace)),
            Diagnostic::new(format!(
                "the file name {path:?} ends in white space, which dpkg cannot record for a file \
                 in /etc"
            ))
            .hint(HINT)
        );
    }
    ensure!(
        !tree.contains(Path::new("DEBIAN")),
        Diagnostic::new(
            "the staging tree has a DEBIAN directory, but control files come from the `package` \
             table"
        )
        .hint("add DEBIAN to package.exclude, and name its scripts in `scripts`")
    );
    Ok(())
}
