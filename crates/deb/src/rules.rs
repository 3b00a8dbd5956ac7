//! Which package a file goes to unless the config says otherwise.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use debwright_model::ProjectName;
use debwright_payload::belonging::{Belonging, Home};
use debwright_payload::libraries::Library;
use debwright_payload::references::Reference;
use debwright_payload::tree::{Entry, Tree};

use crate::draft::Role;
use crate::names::{debian_name, library_stem, soname_package};

pub struct Rules<'a> {
    pub main: &'a Library,
    /// What the names of the packages other than the libraries' begin with.
    stem: String,
    libraries: &'a [Library],
    belonging: Belonging,
}

impl<'a> Rules<'a> {
    pub fn new(
        project: &ProjectName,
        tree: &Tree,
        libraries: &'a [Library],
        bundled: &[Library],
        named: &[(Reference, PathBuf)],
    ) -> Result<Self> {
        let wanted = library_stem(project);
        let rank =
            |library: &&Library| (debian_name(library.stem()) != wanted, library.stem().len());
        let main = libraries.iter().min_by_key(rank).ok_or_else(|| anyhow!("no library"))?;
        let names_all = libraries.iter().all(|library| library.stem().starts_with(main.stem()));
        let stem = if names_all { debian_name(main.stem()) } else { wanted };

        let index = libraries.iter().position(|it| it.path == main.path).unwrap_or_default();
        let belonging = Belonging::new(tree, libraries, (bundled, index), named);
        Ok(Self { main, stem, libraries, belonging })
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

    pub fn role(&self, package: &str) -> Role {
        if package == self.python_package() {
            return Role::Python;
        }
        let found = Self::SUFFIXES.iter().find(|(_, suffix)| package.ends_with(suffix));
        let is_ours = |suffix: &str| package.strip_suffix(suffix) == Some(&self.stem);
        found.filter(|(_, suffix)| is_ours(suffix)).map_or(Role::Custom, |(role, _)| *role)
    }

    pub fn home(&self, path: &Path, entry: &Entry) -> String {
        let role = match self.belonging.home(path, entry) {
            None => return soname_package(&self.main.soname),
            Some(Home::Library(index)) => return soname_package(&self.libraries[index].soname),
            Some(Home::Python) => return self.python_package(),
            Some(Home::Development) => Role::Development,
            Some(Home::Programs) => Role::Programs,
            Some(Home::Plugins) => Role::Plugins,
            Some(Home::Data) => Role::Data,
        };
        let suffix = Self::SUFFIXES.iter().find(|(known, _)| *known == role);
        format!("{}{}", self.stem, suffix.map_or("", |(_, suffix)| suffix))
    }
}
