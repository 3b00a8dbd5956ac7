//! Which packages there are, and which one each file goes to.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};
use debwright_model::config::package::PackageName;
use debwright_model::config::values::Globs;
use debwright_payload::tree::{Entry, Tree};

use crate::draft::{Draft, Role};
use crate::names::whole_name;
use crate::request::Request;
use crate::rules::Rules;
use crate::staged::Staged;

/// The packages, the main one first.
pub fn split(request: &Request, staged: Staged, warnings: &mut Vec<String>) -> Result<Vec<Draft>> {
    let architecture = staged.architecture;
    let mut drafts = if request.config.split {
        distribute(request, staged, warnings)?
    } else {
        let Staged { tree, libraries, bundled, .. } = staged;
        let name = whole_name(request.project, request.config);
        vec![Draft {
            tree,
            libraries,
            bundled,
            ..Draft::new(name, Role::Whole, request.version.clone())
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
        let in_own_directory = |path: &Path| path.iter().any(|name| name == architecture.triplet);
        let is_library = matches!(draft.role, Role::Runtime | Role::Development);
        let is_code =
            |(path, entry): (&Arc<Path>, &Entry)| entry.elf().is_some() || in_own_directory(path);
        if is_library || draft.tree.0.iter().any(is_code) {
            draft.architecture = Some(architecture);
        }
        let shareable = |(path, entry): (&Arc<Path>, &Entry)| {
            let is_text = path.starts_with("usr/include") || path.starts_with("usr/share");
            in_own_directory(path) || (is_text && entry.elf().is_none())
        };
        draft.coinstallable = (is_library || draft.role == Role::Plugins)
            && draft.tree.holds(Path::new("usr/lib"))
            && draft.tree.0.iter().all(shareable);
    }
    let development = drafts.iter().find(|draft| draft.role == Role::Development);
    let development = development.map(|draft| draft.name.clone());
    for draft in &mut drafts {
        draft.development = development.clone();
    }
    Ok(drafts)
}

fn distribute(request: &Request, staged: Staged, warnings: &mut Vec<String>) -> Result<Vec<Draft>> {
    let Staged { tree, libraries, bundled, moves, named, .. } = staged;
    let rules = Rules::new(request.project, &tree, &libraries, &bundled, &named)?;
    // A pattern may name a file as it was staged, too.
    let matches = |globs: &Globs, path: &Path| {
        globs.matches(path) || moves.get(path).is_some_and(|staged| globs.matches(staged))
    };
    let mut homes = Vec::new();
    for (path, entry) in &tree.0 {
        let mut claims =
            request.config.packages.iter().filter(|(_, set)| matches(&set.files, path));
        homes.push(match (claims.next(), claims.next()) {
            (Some((one, _)), Some((other, _))) => bail!(
                "the `files` of both {one} and {other} match {}; a file can be in one package only",
                path.display()
            ),
            (Some((name, _)), None) => (name.to_string(), true),
            // An empty directory is no reason for a package, and nor is a document.
            _ => {
                let founds_package =
                    !matches!(entry, Entry::Directory) && documented(path).is_none();
                (rules.home(path, entry), founds_package)
            }
        });
    }
    let mut drafts: BTreeMap<String, Draft> = BTreeMap::new();
    for (name, _) in homes.iter().filter(|(_, founds_package)| *founds_package) {
        let new = || Draft::new(name.clone(), rules.role(name), request.version.clone());
        drafts.entry(name.clone()).or_insert_with(new);
    }
    let main = (tree.0.keys().zip(&homes))
        .find_map(|(path, (name, _))| (**path == rules.main.path).then(|| name.clone()))
        .unwrap_or_default();
    for (name, settings) in request.config.packages.iter().filter(|(_, it)| !it.meta) {
        let is_there = drafts.contains_key(name.as_str());
        for (pattern, one) in settings.files.each() {
            if !tree.0.keys().any(|path| matches(&one, path)) {
                warnings.push(format!("the pattern {pattern:?} of {name} matches no file"));
            }
        }
        ensure!(
            is_there,
            "`packages.{name}` is about a package that gets no file. Correct its name or its `files`; the tree gives: {}",
            drafts.keys().map(String::as_str).collect::<Vec<_>>().join(", ")
        );
    }
    for ((path, entry), (name, is_settled)) in tree.0.into_iter().zip(homes) {
        let subject = documented(&path).filter(|_| !is_settled).map(|subject| {
            let mut all = request.config.packages.iter();
            let renamed =
                all.find(|(_, set)| set.name.as_ref().is_some_and(|n| n.as_str() == subject));
            renamed.map_or(subject, |(name, _)| name.as_str()).to_owned()
        });
        let name =
            subject.iter().chain([&name]).find(|name| drafts.contains_key(*name)).unwrap_or(&main);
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

/// The package that a document is filed under.
fn documented(path: &Path) -> Option<&str> {
    let mut directories = ["usr/share/doc", "usr/share/lintian/overrides"].into_iter();
    directories.find_map(|directory| path.strip_prefix(directory).ok())?.iter().next()?.to_str()
}

/// No name twice, no file twice, and no file below a link, where dpkg would write through it.
pub fn check_distinct(drafts: &[Draft]) -> Result<()> {
    for (index, draft) in drafts.iter().enumerate() {
        ensure!(
            drafts[..index].iter().all(|earlier| earlier.name != draft.name),
            "two packages are named {}; give one another `name`",
            draft.name
        );
    }
    let mut all: Vec<_> = (drafts.iter())
        .flat_map(|draft| draft.tree.0.iter().map(move |(path, entry)| (path, entry, &draft.name)))
        .collect();
    all.sort_by_key(|(path, ..)| *path);
    for [(path, entry, owner), (next, _, other)] in all.array_windows() {
        ensure!(
            !next.starts_with(path) || (matches!(entry, Entry::Directory) && next != path),
            "{} in {owner} is in the way of {} in {other}; `exclude` the staged one, or assign it with `files`",
            path.display(),
            next.display()
        );
    }
    Ok(())
}

/// Fails on a name that dpkg cannot record, or that looks like its own.
pub fn check_file_names(tree: &Tree) -> Result<()> {
    for path in tree.0.keys() {
        let bytes = path.as_os_str().as_bytes();
        ensure!(
            !bytes.contains(&b'\n'),
            "the file name {path:?} holds a newline, which dpkg cannot record; rename or `exclude` it"
        );
        ensure!(
            !(bytes.starts_with(b"etc/") && bytes.last().is_some_and(u8::is_ascii_whitespace)),
            "the file name {path:?} ends in white space, which dpkg cannot record for a file in /etc; rename or `exclude` it"
        );
    }
    ensure!(
        !tree.holds(Path::new("DEBIAN")),
        "the staging tree has a DEBIAN directory, but control files come from the `package` table; `exclude` it, and name its scripts in `scripts`"
    );
    Ok(())
}
