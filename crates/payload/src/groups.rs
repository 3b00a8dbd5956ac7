//! Decides which files of a tree belong in the same package.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::elf::Kind;
use crate::libraries::Library;
use crate::references::{self, Reference};
use crate::tree::{Entry, Tree, directory_of, is_under_any, name_of};
use crate::{dkms, linker, python};

/// The group that a file belongs to. The package format maps each group to a package.
#[derive(Clone, Copy, PartialEq)]
pub enum Group {
    /// The run-time files of the public library with this index.
    Library(usize),
    Development,
    Programs,
    Plugins,
    Python,
    /// Kernel modules that are already compiled.
    KernelModules,
    Data,
}

/// The groups of the files and links whose group depends on other files.
pub struct FileGroups(HashMap<PathBuf, Group>);

impl FileGroups {
    /// Groups the files of `tree`. The `bundled` libraries go with the public library at index
    /// `main`. `references` pairs each reference with the file in the tree that it resolves to.
    pub fn new(
        tree: &Tree,
        libraries: &[Library],
        bundled: &[Library],
        main: usize,
        references: &[(Reference, PathBuf)],
    ) -> Self {
        let mut groups = Self(HashMap::new());
        groups.assign_libraries(tree, libraries);
        for library in bundled {
            groups.0.entry(library.path.clone()).or_insert(Group::Library(main));
        }
        groups.assign_library_links(tree, references);
        groups.assign_plugin_links(tree);
        for (reference, target) in references {
            groups.follow(tree, reference, target);
        }
        groups
    }

    /// Assigns the public libraries. A private library goes with the first public library that is
    /// found to load it.
    fn assign_libraries(&mut self, tree: &Tree, libraries: &[Library]) {
        let mut pending: Vec<_> = libraries
            .iter()
            .enumerate()
            .map(|(index, library)| (library.path.clone(), Group::Library(index)))
            .collect();
        self.0.extend(pending.iter().cloned());

        while let Some((dependant, group)) = pending.pop() {
            let Some(elf) = tree.get(&dependant).and_then(Entry::elf) else { continue };
            for runpath in &elf.runpath {
                let directory = linker::expand(runpath, &dependant);
                for name in &elf.needed {
                    let Some(path) = tree.resolve(&directory.join(name)) else { continue };
                    if tree.has(&path) && !self.0.contains_key(&path) {
                        self.0.insert(path.clone(), group);
                        pending.push((path, group));
                    }
                }
            }
        }
    }

    /// Assigns each link to a library: with the library if the link is needed at run time, and
    /// otherwise with the development files.
    fn assign_library_links(&mut self, tree: &Tree, references: &[(Reference, PathBuf)]) {
        let is_opened = |link: &Path| {
            references.iter().any(|(reference, target)| {
                reference.kind == references::Kind::Opened && target == link
            })
        };
        let mut assigned = Vec::new();
        for path in links(tree) {
            let Some(target) = tree.resolve(path) else { continue };
            let Some(&library_group) = self.0.get(&target) else { continue };
            let name = name_of(path);
            let soname = tree.get(&target).and_then(|entry| entry.elf()?.soname.as_deref());
            // A link that the SONAME's own link passes through is needed at run time too.
            let is_soname_target = soname.is_some_and(|soname| {
                let soname_link = tree.get(&path.with_file_name(soname));
                matches!(soname_link, Some(Entry::Link(next)) if next == Path::new(name))
            });
            let is_for_linking = name.ends_with(".so") && soname != Some(name);
            let group = if is_for_linking && !is_soname_target && !is_opened(path) {
                Group::Development
            } else {
                library_group
            };
            assigned.push((path.to_path_buf(), group));
        }
        self.0.extend(assigned);
    }

    /// Assigns the remaining links to shared objects, which go with the plugins that they point to.
    fn assign_plugin_links(&mut self, tree: &Tree) {
        for path in links(tree) {
            let elf = tree.resolve(path).and_then(|target| tree.get(&target)?.elf());
            if elf.is_some_and(|elf| elf.kind == Kind::Shared) {
                self.0.entry(path.to_path_buf()).or_insert(Group::Plugins);
            }
        }
    }

    /// Moves a file that only refers to `target` into the group of `target`, because the file is
    /// useless alone. Leaving the file with the data would require a dependency cycle, because
    /// every other group depends on the data.
    fn follow(&mut self, tree: &Tree, reference: &Reference, target: &Path) {
        let group = |path: &Path| self.group(path, tree.get(path)?);
        let (Some(source_group), Some(target_group)) = (group(&reference.from), group(target))
        else {
            return;
        };
        let follows = match reference.kind {
            references::Kind::Manifest => {
                source_group == Group::Data || target_group == Group::Plugins
            }
            references::Kind::Link | references::Kind::Program => source_group == Group::Data,
            references::Kind::Opened => false,
        };
        if follows {
            self.0.insert(reference.from.clone(), target_group);
        }
    }

    /// Returns the group of an entry. Returns `None` for the dynamic linker's config files, which
    /// serve every library.
    pub fn group(&self, path: &Path, entry: &Entry) -> Option<Group> {
        if python::site_of(path).is_some() {
            return Some(Group::Python);
        }
        match self.0.get(path) {
            Some(group) => Some(*group),
            None if directory_of(path) == Path::new(linker::CONF_DIRECTORY) => None,
            None => Some(default_group(path, entry)),
        }
    }
}

/// Returns the paths of the tree's symbolic links.
fn links(tree: &Tree) -> impl Iterator<Item = &Path> {
    tree.0.iter().filter(|(_, entry)| matches!(entry, Entry::Link(_))).map(|(path, _)| &**path)
}

/// Classifies an entry by its path and file type alone.
fn default_group(path: &Path, entry: &Entry) -> Group {
    const DEVELOPMENT_DIRECTORIES: [&str; 7] =
        ["include", "pkgconfig", "cmake", "aclocal", "man3", "doc", "gir-1.0"];
    const PROGRAM_DIRECTORIES: [&str; 8] =
        ["bin", "sbin", "libexec", "man", "systemd", "bash-completion", "applications", "init.d"];
    const DEVELOPMENT_SUFFIXES: [&str; 4] = [".a", ".la", ".pc", ".cmake"];

    let name = name_of(path);
    let kind = entry.elf().map(|elf| elf.kind);
    let is_linker_script = kind.is_none()
        && name.starts_with("lib")
        && name.ends_with(".so")
        && matches!(entry, Entry::File(file) if file.size < 4096);

    if dkms::kernel_of(path).is_some() {
        Group::KernelModules
    } else if path.starts_with("usr/lib/firmware") {
        Group::Data
    } else if is_under_any(path, &DEVELOPMENT_DIRECTORIES)
        || DEVELOPMENT_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
        || is_linker_script
    {
        Group::Development
    } else if kind == Some(Kind::Shared) {
        Group::Plugins
    } else if kind == Some(Kind::Program) || is_under_any(path, &PROGRAM_DIRECTORIES) {
        Group::Programs
    } else {
        Group::Data
    }
}
