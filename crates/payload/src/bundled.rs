//! Telling a project's own libraries from the copies of other people's that it brings along.

use crate::libraries::{Library, split_soname};
use crate::tree::{Entry, Tree};

/// Takes the bundled ones out of `libraries`. `may_be_bundled` says which the system has too, and
/// nothing else marks as the project's.
pub fn take(
    tree: &Tree,
    libraries: &mut Vec<Library>,
    may_be_bundled: impl Fn(&Library) -> bool,
) -> Vec<Library> {
    let links = |user: &Library, used: &Library| {
        let elf = tree.get(&user.path).and_then(Entry::elf);
        elf.is_some_and(|elf| elf.needed.contains(&used.soname))
    };
    let is_candidate = |it: &Library| split_soname(&it.soname).is_some() && may_be_bundled(it);
    let mut own: Vec<&Library> = libraries.iter().filter(|it| !is_candidate(it)).collect();
    if own.is_empty() {
        // The system has them all, so the project's are those at the top.
        own = libraries.iter().filter(|it| libraries.iter().all(|user| !links(user, it))).collect();
    }
    let is_kin = |it: &Library| {
        own.is_empty() || own.iter().any(|own| it.stem().starts_with(own.stem()) || links(it, own))
    };
    let bundled: Vec<_> =
        libraries.iter().filter(|it| !is_kin(it)).map(|it| it.path.clone()).collect();
    libraries.extract_if(.., |library| bundled.contains(&library.path)).collect()
}
