//! Decides which package a file goes into, unless the config assigns the file.

use std::path::Path;

use debwright_model::ProjectName;
use debwright_payload::dkms::Module;
use debwright_payload::groups::{FileGroups, Group};
use debwright_payload::libraries::Library;
use debwright_payload::tree::Entry;

use crate::draft::Role;
use crate::names::{debian_name, library_stem, soname_package};
use crate::staged::Staged;

/// The default split of a tree into packages.
pub(crate) struct Rules<'a> {
    /// The library that is named like the project, or else the library with the shortest name.
    pub main_library: Option<&'a Library>,
    /// The name and the role of the package of that library. In a tree without a library, this
    /// package gets the programs, the plugins and the data.
    pub main_package: (String, Role),
    /// The common prefix of the names of all packages except the library packages.
    stem: String,
    libraries: &'a [Library],
    groups: FileGroups,
}

impl<'a> Rules<'a> {
    const SUFFIXES: [(Role, &'static str); 5] = [
        (Role::Development, "-dev"),
        (Role::Programs, "-bin"),
        (Role::Plugins, "-plugins"),
        (Role::KernelModules, "-modules"),
        (Role::Data, "-common"),
    ];

    pub(crate) fn new(project: &ProjectName, staged: &'a Staged) -> Self {
        let Staged { tree, libraries, bundled, modules, internal_references, .. } = staged;
        let project_stem = library_stem(project);
        let rank = |(_, library): &(usize, &Library)| {
            (debian_name(library.stem()) != project_stem, library.stem().len())
        };
        let (index, main_library) = libraries.iter().enumerate().min_by_key(rank).unzip();
        let is_common_prefix =
            |main: &&Library| libraries.iter().all(|other| other.stem().starts_with(main.stem()));
        let stem = match main_library.filter(is_common_prefix) {
            Some(main) => debian_name(main.stem()),
            None => project_stem,
        };
        let groups =
            FileGroups::new(tree, libraries, bundled, index.unwrap_or(0), internal_references);

        let has = |wanted: &[Group]| {
            let mut present = tree.0.iter().filter_map(|(path, entry)| groups.group(path, entry));
            present.any(|group| wanted.contains(&group))
        };
        let project_package = (debian_name(project.as_str()), Role::Single);
        let main_package = match (main_library, modules.first()) {
            (Some(main), _) => (soname_package(&main.soname), Role::Runtime),
            _ if has(&[Group::Programs, Group::Plugins, Group::KernelModules]) => project_package,
            (None, Some((module, _))) => (dkms_package(module), Role::Dkms),
            _ if has(&[Group::Development]) => (format!("{stem}-dev"), Role::Development),
            _ => project_package,
        };
        Self { main_library, main_package, stem, libraries, groups }
    }

    fn python_package(&self) -> String {
        format!("python3-{}", self.stem.trim_start_matches("lib"))
    }

    /// Returns the role that a package's name implies. A library's package gets its role later,
    /// together with the library.
    pub(crate) fn role(&self, package: &str) -> Role {
        let (main_name, main_role) = &self.main_package;
        if self.main_library.is_none() && package == main_name {
            return *main_role;
        }
        if package == self.python_package() {
            return Role::Python;
        }
        let suffix = package.strip_prefix(&self.stem);
        let found = Self::SUFFIXES.iter().find(|(_, known)| suffix == Some(known));
        found.map_or(Role::Custom, |(role, _)| *role)
    }

    /// Returns the name of the package that the entry belongs in.
    pub(crate) fn package_for(&self, path: &Path, entry: &Entry) -> String {
        let role = match self.groups.group(path, entry) {
            Some(Group::Python) => return self.python_package(),
            Some(Group::Development) => Role::Development,
            None => return self.main_package.0.clone(),
            _ if self.main_library.is_none() => return self.main_package.0.clone(),
            Some(Group::Library(index)) => return soname_package(&self.libraries[index].soname),
            Some(Group::Programs) => Role::Programs,
            Some(Group::Plugins) => Role::Plugins,
            Some(Group::KernelModules) => Role::KernelModules,
            Some(Group::Data) => Role::Data,
        };
        let suffix = Self::SUFFIXES.iter().find(|(known, _)| *known == role);
        format!("{}{}", self.stem, suffix.map_or("", |(_, suffix)| suffix))
    }
}

/// Returns the name of the package with a module's source.
pub(crate) fn dkms_package(module: &Module) -> String {
    debian_name(&format!("{}-dkms", module.name.trim_end_matches("-dkms")))
}
