//! The `develop` gate: builds a test program with each pkg-config module, CMake package and static
//! library of a release. `develop.sh` does the building.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use debwright_base::error::Diagnostic;
use debwright_base::fs;
use debwright_base::text::{join_truncated, shell_quote};
use debwright_deb::system::Database;
use debwright_payload::cmake;
use debwright_payload::pkgconfig::{Module, module_name};
use debwright_payload::tree::{directory_of, is_under_any, name_of, normalise};
use itertools::Itertools;

use super::DEVELOP;
use super::external::toolkit_environment;
use super::findings::Findings;
use super::inspection::Inspection;
use super::script::{Script, StepId, Transcript, search_path, with_quoted_output};
use super::system::Universe;
use super::unpacked::{Object, PackageFilter, Unpacked};
use super::wording::installed_path;

const PROGRAM: &str = include_str!("develop.sh");

// The exit statuses of `develop.sh`.
const PASSED: u8 = 0;
const FAULT: u8 = 1;
const WARNING: u8 = 2;
const UNTESTED: u8 = 3;

/// The list of headers is part of a command's argument, which the kernel limits to 128 KiB.
const MAX_HEADER_LIST_BYTES: usize = 32 << 10;
/// Prefixes of the names of the packages that are installed together with a compiler.
const COMPILER_DEPENDENCIES: [&str; 7] = [
    "libc6-dev",
    "linux-libc-dev",
    "libgcc-",
    "libstdc++-",
    "libcrypt-dev",
    "libclang-",
    "libc++-",
];

/// One run of `develop.sh`.
struct TestCase {
    /// The index of the package that contains the tested file.
    package: usize,
    /// What is tested, such as "the CMake package kite".
    title: String,
    /// The name that the relevant headers are probably named after.
    name: String,
    /// The pkg-config module that links a static library. It is empty in all other cases.
    module: String,
    arguments: Vec<String>,
}

/// The steps that this gate has added to a script.
pub(crate) struct DevelopTest<'a> {
    inspection: &'a Inspection<'a>,
    cases: Vec<(TestCase, StepId)>,
}

impl<'a> DevelopTest<'a> {
    /// Returns the findings for a release without development files.
    pub(crate) fn nothing_to_test() -> Findings {
        Findings::skipped(
            "the packages contain no pkg-config module, CMake package or static library",
        )
    }

    /// Whether the gate runs and has anything to test in the selected packages.
    pub(crate) fn has_work(inspection: &Inspection, is_tested: PackageFilter) -> bool {
        inspection.runs(DEVELOP)
            && test_cases(inspection.new).iter().any(|case| is_tested(case.package))
    }

    /// Adds the test to a script that sees the packages' files at their installed paths. Each step
    /// starts with the shell lines in `preamble`.
    pub(crate) fn add(
        script: &mut Script,
        inspection: &'a Inspection,
        preamble: &str,
        is_tested: PackageFilter,
    ) -> Self {
        let release = inspection.new;
        let modules = search_path(Path::new("/"), &release.pkg_config_directories());
        let prefixes = search_path(Path::new("/"), &release.dependency_prefixes);
        let toolkit = toolkit_environment(inspection.request.sandbox);
        let external = shell_quote(release.external.sonames().join(" "));

        let mut cases = Vec::new();
        for case in test_cases(release) {
            if !inspection.runs(DEVELOP) || !is_tested(case.package) {
                continue;
            }
            let headers = shell_quote(header_list(release, &case));
            let module = shell_quote(&case.module);
            let arguments = case.arguments.iter().map(shell_quote).join(" ");
            let step = script.add_listing_step(&format!(
                "{preamble}\n\
                 {toolkit}external={external}\n\
                 export PKG_CONFIG_PATH={modules} CMAKE_PREFIX_PATH={prefixes}\n\
                 headers={headers} module={module}\n\
                 set -- {arguments}\n\
                 {PROGRAM}"
            ));
            cases.push((case, step));
        }
        Self { inspection, cases }
    }

    /// Reads the results of the steps. Returns `None` if there was nothing to test.
    pub(crate) fn findings(&self, transcript: &Transcript) -> Option<Findings> {
        if self.cases.is_empty() {
            return None;
        }
        let mut findings = Findings::default();
        let mut working = Vec::new();
        for (case, step) in &self.cases {
            let title = &case.title;
            let lines: Vec<_> = transcript.output(*step).collect();
            let status = transcript.get(*step).and_then(|step| step.status);
            match (status, reason_in(&lines)) {
                (Some(PASSED), _) => {
                    working.push(title.clone());
                    if let Some(problem) = self.undeclared_dependency(case, included_in(&lines)) {
                        findings.warn(problem);
                    }
                }
                (Some(FAULT), Some(reason)) => findings.fail_if_new(
                    title.clone(),
                    Diagnostic::new(format!("cannot build a test program with {title}: {reason}"))
                        .hint("fix the installed file, or add it to package.exclude"),
                ),
                (Some(WARNING), Some(reason)) => {
                    findings.warn(format!("{title} may not work: {reason}"));
                }
                (Some(UNTESTED), Some(reason)) => {
                    findings.gaps.push(format!("{title} was not tested: {reason}"));
                }
                _ => {
                    let failure = transcript.failure(*step).unwrap_or_default();
                    findings.fail(format!("the test of {title} {failure}"));
                }
            }
        }

        if !working.is_empty() {
            let working = join_truncated(&working, ", ");
            findings.facts.push(format!("a test program builds with {working}"));
        }
        let Inspection { new, old, .. } = *self.inspection;
        if new.headers().next().is_none() && old.headers().next().is_some() {
            findings.warn(
                Diagnostic::new("the packages contain no headers, but the earlier release did")
                    .hint("make the build install the headers"),
            );
        }
        Some(findings)
    }

    /// Reports an included header whose package is not a declared dependency. The test system has
    /// all build dependencies, so the compiler finds such a header there but not on a client.
    fn undeclared_dependency(
        &self,
        case: &TestCase,
        mut included: BTreeSet<PathBuf>,
    ) -> Option<Diagnostic> {
        let Inspection { new: release, system, .. } = *self.inspection;
        included.retain(|path| release.owner_of(path).is_none());
        let owners_by_path = Database::open(system.directory).ok()?.owners(&included);
        let declared = Universe::new(release, system).installed_with(case.package);
        let is_on_client = |name: &String| {
            declared.contains(name.as_str())
                || COMPILER_DEPENDENCIES.iter().any(|prefix| name.starts_with(prefix))
        };
        let (path, owners) =
            owners_by_path.iter().find(|(_, owners)| !owners.iter().any(is_on_client))?;

        let package = release.packages[case.package].name();
        let owner = owners.first()?;
        let message = format!(
            "the headers of {package} include {}, but {package} does not depend on {owner}",
            installed_path(path)
        );
        Some(Diagnostic::new(message).hint(format!("add {owner} to the `depends` of {package}")))
    }
}

/// Returns the reason that `develop.sh` has printed, with the tool output that follows it.
fn reason_in(lines: &[&String]) -> Option<String> {
    lines.iter().enumerate().find_map(|(index, line)| {
        let reason = line.strip_prefix("reason: ")?;
        Some(with_quoted_output(reason, lines[index + 1..].iter().copied()))
    })
}

/// Returns the files that the test program has included, according to `develop.sh`.
fn included_in(lines: &[&String]) -> BTreeSet<PathBuf> {
    let paths = lines.iter().filter_map(|line| line.strip_prefix("uses "));
    paths.map(|path| normalise(path.as_ref())).collect()
}

/// A pkg-config module of the release.
struct PackagedModule<'a> {
    name: &'a str,
    path: &'a Path,
    package: usize,
}

fn test_cases(release: &Unpacked) -> Vec<TestCase> {
    let modules: Vec<_> = testable_files(release)
        .filter_map(|(path, package)| {
            Some(PackagedModule { name: module_name(path)?, path, package })
        })
        .collect();

    let mut cases: Vec<_> = modules.iter().map(|module| module_case(release, module)).collect();
    for (name, directory) in cmake::packages(testable_files(release).map(|(path, _)| path)) {
        cases.extend(cmake_case(release, name, directory));
    }
    for (path, package) in testable_files(release) {
        if !release.links.contains_key(path) && is_on_link_path(release, path) {
            cases.extend(static_library_case(release, path, package, &modules));
        }
    }
    cases
}

/// Returns the release's files and their packages, without documentation and examples.
fn testable_files(release: &Unpacked) -> impl Iterator<Item = (&Path, usize)> {
    release.files().filter(|(path, _)| !is_under_any(path, &["doc", "examples"]))
}

fn module_case(release: &Unpacked, module: &PackagedModule) -> TestCase {
    let name = module.name;
    let soname = shared_library(release, name.trim_start_matches("lib")).map_or("", Object::name);
    TestCase {
        package: module.package,
        title: format!("the pkg-config module {name}"),
        name: name.into(),
        module: String::new(),
        arguments: ["module", name, soname].map(String::from).to_vec(),
    }
}

fn cmake_case(release: &Unpacked, name: &str, directory: &Path) -> Option<TestCase> {
    let (_, package) = testable_files(release).find(|(path, _)| directory_of(path) == directory)?;
    let spellings = [name.to_owned(), name.trim_start_matches("lib").to_lowercase()];
    let library =
        spellings.into_iter().find(|spelling| shared_library(release, spelling).is_some());
    Some(TestCase {
        package,
        title: format!("the CMake package {name}"),
        name: name.into(),
        module: String::new(),
        arguments: vec![
            "package".into(),
            name.into(),
            installed_path(directory),
            installed_path(cmake::prefix_of(directory)),
            library.unwrap_or_default(),
        ],
    })
}

/// Returns `None` if the file is not a static library.
fn static_library_case(
    release: &Unpacked,
    path: &Path,
    package: usize,
    modules: &[PackagedModule],
) -> Option<TestCase> {
    let name = name_of(path).strip_prefix("lib")?.strip_suffix(".a")?;
    let module = modules.iter().find(|module| {
        let text = fs::read_lossy(&release.on_disk(module.path)).unwrap_or_default();
        Module::parse(module.path, &text).libraries("Libs").any(|library| library == name)
    });

    let mut arguments = vec![
        "archive".into(),
        installed_path(path),
        format!("-L{}", installed_path(directory_of(path))),
    ];
    // Without a module, the shared library of the same name shows which libraries to link.
    if let Some(shared) = shared_library(release, name) {
        let sonames = shared.elf.needed.iter().filter(|soname| !soname.starts_with("ld-"));
        arguments.extend(sonames.map(|soname| format!("-l:{soname}")));
    }
    Some(TestCase {
        package,
        title: format!("the static library {}", name_of(path)),
        name: name.into(),
        module: module.map_or("", |module| module.name).to_owned(),
        arguments,
    })
}

/// Whether a file is in a directory that users link from. An archive in a private directory may be
/// for another processor, or may be the static form of a plugin.
fn is_on_link_path(release: &Unpacked, path: &Path) -> bool {
    let directory = directory_of(path);
    let is_top_level_lib = ["lib", "lib64"].contains(&name_of(directory))
        && !is_under_any(directory, &["lib", "share"]);
    let is_multiarch =
        name_of(directory).contains("-linux-") && name_of(directory_of(directory)) == "lib";
    is_top_level_lib
        || release.linker_directories.iter().any(|searched| searched == directory)
        || is_multiarch
}

/// Returns the shared library that `-lNAME` links.
fn shared_library<'a>(release: &'a Unpacked, name: &str) -> Option<&'a Object> {
    let link = format!("lib{name}.so");
    if !release.files().any(|(path, _)| name_of(path) == link) {
        return None;
    }
    release.libraries().into_values().find(|library| library.name().starts_with(&link))
}

/// Lists the headers of the tested package, one to a line. The headers that users most likely
/// include come first.
fn header_list(release: &Unpacked, case: &TestCase) -> String {
    let name = case.name.trim_start_matches("lib").to_lowercase();
    let mut headers: Vec<&Path> =
        release.headers().filter(|path| release.owner_of(path) == Some(case.package)).collect();
    headers.sort_by_cached_key(|path| {
        let (stem, extension) = name_of(path).rsplit_once('.').unwrap_or((name_of(path), "h"));
        let stem = stem.trim_start_matches("lib").to_lowercase();
        let is_similar = name.starts_with(&stem) || stem.starts_with(&name);
        (!extension.starts_with(['h', 'H']), stem != name, !is_similar, path.components().count())
    });

    let mut list = String::new();
    for path in headers {
        let line = installed_path(path) + "\n";
        if list.len() + line.len() > MAX_HEADER_LIST_BYTES {
            break;
        }
        list += &line;
    }
    list
}
