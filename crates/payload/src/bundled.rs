//! Distinguishes a project's own libraries from the third-party libraries that it bundles.

use crate::libraries::{Library, split_soname};
use crate::tree::{Entry, Tree};

/// Removes the bundled libraries from `libraries`, and returns them. `may_be_bundled` returns true
/// for a library that the system also has, and that nothing else identifies as the project's own.
pub fn take(
    tree: &Tree,
    libraries: &mut Vec<Library>,
    may_be_bundled: impl Fn(&Library) -> bool,
) -> Vec<Library> {
    let links_to = |dependant: &Library, dependency: &Library| {
        let elf = tree.get(&dependant.path).and_then(Entry::elf);
        elf.is_some_and(|elf| elf.needed.contains(&dependency.soname))
    };
    let is_candidate =
        |library: &Library| split_soname(&library.soname).is_some() && may_be_bundled(library);

    let mut own: Vec<&Library> =
        libraries.iter().filter(|library| !is_candidate(library)).collect();
    if own.is_empty() {
        // The system has every library, so the project's own are those that no other library links
        // to.
        own = libraries
            .iter()
            .filter(|library| !libraries.iter().any(|other| links_to(other, library)))
            .collect();
    }

    // A library also belongs to the project if it is named after one of the project's own
    // libraries, or links to one.
    let belongs_to_project = |library: &Library| {
        own.is_empty()
            || own
                .iter()
                .any(|own| library.stem().starts_with(own.stem()) || links_to(library, own))
    };
    let bundled: Vec<_> = libraries
        .iter()
        .filter(|library| !belongs_to_project(library))
        .map(|library| library.path.clone())
        .collect();
    libraries.extract_if(.., |library| bundled.contains(&library.path)).collect()
}
