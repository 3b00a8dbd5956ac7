//! Decides which package a file goes into, unless the config assigns the file.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use debwright_model::ProjectName;
use debwright_payload::groups::{FileGroups, Group};
use debwright_payload::libraries::Library;
use debwright_payload::references::Reference;
use debwright_payload::tree::{Entry, Tree};

use crate::draft::Role;
use crate::names::{debian_name, library_stem, soname_package};

/// The default split of a tree into packages.
pub(crate) struct Rules<'a> {
    /// The library that is named like the project, or else the library with the shortest name.
    pub main: &'a Library,
    /// The common prefix of the names of all packages except the library packages.
    stem: String,
    libraries: &'a [Library],
    groups: FileGroups,
}

impl<'a> Rules<'a> {
    pub(crate) fn new(
        project: &ProjectName,
        tree: &Tree,
        libraries: &'a [Library],
        bundled: &[Library],
        internal_references: &[(Reference, PathBuf)],
    ) -> Result<Self> {
        let project_stem = library_stem(project);
        let rank = |library: &&Library| {
            (debian_name(library.stem()) != project_stem, library.stem().len())
        };
        let main =
            libraries.iter().min_by_key(rank).ok_or_else(|| anyhow!("the tree has no library"))?;
        let is_common_prefix =
            libraries.iter().all(|library| library.stem().starts_with(main.stem()));
        let stem = if is_common_prefix { debian_name(main.stem()) } else { project_stem };

        let index =
            libraries.iter().position(|library| library.path == main.path).unwrap_or_default();
        let groups = FileGroups::new(tree, libraries, bundled, index, internal_references);
        Ok(Self { main, stem, libraries, groups })
    }

    fn python_package(&self) -> String {
        format!("python3-{}", self.stem.trim_start_matches("lib"))
    }

    const SUFFIXES: [(Role, &'static str); 4] = [
        (Role::Development, "-dev"),
        (Role::Programs, "-bin"),
        (Role::Plugins, "-plugins"),
        (Role::Data, "-common"),
    ];

    /// Returns the role that a package's name implies.
    pub(crate) fn role(&self, package: &str) -> Role {
        if package == self.python_package() {
            return Role::Python;
        }
        let found = Self::SUFFIXES.iter().find(|(_, suffix)| package.ends_with(suffix));
        let follows_stem = |suffix: &str| package.strip_suffix(suffix) == Some(&self.stem);
        found.filter(|(_, suffix)| follows_stem(suffix)).map_or(Role::Custom, |(role, _)| *role)
    }

    /// Returns the name of the package that the entry belongs in.
    pub(crate) fn package_for(&self, path: &Path, entry: &Entry) -> String {
        let role = match self.groups.group(path, entry) {
            None => return soname_package(&self.main.soname),
            Some(Group::Library(index)) => return soname_package(&self.libraries[index].soname),
            Some(Group::Python) => return self.python_package(),
            Some(Group::Development) => Role::Development,
            Some(Group::Programs) => Role::Programs,
            Some(Group::Plugins) => Role::Plugins,
            Some(Group::Data) => Role::Data,
        };
        let suffix = Self::SUFFIXES.iter().find(|(known, _)| *known == role);
        format!("{}{}", self.stem, suffix.map_or("", |(_, suffix)| suffix))
    }
}
