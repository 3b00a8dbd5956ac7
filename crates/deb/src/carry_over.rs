//! Keeps what clients of the distribution's packages have when a release replaces those packages:
//! their Provides, their libraries and tools, their device rules, and their sibling packages.
//!
//! The `distribution` gate reports whatever cannot be carried over.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use debwright_model::version::{Operator, Relation, Version};
use debwright_model::{ArtifactKind, PackageInfo};
use debwright_payload::layout::unaliased;
use debwright_payload::parts::Part;
use debwright_payload::tree::Entry;
use serde::{Deserialize, Serialize};

use crate::baseline::Baseline;
use crate::distribution::Distribution;
use crate::draft::{Draft, Role};
use crate::inventory::Inventory;
use crate::package_file::PackageFile;
use crate::request::Request;

type Files = BTreeSet<PathBuf>;

/// An empty package with the name of one of the distribution's packages.
///
/// It is needed if that package requires its own version of the library. apt would remove such a
/// package in an upgrade, and would not think of installing its successor.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Transitional {
    name: String,
    version: Version,
    depends: Vec<String>,
}

/// One of the distribution's packages, and the release's package that replaces it.
struct Replacement<'a> {
    old: &'a PackageInfo,
    successor: &'a PackageFile,
}

impl Baseline {
    /// Declares what the release's packages keep from the packages that they replace. Returns
    /// whether there is anything. [`Self::supersede`] must have run before.
    pub fn carry_over(
        &mut self,
        request: &Request,
        distribution: &Distribution,
        release: &[PackageFile],
    ) -> Result<bool> {
        let likely = distribution.likely_names(release)?;
        if likely.is_empty() {
            return Ok(false);
        }
        let inventory = distribution.inventory(release)?;
        let downloaded = inventory.downloaded.iter().map(PackageFile::info);
        // The system may have an earlier release of the project installed.
        let maintainer = request.config.maintainer.to_string();
        let replacements: Vec<_> = (inventory.installed.iter().chain(downloaded))
            .filter(|old| likely.contains(&old.name) && old.maintainer != maintainer)
            .filter_map(|old| Some(Replacement { old, successor: self.successor(old, release)? }))
            .collect();
        if replacements.is_empty() {
            return Ok(false);
        }

        let before = self.clone();
        let old_files =
            inventory.files(|name| replacements.iter().any(|pair| pair.old.name == name))?;
        let mut new_files = BTreeMap::new();
        for package in release.iter().filter(|package| package.kind != ArtifactKind::Debug) {
            new_files.insert(&package.name, (package, package.files(distribution.stop)?));
        }
        for replacement in &replacements {
            self.keep_provides(replacement, release);
            for path in &old_files[&replacement.old.name] {
                let Some(part) = Part::of(path) else { continue };
                let has_part = |(_, files): &&(&PackageFile, Files)| {
                    files.iter().any(|file| Part::of(file) == Some(part))
                };
                let owners: Vec<_> =
                    new_files.values().filter(has_part).map(|(package, _)| *package).collect();
                if !owners.is_empty() {
                    self.depend_on_one_of(&owners, replacement.successor);
                } else if matches!(part, Part::Rules(_)) {
                    self.keep_rules(request, &inventory, replacement, path)?;
                }
            }
            if replacement.needs_transitional_package(&replacements) {
                self.add_transitional(replacement);
            }
        }
        Ok(*self != before)
    }

    /// Returns the release's package that upgrades or supersedes `old`.
    fn successor<'a>(
        &self,
        old: &PackageInfo,
        release: &'a [PackageFile],
    ) -> Option<&'a PackageFile> {
        release.iter().find(|package| {
            let upgrade = self.upgrades.get(&package.name);
            package.name == old.name
                || upgrade.is_some_and(|upgrade| upgrade.conflicts.contains(&old.name))
        })
    }

    fn keep_provides(&mut self, replacement: &Replacement, release: &[PackageFile]) {
        let Replacement { old, successor } = replacement;
        for provided in &old.provides {
            if release
                .iter()
                .flat_map(|package| package.names())
                .any(|name| name == provided.name())
            {
                continue;
            }
            let mut provided = provided.clone();
            if provided.bound == Some((Operator::Exactly, old.version.clone())) {
                provided.bound = Some((Operator::Exactly, replacement.new_version()));
            }
            let upgrade = self.upgrades.entry(successor.name.clone()).or_default();
            upgrade.provides.insert(provided.to_string());
        }
    }

    /// Makes `successor` depend on the first of `owners`, unless it already brings one of them.
    fn depend_on_one_of(&mut self, owners: &[&PackageFile], successor: &PackageFile) {
        let is_installed = |owner: &&PackageFile| {
            owner.name == successor.name
                || successor.dependencies().any(|relation| relation.name() == owner.name)
        };
        // A library's name is also that of its link in the development package.
        let owner = owners.iter().min_by_key(|owner| owner.name.ends_with("-dev"));
        if let Some(owner) = owner
            && !owners.iter().any(is_installed)
        {
            let upgrade = self.upgrades.entry(successor.name.clone()).or_default();
            upgrade.depends.insert(format!("{} (>= {})", owner.name, owner.version));
        }
    }

    /// Copies a file with device rules from the distribution's package, if the rules stand alone.
    fn keep_rules(
        &mut self,
        request: &Request,
        inventory: &Inventory,
        Replacement { old, successor }: &Replacement,
        path: &Path,
    ) -> Result<()> {
        let new_path = unaliased(path);
        // dpkg leaves a file in /etc where it is.
        if !new_path.starts_with("usr")
            || request.config.is_own_packaging()
            || request.config.exclude.matches(&new_path)
        {
            return Ok(());
        }
        let runs_program = |text: &String| {
            let mut rules = text.lines().filter(|line| !line.trim_start().starts_with('#'));
            rules.any(|rule| ["RUN", "PROGRAM", "{program}"].iter().any(|key| rule.contains(key)))
        };
        if let Some(text) = inventory.text(&old.name, path)?.filter(|text| !runs_program(text)) {
            let upgrade = self.upgrades.entry(successor.name.clone()).or_default();
            upgrade.kept_files.insert(new_path, text);
        }
        Ok(())
    }

    fn add_transitional(&mut self, replacement: &Replacement) {
        let Replacement { old, successor } = replacement;
        let version = replacement.new_version();
        let older = format!("{} (<< {version})", old.name);
        for upgrade in self.upgrades.values_mut() {
            for relations in [&mut upgrade.conflicts, &mut upgrade.replaces] {
                if relations.remove(&old.name) {
                    relations.insert(older.clone());
                }
            }
        }
        let depends = vec![format!("{} (>= {})", successor.name, successor.version)];
        self.transitional.push(Transitional { name: old.name.clone(), version, depends });
    }

    /// Adds the kept dependencies and files to a draft.
    pub(crate) fn carry_over_into(&self, draft: &mut Draft, warnings: &mut Vec<String>) {
        let Some(upgrade) = self.upgrades.get(&draft.name) else { return };
        draft.depends.extend(upgrade.depends.iter().cloned());
        for (path, text) in &upgrade.kept_files {
            draft.tree.insert(path, Entry::generated(text.as_str()));
            warnings.push(format!(
                "{} keeps /{} from the distribution's package, because the build installs no such \
                 rules; install your own, or add the path to package.exclude",
                draft.name,
                path.display()
            ));
        }
    }

    pub(crate) fn transitional_drafts(&self) -> impl Iterator<Item = Draft> {
        self.transitional.iter().cloned().map(|Transitional { name, version, depends }| Draft {
            depends,
            ..Draft::new(name, Role::Transitional, version)
        })
    }
}

impl Replacement<'_> {
    /// Returns the version in which the release has the old package's name.
    fn new_version(&self) -> Version {
        self.successor.version.with_epoch_of_at_least(self.old.version.epoch())
    }

    /// Whether the old package has another name than its successor, and cannot stay installed once
    /// the other packages are replaced.
    fn needs_transitional_package(&self, all: &[Self]) -> bool {
        let is_broken = |relation: Relation| {
            let other = all.iter().find(|other| other.old.name == relation.name());
            other.is_some_and(|other| !relation.admits(Some(&other.new_version())))
        };
        self.old.name != self.successor.name
            && self.old.version < self.new_version()
            && self.old.dependencies().any(is_broken)
    }
}
