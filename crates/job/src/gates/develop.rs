//! Whether a program can be built with the development files: through each pkg-config module and
//! CMake package, and against each static library. `develop.sh` does the building.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use debwright_base::error::Diagnostic;
use debwright_base::text::{join_truncated, shell_quote};
use debwright_deb::system::Database;
use debwright_payload::cmake;
use debwright_payload::pkgconfig::{Module, module_name};
use debwright_payload::tree::{directory_of, is_under_any, name_of, normalise};

use super::DEVELOP;
use super::external::toolkit_environment;
use super::findings::Findings;
use super::inspection::Inspection;
use super::script::{Script, StepId, Transcript, search_path, with_quote};
use super::system::Universe;
use super::unpacked::{Object, Unpacked};
use super::words::shown;

const PROGRAM: &str = include_str!("develop.sh");
/// Room for the headers' names, in an argument that the kernel limits to 128 KiB.
const ROOM: usize = 32 << 10;
/// The beginnings of the names of the packages that come with a compiler.
const WITH_THE_COMPILER: [&str; 7] = [
    "libc6-dev",
    "linux-libc-dev",
    "libgcc-",
    "libstdc++-",
    "libcrypt-dev",
    "libclang-",
    "libc++-",
];

struct Trial {
    package: usize,
    /// Such as "the CMake package kite".
    title: String,
    /// What its headers are likely named after.
    name: String,
    module: String,
    arguments: Vec<String>,
}

pub struct Develop<'a> {
    inspection: &'a Inspection<'a>,
    trials: Vec<(Trial, StepId)>,
}

impl<'a> Develop<'a> {
    pub fn nothing() -> Findings {
        Findings::skipped("the packages hold no pkg-config module, CMake package or static library")
    }

    /// `is_tried` picks packages by their number.
    pub fn has_work(inspection: &Inspection, is_tried: &dyn Fn(usize) -> bool) -> bool {
        inspection.runs(DEVELOP) && trials(inspection.new).iter().any(|it| is_tried(it.package))
    }

    /// For a script in which the packages' files are in their places. `before` starts each step.
    pub fn add(
        script: &mut Script,
        inspection: &'a Inspection,
        before: &str,
        is_tried: &dyn Fn(usize) -> bool,
    ) -> Self {
        let release = inspection.new;
        let modules = search_path(Path::new("/"), &release.pkg_config_directories());
        let prefixes = search_path(Path::new("/"), &release.needed_prefixes);
        let toolkit = toolkit_environment(inspection.request.sandbox);
        let external = shell_quote(release.external.sonames().join(" "));
        let wanted = trials(release)
            .into_iter()
            .filter(|it| inspection.runs(DEVELOP) && is_tried(it.package));
        let add = |trial: Trial| {
            let arguments: Vec<_> = trial.arguments.iter().map(shell_quote).collect();
            let id = script.listing(&format!(
                "{before}\n{toolkit}external={external}\nexport PKG_CONFIG_PATH={modules} CMAKE_PREFIX_PATH={prefixes}\nheaders={} module={}\nset -- {}\n{PROGRAM}",
                shell_quote(headers(release, &trial)),
                shell_quote(&trial.module),
                arguments.join(" ")
            ));
            (trial, id)
        };
        Self { inspection, trials: wanted.map(add).collect() }
    }

    /// `None` if there was nothing to try.
    pub fn findings(&self, transcript: &Transcript) -> Option<Findings> {
        let (mut found, mut working) = (Findings::default(), Vec::new());
        for (trial @ Trial { title, .. }, id) in &self.trials {
            let lines: Vec<_> = transcript.output(*id).collect();
            let at = lines.iter().position(|line| line.starts_with("says "));
            let reason = at
                .map(|at| with_quote(&lines[at]["says ".len()..], lines[at + 1..].iter().copied()));
            match (transcript.get(*id).and_then(|step| step.status), reason) {
                (Some(0), _) => {
                    working.push(title.clone());
                    let used = lines.iter().filter_map(|line| line.strip_prefix("uses "));
                    found.warnings.extend(
                        self.undeclared(trial, used.map(|it| normalise(it.as_ref())).collect()).map(Diagnostic::new), );
                }
                (Some(1), Some(why)) => found
                    .fault(title.clone(), format!("no program can be built with {title}, so mend what the build installs or `exclude` it: {why}")),
                (Some(2), Some(why)) => found.warn(format!("{title} may not work: {why}")),
                (Some(3), Some(why)) => found.gaps.push(format!("{title} was not tried: {why}")),
                _ => found.stop(format!(
                    "the trial of {title} {}",
                    transcript.failure(*id).unwrap_or_default()
                )),
            }
        }
        found.facts.extend(
            (!working.is_empty())
                .then(|| format!("a program builds with {}", join_truncated(&working, ", "))),
        );
        let Inspection { new, old, .. } = *self.inspection;
        if new.headers().next().is_none() && old.headers().next().is_some() {
            found.warn("the packages hold no header, and the earlier ones did; have the build install them");
        }
        (!self.trials.is_empty()).then_some(found)
    }

    /// A root or a build machine has all that the build needs, so a header is found there by chance.
    fn undeclared(&self, trial: &Trial, mut used: BTreeSet<PathBuf>) -> Option<String> {
        let Inspection { new: release, system, .. } = *self.inspection;
        used.retain(|path| release.holder(path).is_none());
        let owners = Database::open(system.directory).ok()?.owners(&used);
        let declared = Universe::new(release, system).comes_with(trial.package);
        let is_there = |name: &String| {
            declared.contains(name.as_str())
                || WITH_THE_COMPILER.iter().any(|it| name.starts_with(it))
        };
        let (path, owners) = owners.iter().find(|(_, owners)| !owners.iter().any(is_there))?;
        let (package, owner) = (&release.packages[trial.package].deb.name, owners.first()?);
        Some(format!(
            "the headers of {package} include {}, but it does not depend on {owner}; add that to its `depends`",
            shown(path)
        ))
    }
}

fn trials(release: &Unpacked) -> Vec<Trial> {
    let files = || release.files().filter(|(path, _)| !is_under_any(path, &["doc", "examples"]));
    let modules: Vec<_> =
        files().filter_map(|(path, package)| Some((module_name(path)?, path, package))).collect();
    let mut trials = Vec::new();
    for &(name, _, package) in &modules {
        let soname = library(release, name.trim_start_matches("lib")).map_or("", Object::name);
        let arguments = ["module", name, soname].map(String::from).to_vec();
        let title = format!("the pkg-config module {name}");
        trials.push(Trial { package, title, name: name.into(), module: String::new(), arguments });
    }
    for (name, directory) in cmake::packages(files().map(|(path, _)| path)) {
        let Some((_, package)) = files().find(|(path, _)| directory_of(path) == directory) else {
            continue;
        };
        let spellings = [name.to_owned(), name.trim_start_matches("lib").to_lowercase()];
        let linked = spellings.into_iter().find(|it| library(release, it).is_some());
        let arguments = vec![
            "package".into(),
            name.into(),
            shown(directory),
            shown(cmake::prefix_of(directory)),
            linked.unwrap_or_default(),
        ];
        let title = format!("the CMake package {name}");
        trials.push(Trial { package, title, name: name.into(), module: String::new(), arguments });
    }
    let linkable = files()
        .filter(|(path, _)| !release.links.contains_key(*path) && is_on_link_path(release, path));
    for (path, package) in linkable {
        let Some(name) = name_of(path).strip_prefix("lib").and_then(|it| it.strip_suffix(".a"))
        else {
            continue;
        };
        let links_it = |file: &Path| {
            let text = debwright_base::fs::read_lossy(&release.place(file)).unwrap_or_default();
            Module::parse(file, &text).libraries("Libs").any(|it| it == name)
        };
        let module =
            modules.iter().find(|(_, file, _)| links_it(file)).map_or("", |it| it.0).to_owned();
        // Without a module, its shared twin tells what it needs.
        let needed = library(release, name).into_iter().flat_map(|twin| &twin.elf.needed);
        let flags = needed.filter(|it| !it.starts_with("ld-")).map(|it| format!("-l:{it}"));
        let start = ["archive".into(), shown(path), format!("-L{}", shown(directory_of(path)))];
        let title = format!("the static library {}", name_of(path));
        trials.push(Trial {
            package,
            title,
            name: name.into(),
            module,
            arguments: start.into_iter().chain(flags).collect(),
        });
    }
    trials
}

/// An archive in a private directory may be for another processor, or the twin of a plugin.
fn is_on_link_path(release: &Unpacked, path: &Path) -> bool {
    let directory = directory_of(path);
    ["lib", "lib64"].contains(&name_of(directory)) && !is_under_any(directory, &["lib", "share"])
        || release.linker_directories.iter().any(|it| it == directory)
        || (name_of(directory).contains("-linux-") && name_of(directory_of(directory)) == "lib")
}

/// The one that `-lNAME` links.
fn library<'a>(release: &'a Unpacked, name: &str) -> Option<&'a Object> {
    let link = format!("lib{name}.so");
    let has_link = release.files().any(|(path, _)| name_of(path) == link);
    release.libraries().into_values().find(|it| has_link && it.name().starts_with(&link))
}

/// Those that the trial's users most likely include come first.
fn headers(release: &Unpacked, trial: &Trial) -> String {
    let name = trial.name.trim_start_matches("lib").to_lowercase();
    let mut headers: Vec<&Path> =
        release.headers().filter(|path| release.holder(path) == Some(trial.package)).collect();
    headers.sort_by_cached_key(|path| {
        let (stem, end) = name_of(path).rsplit_once('.').unwrap_or((name_of(path), "h"));
        let stem = stem.trim_start_matches("lib").to_lowercase();
        let is_near = name.starts_with(&stem) || stem.starts_with(&name);
        (!end.starts_with(['h', 'H']), stem != name, !is_near, path.components().count())
    });
    let mut room = ROOM;
    let lines = headers.into_iter().map(|path| shown(path) + "\n");
    lines
        .take_while(|line| room.checked_sub(line.len()).map(|left| room = left).is_some())
        .collect()
}
