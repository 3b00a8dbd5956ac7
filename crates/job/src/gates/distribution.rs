//! Whether the packages would harm a client that has the distribution's own.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use debwright_base::text::{counted, join_examples, join_truncated};
use debwright_deb::Identity;
use debwright_deb::system::Database;
use debwright_payload::abi::exports;
use debwright_payload::elf::{Elf, Symbols};
use debwright_payload::libraries::split_soname;
use debwright_payload::tree::is_under_any;

use super::conflicts::{ConflictingPackage, Contest, Fate};
use super::findings::Findings;
use super::inspection::Inspection;
use super::system::Universe;
use super::unpacked::Package;
use super::words::shown;

const FETCH_LISTS: &str = "run `apt-get update`, or `debwright root create` for a root";

pub fn gate(inspection: &Inspection) -> Result<Findings> {
    let Inspection { new: release, rivals, system, .. } = *inspection;
    let mut found = Findings::default();
    for rival in &rivals.packages {
        for package in &release.packages {
            shared_files(inspection, package, rival, &mut found);
        }
        dropped_libraries(inspection, rival, &mut found);
    }
    for contest in rivals.contests(release) {
        shared_library(inspection, &contest, &mut found);
    }
    for (package, why) in &rivals.unfetched {
        found.fault(format!("unfetched {package}"), format!(
            "the distribution's {package} may clash with our packages, but cannot be fetched ({why}); {FETCH_LISTS}"
        ));
    }
    if rivals.has_lists {
        found.facts.push("nothing clashes with what is installed, or with the distribution's packages of like names".to_owned());
    } else {
        found.gaps.push(format!(
            "nothing clashes with what is installed, but {} has no package lists to look further; {FETCH_LISTS}",
            system.name ));
    }
    Ok(found)
}

fn shared_files(
    inspection: &Inspection,
    package: &Package,
    rival: &ConflictingPackage,
    found: &mut Findings,
) {
    let (ours, theirs, title) = (package.deb.info(), &rival.info, rival.title());
    let shared: Vec<String> = package.files.intersection(&rival.files).map(shown).collect();
    let (own, other) = (&package.deb.name, rival.name());
    if shared.is_empty() || own == other {
        return;
    }
    let (key, files) = (format!("files {own} {other}"), join_examples(&shared));
    let namesake = inspection.new.packages.iter().find(|it| it.deb.name == other);
    let takes_over = ours.takes_files_of(theirs);
    if takes_over {
        found.facts.push(format!("{own} declares that it replaces {title}, or files of it"));
    } else if let Some(namesake) = namesake {
        // Ours of that name comes along, unless apt prefers theirs, which packaging has refused.
        if theirs.version <= namesake.deb.version {
            found.fault(key, format!(
                "{own} has {files}, which the distribution has in {title}, so an upgrade from that may fail; give {own} `replaces` and `breaks` on \"{other} (<< {})\"",
                namesake.deb.version
            ));
        }
    } else if ours.matches_any(&theirs.replaces) {
        found.fault(key, format!(
            "the distribution's {title} replaces {own} and has {files}, so beside it ours would not own these files; name ours {other}, or give it `conflicts = [\"{other}\"]`"
        ));
    } else if ours.excludes(theirs) {
        found.warn(format!(
            "{own} cannot be installed beside the distribution's {title}, which has {files} too"
        ));
    } else {
        found.fault(key, format!(
            "{own} has {files}, which the distribution's {title} owns, so dpkg refuses ours wherever that is installed; name ours {other}, give it `conflicts` and `replaces` on {other}, or `exclude` the files"
        ));
    }
}

fn shared_library(inspection: &Inspection, contest: &Contest, found: &mut Findings) {
    let Contest { ours, rival, path, theirs, fate } = contest;
    let (soname, title) = (ours.name(), rival.title());
    let own = &inspection.new.packages[ours.package].deb.name;
    match fate {
        Fate::Excluded => found.facts.push(format!("{own} and {title}, which has {soname} too, exclude each other")),
        Fate::Wins => found.fault(format!("loses {soname}"), format!(
            "wherever the distribution's {title} is installed, the loader picks its {} and not our {}; install into LIBDIR and name the package {}, or change the SONAME",
            shown(path),
            shown(&ours.path),
            rival.name()
        )),
        Fate::Outranks | Fate::TakenOver => {
            let lost = exports::compare(&theirs.exports, &ours.elf.exports).1;
            let lacks = format!(
                "our {soname} lacks {} of the distribution's {title}: {}",
                counted(lost.len(), "export"),
                join_examples(&lost)
            );
            let cure = "export them with the same symbol versions, or change the SONAME";
            let is_harmful = *fate == Fate::TakenOver && rival.is_installed && !lost.is_empty();
            let users = if is_harmful { users_of_lost(inspection, contest) } else { Vec::new() };
            if !users.is_empty() {
                let text = format!("{lacks}. Installing {own} would break {}; {cure}", join_truncated(&users, ", "));
                found.fault(format!("exports {soname} {}", lost.join(" ")), text);
            } else if !lost.is_empty() {
                found.warn(format!("{lacks}. Where ours takes its place, programs that use them break; {cure}"));
            } else if *fate == Fate::TakenOver && own != rival.name() {
                found.warn(format!(
                    "our {soname} takes the place of the one in the distribution's {title}, for every program; it has all of its exports. If that is not meant, change the SONAME"
                ));
            } else if *fate == Fate::TakenOver {
                found.facts.push(format!("{own} upgrades the distribution's {title}, and has all of its exports"));
            }
        }
    }
}

/// The SONAMEs that a client loses when our package upgrades the rival of the same name.
pub fn dropped_sonames(inspection: &Inspection, rival: &ConflictingPackage) -> Vec<String> {
    let packages = &inspection.new.packages;
    let upgrades = |package: &Package| {
        package.deb.name == rival.name() && rival.info.version < package.deb.version
    };
    let Some(namesake) = packages.iter().position(upgrades) else { return Vec::new() };
    let mut kept = Identity::default();
    for index in Universe::new(inspection.new, inspection.system).closure(namesake) {
        if let Some(package) = packages.get(index) {
            kept.add_package(&package.deb);
        }
    }
    let dropped = rival.identity.sonames.difference(&kept.sonames);
    dropped.map(|name_and_number| name_and_number.replace(' ', ".so.")).collect()
}

/// Says that our namesake of the rival lacks this library, and how to keep it.
pub fn describe_dropped(rival: &ConflictingPackage, soname: &str) -> String {
    let own = rival.name();
    format!(
        "our {own} lacks {soname}, which the distribution's {} has; if you build it, put it into {own} with `files`, or add its package to the `depends` of {own}",
        rival.title()
    )
}

/// The `symbols` check stops the first release that drops a library, until someone accepts that.
/// This check also stops an accepted one, if an installed program needs the library.
fn dropped_libraries(inspection: &Inspection, rival: &ConflictingPackage, found: &mut Findings) {
    for soname in dropped_sonames(inspection, rival) {
        let is_dropped = |needed: &String| {
            split_soname(needed)
                .is_some_and(|(name, number)| format!("{name}.so.{number}") == soname)
        };
        let users = users(inspection, rival, &|elf| elf.needed.iter().any(is_dropped));
        let text = describe_dropped(rival, &soname);
        if users.is_empty() {
            found.warn(text);
        } else {
            let text = format!("{text}. Installing it would break {}", join_examples(&users));
            found.fault(format!("drops {soname}"), text);
        }
    }
}

/// The users of the exports that theirs has and ours lacks.
fn users_of_lost(inspection: &Inspection, contest: &Contest) -> Vec<String> {
    let lost = exports::missing(&contest.theirs.exports, &contest.ours.elf.exports);
    users(inspection, contest.rival, &|elf| {
        elf.needed.iter().any(|needed| needed == contest.ours.name())
            && elf.imports.iter().any(|import| {
                lost.iter().any(|it| it.name == import.name && it.version == import.version)
            })
    })
}

/// One such program or library from each installed package that depends on the rival.
fn users(
    inspection: &Inspection,
    rival: &ConflictingPackage,
    is_user: &dyn Fn(&Elf) -> bool,
) -> Vec<String> {
    let Ok(database) = Database::open(inspection.system.directory) else { return Vec::new() };
    let is_broken = |file: &Path| matches!(Elf::read_with(file, Symbols::Imports), Ok(Some(elf)) if is_user(&elf));
    let mut broken = BTreeSet::new();
    for user in inspection.system.users_of(&rival.info) {
        let list = database.file_list(user);
        let mut files =
            list.lines().map(Path::new).filter(|path| !is_under_any(path, &["share", "include"]));
        let first = files
            .find(|path| database.locate(path).is_some_and(|it| it.is_file() && is_broken(&it)));
        if let Some(path) = first.filter(|_| !inspection.new.has_package(user.name.as_str())) {
            broken.insert(format!("{} in {}", path.display(), user.name.as_str()));
        }
    }
    broken.into_iter().collect()
}
