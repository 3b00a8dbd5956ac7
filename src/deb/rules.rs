//! Which package a file goes to unless the config says otherwise.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

use super::elf::Kind;
use super::libraries::{Library, debian_name};
use super::linker;
use super::split::Role;
use super::tree::{Entry, Tree, folder_of, lies_in, name_of};
use crate::model::ProjectName;

/// `lib` and the project's name.
pub fn library_stem(project: &ProjectName) -> String {
    let name = project.as_str().to_lowercase();
    debian_name(&format!("lib{}", name.strip_prefix("lib").unwrap_or(&name)))
}

pub struct Rules<'a> {
    pub main: &'a Library,
    /// What the names of the packages other than the libraries' begin with.
    stem: String,
    /// Files and links that belong to a library, with the package that they go to.
    claimed: HashMap<PathBuf, String>,
}

impl<'a> Rules<'a> {
    pub fn new(project: &ProjectName, tree: &Tree, libraries: &'a [Library]) -> Result<Self> {
        let wanted = library_stem(project);
        let rank =
            |library: &&Library| (debian_name(library.stem()) != wanted, library.stem().len());
        let main = libraries.iter().min_by_key(rank).ok_or_else(|| anyhow!("no library"))?;
        let names_all = libraries.iter().all(|library| library.stem().starts_with(main.stem()));
        let stem = if names_all { debian_name(main.stem()) } else { wanted };

        let mut claimed: HashMap<PathBuf, String> = libraries
            .iter()
            .map(|library| (library.path.clone(), library.package_name()))
            .collect();
        // Private libraries go with the first public one that loads them.
        let mut users: Vec<_> =
            libraries.iter().map(|l| (l.path.clone(), l.package_name())).collect();
        while let Some((user, package)) = users.pop() {
            let Some(elf) = tree.get(&user).and_then(Entry::elf) else { continue };
            for folder in elf.runpath.iter().map(|folder| linker::expand(folder, &user)) {
                for path in elf.needed.iter().filter_map(|name| tree.resolve(&folder.join(name))) {
                    if tree.has(&path) && !claimed.contains_key(&path) {
                        claimed.insert(path.clone(), package.clone());
                        users.push((path, package.clone()));
                    }
                }
            }
        }
        let mut links = Vec::new();
        for (path, _) in tree.0.iter().filter(|(_, entry)| matches!(entry, Entry::Link(_))) {
            let Some(target) = tree.resolve(path) else { continue };
            let Some(package) = claimed.get(&target) else { continue };
            let soname = tree.get(&target).and_then(|entry| entry.elf()?.soname.as_deref());
            // A link that the SONAME's own link passes through is needed at run time too.
            let on_the_way = soname.is_some_and(|soname| {
                let first = tree.get(&path.with_file_name(soname));
                matches!(first, Some(Entry::Link(next)) if next == Path::new(name_of(path)))
            });
            let to_link_with = name_of(path).ends_with(".so") && soname != Some(name_of(path));
            let home =
                if to_link_with && !on_the_way { format!("{stem}-dev") } else { package.clone() };
            links.push((path.to_path_buf(), home));
        }
        claimed.extend(links);
        // Plugins' links go where their files go.
        for (path, _) in tree.0.iter().filter(|(_, entry)| matches!(entry, Entry::Link(_))) {
            let elf = tree.resolve(path).and_then(|target| tree.get(&target)?.elf());
            if elf.is_some_and(|elf| elf.kind == Kind::Shared) {
                claimed.entry(path.to_path_buf()).or_insert_with(|| format!("{stem}-plugins"));
            }
        }
        Ok(Self { main, stem, claimed })
    }

    const SUFFIXES: [(Role, &'static str); 4] = [
        (Role::Development, "-dev"),
        (Role::Programs, "-bin"),
        (Role::Plugins, "-plugins"),
        (Role::Data, "-common"),
    ];

    pub fn role(&self, package: &str) -> Role {
        let found = Self::SUFFIXES.iter().find(|(_, suffix)| package.ends_with(suffix));
        let is_ours = |suffix: &str| package.strip_suffix(suffix) == Some(&self.stem);
        found.filter(|(_, suffix)| is_ours(suffix)).map_or(Role::Custom, |(role, _)| *role)
    }

    pub fn home(&self, path: &Path, entry: &Entry) -> String {
        if let Some(package) = self.claimed.get(path) {
            return package.clone();
        }
        if folder_of(path) == Path::new(linker::CONF_FOLDER) {
            return self.main.package_name();
        }
        let role = role_of(path, entry);
        let suffix = Self::SUFFIXES.iter().find(|(known, _)| *known == role);
        format!("{}{}", self.stem, suffix.map_or("", |(_, suffix)| suffix))
    }
}

fn role_of(path: &Path, entry: &Entry) -> Role {
    const FOR_DEVELOPERS: [&str; 7] =
        ["include", "pkgconfig", "cmake", "aclocal", "man3", "doc", "gir-1.0"];
    const WITH_PROGRAMS: [&str; 8] =
        ["bin", "sbin", "libexec", "man", "systemd", "bash-completion", "applications", "init.d"];
    let (name, kind) = (name_of(path), entry.elf().map(|elf| elf.kind));
    let is_linker_script = kind.is_none()
        && name.starts_with("lib")
        && name.ends_with(".so")
        && matches!(entry, Entry::File(file) if file.size < 4096);
    let ends = [".a", ".la", ".pc", ".cmake"];
    if lies_in(path, &FOR_DEVELOPERS)
        || ends.iter().any(|end| name.ends_with(end))
        || is_linker_script
    {
        Role::Development
    } else if kind == Some(Kind::Shared) {
        Role::Plugins
    } else if kind == Some(Kind::Program) || lies_in(path, &WITH_PROGRAMS) {
        Role::Programs
    } else {
        Role::Data
    }
}
