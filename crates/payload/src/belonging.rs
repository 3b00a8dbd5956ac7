//! Which files of a tree belong together.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::elf::Kind;
use crate::libraries::Library;
use crate::references::{self, Reference};
use crate::tree::{Entry, Tree, directory_of, is_under_any, name_of};
use crate::{linker, python};

#[derive(Clone, Copy, PartialEq)]
pub enum Home {
    /// What programs need at run time of the library with this index.
    Library(usize),
    Development,
    Programs,
    Plugins,
    Python,
    Data,
}

/// The files and links whose home follows from others'.
pub struct Belonging(HashMap<PathBuf, Home>);

impl Belonging {
    /// Bundled libraries go with the library whose index is `main`. `named` has each reference with
    /// the file in the tree that it leads to.
    pub fn new(
        tree: &Tree,
        libraries: &[Library],
        (bundled, main): (&[Library], usize),
        named: &[(Reference, PathBuf)],
    ) -> Self {
        let numbered = libraries
            .iter()
            .enumerate()
            .map(|(index, library)| (library.path.clone(), Home::Library(index)));
        let mut claimed: HashMap<PathBuf, Home> = numbered.clone().collect();
        // Private libraries go with the first public one that loads them.
        let mut users: Vec<_> = numbered.collect();
        while let Some((user, home)) = users.pop() {
            let Some(elf) = tree.get(&user).and_then(Entry::elf) else { continue };
            for directory in elf.runpath.iter().map(|directory| linker::expand(directory, &user)) {
                for path in elf.needed.iter().filter_map(|name| tree.resolve(&directory.join(name)))
                {
                    if tree.has(&path) && !claimed.contains_key(&path) {
                        claimed.insert(path.clone(), home);
                        users.push((path, home));
                    }
                }
            }
        }
        for library in bundled {
            claimed.entry(library.path.clone()).or_insert(Home::Library(main));
        }
        let mut links = Vec::new();
        for (path, _) in tree.0.iter().filter(|(_, entry)| matches!(entry, Entry::Link(_))) {
            let Some(target) = tree.resolve(path) else { continue };
            let Some(&owner) = claimed.get(&target) else { continue };
            let soname = tree.get(&target).and_then(|entry| entry.elf()?.soname.as_deref());
            // A link that the SONAME's own link passes through is needed at run time too.
            let on_the_way = soname.is_some_and(|soname| {
                let first = tree.get(&path.with_file_name(soname));
                matches!(first, Some(Entry::Link(next)) if next == Path::new(name_of(path)))
            });
            let to_link_with = name_of(path).ends_with(".so") && soname != Some(name_of(path));
            let home = if to_link_with && !on_the_way { Home::Development } else { owner };
            links.push((path.to_path_buf(), home));
        }
        claimed.extend(links);
        // Plugins' links go where their files go.
        for (path, _) in tree.0.iter().filter(|(_, entry)| matches!(entry, Entry::Link(_))) {
            let elf = tree.resolve(path).and_then(|target| tree.get(&target)?.elf());
            if elf.is_some_and(|elf| elf.kind == Kind::Shared) {
                claimed.entry(path.to_path_buf()).or_insert(Home::Plugins);
            }
        }
        let mut belonging = Self(claimed);
        for (reference, target) in named {
            belonging.follow(tree, reference, target);
        }
        belonging
    }

    /// What only leads to another file is of no use without it. All else depends on the data, so
    /// the data could not depend on that file in turn.
    fn follow(&mut self, tree: &Tree, reference: &Reference, target: &Path) {
        let home = |path: &Path| self.home(path, tree.get(path)?);
        let (Some(own), Some(theirs)) = (home(&reference.from), home(target)) else { return };
        let follows = match reference.kind {
            references::Kind::Manifest => own == Home::Data || theirs == Home::Plugins,
            references::Kind::Link | references::Kind::Program => own == Home::Data,
        };
        if follows {
            self.0.insert(reference.from.clone(), theirs);
        }
    }

    /// `None` for the linker's settings, which serve every library.
    pub fn home(&self, path: &Path, entry: &Entry) -> Option<Home> {
        match self.0.get(path) {
            _ if python::site_of(path).is_some() => Some(Home::Python),
            Some(home) => Some(*home),
            None if directory_of(path) == Path::new(linker::CONF_DIRECTORY) => None,
            None => Some(by_kind(path, entry)),
        }
    }
}

fn by_kind(path: &Path, entry: &Entry) -> Home {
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
    if is_under_any(path, &FOR_DEVELOPERS)
        || ends.iter().any(|end| name.ends_with(end))
        || is_linker_script
    {
        Home::Development
    } else if kind == Some(Kind::Shared) {
        Home::Plugins
    } else if kind == Some(Kind::Program) || is_under_any(path, &WITH_PROGRAMS) {
        Home::Programs
    } else {
        Home::Data
    }
}
