//! Computes what a package must declare so that an upgrade gives the same result as a fresh
//! install.
//!
//! A client may skip releases, so each release also repeats what the previous release declared.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use debwright_model::version::{Operator, Relation, Version};
use debwright_payload::layout::unaliased;
use debwright_payload::references::{self, Kind};
use debwright_payload::tree::{Entry, name_of, normalise};
use serde::{Deserialize, Serialize};

use crate::abi_break::AbiBreak;
use crate::draft::{Draft, Role};
use crate::read::Deb;

/// The flag in a `conffiles` file that makes dpkg remove a conffile.
pub(crate) const OBSOLETE: &str = "remove-on-upgrade ";
const HELPER: &str = "dpkg-maintscript-helper";

/// The upgrade declarations of one package. They are stored in plans. Paths are absolute.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Upgrade {
    /// The packages that previously contained files of this package.
    pub replaces: BTreeSet<String>,
    /// The replaced packages that must be upgraded before this package is unpacked.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub conflicts: BTreeSet<String>,
    /// The replaced packages that are useless without the files. These are the packages with plain
    /// names, when a series takes over from them.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub breaks: BTreeSet<String>,
    /// The distribution's packages that this package supersedes, and the names that those provide.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub provides: BTreeSet<String>,
    /// The release's packages that have parts of the distribution's package which this one
    /// replaces.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub depends: BTreeSet<String>,
    /// The device rules that are kept from that package, by their path.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub kept_files: BTreeMap<PathBuf, String>,
    #[serde(skip_serializing_if = "AbiBreak::is_empty")]
    pub abi_break: AbiBreak,
    /// The conffiles that are no longer shipped, which dpkg would otherwise keep.
    pub obsolete: BTreeSet<String>,
    /// The paths that change between a directory and a link. dpkg never makes that change by
    /// itself.
    pub switches: BTreeMap<String, Switch>,
}

/// A change from a directory to a link, or the reverse.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Switch {
    /// Whether a directory becomes a link. Otherwise a link becomes a directory.
    to_link: bool,
    target: String,
    /// The last version with the old layout.
    until: String,
}

/// How files move from one package to another.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FileMove {
    SamePath,
    /// A file also moves from /lib, /bin or /sbin to /usr. dpkg treats the two paths as two files,
    /// so a later upgrade of the old package would delete the new package's file.
    IntoUsr,
}

impl Upgrade {
    /// Declares that this package contains files that `package` had before the version `fixed_in`.
    pub(crate) fn take_files_of(&mut self, package: &str, fixed_in: &Version, file_move: FileMove) {
        let relation = format!("{package} (<< {fixed_in})");
        if file_move == FileMove::IntoUsr {
            self.conflicts.insert(relation.clone());
        }
        self.replaces.insert(relation);
    }

    /// Returns the `dpkg-maintscript-helper` commands, which go into all four maintainer scripts.
    pub(crate) fn script_lines(&self) -> Vec<String> {
        let line = |(path, switch): (&String, &Switch)| {
            let command = if switch.to_link { "dir_to_symlink" } else { "symlink_to_dir" };
            let words = shlex::try_join([HELPER, command, path, &switch.target, &switch.until]);
            Some(format!("{} -- \"$@\"", words.ok()?))
        };
        self.switches.iter().filter_map(line).collect()
    }
}

/// A package of the previous release, and its entries.
struct PreviousPackage<'a> {
    deb: &'a Deb,
    directories: BTreeSet<PathBuf>,
    /// The files and links. The value is the target of a symbolic link.
    files: BTreeMap<PathBuf, Option<PathBuf>>,
}

/// Returns the declarations by package name, given `debs`, the packages of the previous release. A
/// package with nothing to declare is left out.
pub(crate) fn plan(drafts: &[Draft], debs: &[Deb]) -> Result<BTreeMap<String, Upgrade>> {
    let debs = debs.iter().filter(|deb| !deb.name.ends_with("-dbgsym"));
    let previous = debs.map(PreviousPackage::read).collect::<Result<Vec<_>>>()?;
    let is_in_series = |name: &String| {
        drafts.iter().any(|draft| draft.name == *name && draft.role != Role::SeriesAlias)
    };

    let mut upgrades = BTreeMap::new();
    for draft in drafts {
        let mut upgrade = Upgrade::default();
        for old in &previous {
            if old.deb.name == draft.name {
                upgrade.replaces.extend(old.generated_replaces());
                upgrade.conflicts.extend(old.generated_conflicts(drafts));
                upgrade.obsolete = old.conffiles();
                upgrade.switches = old.switches(draft);
                upgrade.abi_break = AbiBreak::read(&old.deb.control);
                // Only the Breaks about files are repeated here. The others have moved to the
                // alias, or are about the ABI.
                if draft.alias_name.is_some() {
                    let is_replaced = |entry: &&str| {
                        old.deb.control.entries(&["Replaces"]).any(|other| other == *entry)
                    };
                    let entries = old.deb.control.entries(&["Breaks"]);
                    upgrade.breaks.extend(entries.filter(is_replaced).map(String::from));
                }
            } else if draft.alias_name.is_some() && !is_in_series(&old.deb.name) {
                if old.moved_to(draft).next().is_some() {
                    upgrade.breaks.insert(format!("{} (<< {})", old.deb.name, draft.version));
                }
            } else if old.gives_files_to(draft)? {
                let file_move = if old.moved_to(draft).all(|path| draft.tree.has(path)) {
                    FileMove::SamePath
                } else {
                    FileMove::IntoUsr
                };
                upgrade.take_files_of(&old.deb.name, &draft.version, file_move);
            }
        }

        upgrade.replaces.extend(upgrade.breaks.clone());
        let is_shipped = |path: &String| {
            drafts.iter().any(|draft| draft.tree.contains(&normalise(path.as_ref())))
        };
        upgrade.obsolete.retain(|path| !is_shipped(path));
        if upgrade != Upgrade::default() {
            upgrades.insert(draft.name.clone(), upgrade);
        }
    }
    Ok(upgrades)
}

impl<'a> PreviousPackage<'a> {
    fn read(deb: &'a Deb) -> Result<Self> {
        let mut previous = Self { deb, directories: BTreeSet::new(), files: BTreeMap::new() };
        deb.walk(|entry| {
            let path = normalise(&entry.path()?);
            let kind = entry.header().entry_type();
            let link_name = entry.link_name()?;
            if kind.is_dir() {
                previous.directories.insert(path);
            } else {
                let target = if kind.is_symlink() { link_name.map(PathBuf::from) } else { None };
                previous.files.insert(path, target);
            }
            Ok(())
        })?;
        Ok(previous)
    }

    fn lines(&self, control_file: &str) -> Vec<String> {
        let text = String::from_utf8_lossy(self.deb.control_file(control_file).unwrap_or_default());
        text.lines().map(String::from).collect()
    }

    /// Returns the entries of Replaces that have the form which debwright generates.
    fn generated_replaces(&self) -> Vec<String> {
        let entries = |field| self.deb.control.get(field).unwrap_or_default().split(',');
        let is_generated = |relation: &Relation| {
            relation.operator() == Some(Operator::Below)
                && entries("Breaks")
                    .all(|broken| Relation::lenient(broken).name() != relation.name())
        };
        entries("Replaces")
            .map(Relation::lenient)
            .filter(is_generated)
            .map(|relation| relation.to_string())
            .collect()
    }

    /// Returns the entries of Conflicts that debwright has generated.
    fn generated_conflicts(&self, drafts: &[Draft]) -> Vec<String> {
        let conflicts = self.deb.control.get("Conflicts").unwrap_or_default().split(',');
        let generated = conflicts.map(Relation::lenient).filter(|relation| {
            relation.operator() == Some(Operator::Below)
                && drafts.iter().any(|draft| draft.name == relation.name())
        });
        generated.map(|relation| relation.to_string()).collect()
    }

    /// Returns the files of this package that `draft` contains, possibly below /usr.
    fn moved_to(&self, draft: &Draft) -> impl Iterator<Item = &Path> {
        let files = self.files.keys().map(PathBuf::as_path);
        files.filter(|path| draft.tree.has(path) || draft.tree.has(&unaliased(path)))
    }

    /// Returns the paths of the conffiles, including those that were already obsolete.
    fn conffiles(&self) -> BTreeSet<String> {
        let path = |line: &String| line.strip_prefix(OBSOLETE).unwrap_or(line).to_owned();
        self.lines("conffiles").iter().map(path).filter(|path| path.starts_with('/')).collect()
    }

    /// Returns the switches that `draft` needs: those that the previous release declared and that
    /// still apply, and the new ones.
    fn switches(&self, draft: &Draft) -> BTreeMap<String, Switch> {
        // Each path maps to its old link target, or `None` for a directory, and to the last version
        // with that layout.
        let mut known: BTreeMap<PathBuf, (Option<PathBuf>, String)> = BTreeMap::new();
        for words in self.lines("preinst").iter().filter_map(|line| shlex::split(line)) {
            if let [helper, command, path, target, until, ..] = &words[..]
                && helper == HELPER
                && ["dir_to_symlink", "symlink_to_dir"].contains(&command.as_str())
            {
                let old_target = (command == "symlink_to_dir").then(|| target.into());
                known.insert(normalise(path.as_ref()), (old_target, until.clone()));
            }
        }

        let is_link = |path: &Path| matches!(draft.tree.get(path), Some(Entry::Link(_)));
        let is_directory = |path: &Path| match draft.tree.get(path) {
            Some(entry) => matches!(entry, Entry::Directory),
            None => draft.tree.contains(path),
        };
        let until = self.deb.version.to_string();
        for directory in self.directories.iter().filter(|directory| is_link(directory)) {
            known.insert(directory.clone(), (None, until.clone()));
        }
        for (path, target) in &self.files {
            if target.is_some() && is_directory(path) {
                known.insert(path.clone(), (target.clone(), until.clone()));
            }
        }

        let to_switch = |(path, (old_target, until)): (PathBuf, (Option<PathBuf>, String))| {
            let (to_link, target) = match (draft.tree.get(&path), old_target) {
                (Some(Entry::Link(target)), None) => (true, target.clone()),
                (_, Some(target)) if is_directory(&path) => (false, target),
                _ => return None,
            };
            let target = target.to_str()?.to_owned();
            Some((format!("/{}", path.to_str()?), Switch { to_link, target, until }))
        };
        known.into_iter().filter_map(to_switch).collect()
    }

    /// Whether debwright's own rules have moved files from this package to `draft`.
    ///
    /// A move that the config requests must be declared in the config. An older library must keep
    /// the files that it loads.
    fn gives_files_to(&self, draft: &Draft) -> Result<bool> {
        let moved: Vec<&Path> = self.moved_to(draft).collect();
        if moved.is_empty()
            || draft.role == Role::Single
            || draft.name != draft.default_name
            || moved.iter().any(|path| draft.settings.files.matches(path))
        {
            return Ok(false);
        }
        let references = references::all(&draft.tree)?;
        let is_movable = |path: &&Path| {
            references
                .iter()
                .any(|reference| reference.kind == Kind::Manifest && reference.from == *path)
                || draft.bundled.iter().any(|library| name_of(path).starts_with(&library.soname))
                || (name_of(path).ends_with(".so")
                    && matches!(draft.tree.get(path), Some(Entry::Link(_))))
        };
        Ok(self.deb.control_file("shlibs").is_none() || moved.iter().all(is_movable))
    }
}
