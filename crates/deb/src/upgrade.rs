//! What a package must declare so that an upgrade ends as a fresh install would. A client may skip
//! releases, so each release also repeats what the one before declared.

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

pub const OBSOLETE: &str = "remove-on-upgrade ";
const HELPER: &str = "dpkg-maintscript-helper";

/// Stored in plans. Paths are absolute.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Upgrade {
    /// The packages that had files of this one.
    pub replaces: BTreeSet<String>,
    /// Those of them that must be upgraded before this one is unpacked.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub conflicts: BTreeSet<String>,
    /// Those of them that are no use without the files: plain ones, when a series takes over.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub breaks: BTreeSet<String>,
    /// The distribution's packages that this one stands in for.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub provides: BTreeSet<String>,
    #[serde(skip_serializing_if = "AbiBreak::is_empty")]
    pub abi_break: AbiBreak,
    /// Conffiles that are no longer shipped, which dpkg would keep.
    pub obsolete: BTreeSet<String>,
    /// By path. dpkg never puts a link in the place of a directory, or the reverse, by itself.
    pub switches: BTreeMap<String, Switch>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Switch {
    /// Else the link becomes a directory.
    to_link: bool,
    target: String,
    /// Versions up to this one have it the old way.
    until: String,
}

impl Upgrade {
    /// `is_renamed` if a file also moves from /lib, /bin or /sbin to /usr. dpkg takes the two names
    /// for two files, so a later upgrade of the other package would delete ours.
    pub fn take_files_of(&mut self, package: &str, fixed_in: &Version, is_renamed: bool) {
        let relation = format!("{package} (<< {fixed_in})");
        self.conflicts.extend(is_renamed.then(|| relation.clone()));
        self.replaces.insert(relation);
    }

    /// For each of the four maintainer scripts.
    pub fn script_lines(&self) -> Vec<String> {
        let line = |(path, switch): (&String, &Switch)| {
            let command = if switch.to_link { "dir_to_symlink" } else { "symlink_to_dir" };
            let words = shlex::try_join([HELPER, command, path, &switch.target, &switch.until]);
            Some(format!("{} -- \"$@\"", words.ok()?))
        };
        self.switches.iter().filter_map(line).collect()
    }
}

/// An earlier package's entries. Each link has its target.
struct Earlier<'a> {
    deb: &'a Deb,
    directories: BTreeSet<PathBuf>,
    files: BTreeMap<PathBuf, Option<PathBuf>>,
}

/// By package name; only for those that have something to declare.
pub fn plan(drafts: &[Draft], debs: &[Deb]) -> Result<BTreeMap<String, Upgrade>> {
    let debs = debs.iter().filter(|deb| !deb.name.ends_with("-dbgsym"));
    let earlier = debs.map(Earlier::read).collect::<Result<Vec<_>>>()?;
    let is_in_series =
        |name: &String| drafts.iter().any(|it| it.name == *name && it.role != Role::Plain);
    let mut upgrades = BTreeMap::new();
    for draft in drafts {
        let mut upgrade = Upgrade::default();
        for old in &earlier {
            if old.deb.name == draft.name {
                upgrade.replaces.extend(old.replaced());
                upgrade.conflicts.extend(old.awaited(drafts));
                upgrade.obsolete = old.conffiles();
                upgrade.switches = old.switches(draft);
                upgrade.abi_break = AbiBreak::read(&old.deb.control);
                // Those that are not about files have gone to the twin, or are about the ABI.
                if draft.plain_name.is_some() {
                    let is_replaced = |entry: &&str| {
                        old.deb.control.entries(&["Replaces"]).any(|other| other == *entry)
                    };
                    let entries = old.deb.control.entries(&["Breaks"]);
                    upgrade.breaks.extend(entries.filter(is_replaced).map(String::from));
                }
            } else if draft.plain_name.is_some() && !is_in_series(&old.deb.name) {
                let taken = old.moved_to(draft).next();
                upgrade
                    .breaks
                    .extend(taken.map(|_| format!("{} (<< {})", old.deb.name, draft.version)));
            } else if old.gives_files_to(draft)? {
                let is_renamed = old.moved_to(draft).any(|path| !draft.tree.has(path));
                upgrade.take_files_of(&old.deb.name, &draft.version, is_renamed);
            }
        }
        upgrade.replaces.extend(upgrade.breaks.clone());
        let is_shipped =
            |path: &String| drafts.iter().any(|it| it.tree.holds(&normalise(path.as_ref())));
        upgrade.obsolete.retain(|path| !is_shipped(path));
        if upgrade != Upgrade::default() {
            upgrades.insert(draft.name.clone(), upgrade);
        }
    }
    Ok(upgrades)
}

impl<'a> Earlier<'a> {
    fn read(deb: &'a Deb) -> Result<Self> {
        let mut earlier = Self { deb, directories: BTreeSet::new(), files: BTreeMap::new() };
        deb.walk(|entry| {
            let (path, kind) = (normalise(&entry.path()?), entry.header().entry_type());
            let target = entry.link_name()?.filter(|_| kind.is_symlink()).map(PathBuf::from);
            if kind.is_dir() {
                drop(earlier.directories.insert(path))
            } else {
                drop(earlier.files.insert(path, target))
            }
            Ok(())
        })?;
        Ok(earlier)
    }

    fn lines(&self, control_file: &str) -> Vec<String> {
        let text = String::from_utf8_lossy(self.deb.control_file(control_file).unwrap_or_default());
        text.lines().map(String::from).collect()
    }

    /// Those of its Replaces that have the form in which we add them.
    fn replaced(&self) -> Vec<String> {
        let entries = |field| self.deb.control.get(field).unwrap_or_default().split(',');
        let is_ours = |it: &Relation| {
            it.operator() == Some(Operator::Below)
                && entries("Breaks").all(|broken| Relation::lenient(broken).name() != it.name())
        };
        entries("Replaces")
            .map(Relation::lenient)
            .filter(is_ours)
            .map(|it| it.to_string())
            .collect()
    }

    /// Those of its Conflicts that we have added.
    fn awaited(&self, drafts: &[Draft]) -> Vec<String> {
        let conflicts = self.deb.control.get("Conflicts").unwrap_or_default().split(',');
        let own = conflicts.map(Relation::lenient).filter(|relation| {
            relation.operator() == Some(Operator::Below)
                && drafts.iter().any(|draft| draft.name == relation.name())
        });
        own.map(|relation| relation.to_string()).collect()
    }

    /// Its files that this package has now, perhaps below /usr.
    fn moved_to(&self, draft: &Draft) -> impl Iterator<Item = &Path> {
        let files = self.files.keys().map(PathBuf::as_path);
        files.filter(|path| draft.tree.has(path) || draft.tree.has(&unaliased(path)))
    }

    fn conffiles(&self) -> BTreeSet<String> {
        let path = |line: &String| line.strip_prefix(OBSOLETE).unwrap_or(line).to_owned();
        self.lines("conffiles").iter().map(path).filter(|path| path.starts_with('/')).collect()
    }

    fn switches(&self, draft: &Draft) -> BTreeMap<String, Switch> {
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
            None => draft.tree.holds(path),
        };
        let until = self.deb.version.to_string();
        for directory in self.directories.iter().filter(|directory| is_link(directory)) {
            known.insert(directory.clone(), (None, until.clone()));
        }
        for (path, target) in
            self.files.iter().filter(|(path, to)| to.is_some() && is_directory(path))
        {
            known.insert(path.clone(), (target.clone(), until.clone()));
        }
        let still_due = |(path, (old_target, until)): (PathBuf, (Option<PathBuf>, String))| {
            let (to_link, target) = match (draft.tree.get(&path), old_target) {
                (Some(Entry::Link(target)), None) => (true, target.clone()),
                (_, Some(target)) if is_directory(&path) => (false, target),
                _ => return None,
            };
            let target = target.to_str()?.to_owned();
            Some((format!("/{}", path.to_str()?), Switch { to_link, target, until }))
        };
        known.into_iter().filter_map(still_due).collect()
    }

    /// Whether our own rules have moved files from here to that package. A move that the config
    /// asks for is the config's to declare, and an older library must keep the files that it loads.
    fn gives_files_to(&self, draft: &Draft) -> Result<bool> {
        let moved: Vec<&Path> = self.moved_to(draft).collect();
        if moved.is_empty()
            || draft.role == Role::Whole
            || draft.name != draft.default_name
            || moved.iter().any(|path| draft.settings.files.matches(path))
        {
            return Ok(false);
        }
        let named = references::all(&draft.tree)?;
        let may_leave = |path: &&Path| {
            named.iter().any(|it| it.kind == Kind::Manifest && it.from == *path)
                || draft.bundled.iter().any(|it| name_of(path).starts_with(&it.soname))
        };
        Ok(self.deb.control_file("shlibs").is_none() || moved.iter().all(may_leave))
    }
}
