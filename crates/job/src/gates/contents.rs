//! The `contents` gate: checks that every path which a packaged file refers to exists once the
//! package and its Depends are installed, and that no file refers to a build directory.

use std::cell::RefCell;
use std::collections::BTreeSet;

use std::path::{Path, PathBuf};

use anyhow::Result;
use debwright_base::error::Diagnostic;
use debwright_base::fs;
use debwright_base::text::shell_quote;
use debwright_deb::interpreters;
use debwright_deb::system::Database;
use debwright_model::Architecture;
use debwright_payload::layout::link_target;
use debwright_payload::opened;
use debwright_payload::references::{Kind, Reference};
use debwright_payload::relocate::{is_read_by_tools, mentions};
use debwright_payload::tree::{self, is_under_any, name_of};
use itertools::Itertools;

use super::findings::Findings;
use super::inspection::Inspection;
use super::maintainer_scripts;
use super::script::Script;
use super::system::Universe;
use super::unpacked::DEBUG_DIRECTORY;
use super::wording::installed_path;

const MAX_TEXT_BYTES: u64 = 16 << 20;
/// The contents of these directories are created while a system runs.
const RUNTIME_DIRECTORIES: [&str; 6] = ["dev", "proc", "sys", "run", "var", "etc/alternatives"];
const BUILD_PATH_HINT: &str = "make the build write the installed path, without DESTDIR";

/// Runs the gate, which includes the syntax check of the maintainer scripts.
pub(crate) fn gate(inspection: &Inspection) -> Result<Findings> {
    let release = inspection.new;
    let universe = Universe::new(release, inspection.system);
    let installed_with =
        (0..release.packages.len()).map(|index| universe.installed_with(index)).collect();
    let mut checker = Checker { inspection, installed_with, findings: Findings::default() };
    checker.check_architectures();
    checker.check_references();
    checker.check_text_files()?;
    checker.check_opened_libraries()?;

    let mut findings = checker.findings;
    findings.facts.push(
        "every path that the files refer to exists, and none is a build directory".to_owned(),
    );
    findings.merge(maintainer_scripts::check_syntax(inspection)?);
    Ok(findings)
}

struct Checker<'a> {
    inspection: &'a Inspection<'a>,
    /// For each of the release's packages, the names of all packages that are installed with it.
    installed_with: Vec<BTreeSet<&'a str>>,
    findings: Findings,
}

/// Where a path leads once its links are resolved.
struct Destination {
    /// The release's packages that contain the file or a link on the way to it.
    packages: BTreeSet<usize>,
    /// The file, if it belongs to the system and not to the release.
    system_file: Option<PathBuf>,
}

/// A reference that leads out of the release, to a file of the system.
struct SystemReference<'a> {
    reference: &'a Reference,
    /// The index of the package that contains the reference.
    package: usize,
    system_file: PathBuf,
}

impl<'a> Checker<'a> {
    fn name(&self, package: usize) -> &'a str {
        self.inspection.new.packages[package].name()
    }

    /// Finds objects that are installed in the multiarch directory of another architecture.
    fn check_architectures(&mut self) {
        for object in &self.inspection.new.objects {
            let of_directory = object
                .path
                .iter()
                .find_map(|component| Architecture::of_directory(component.to_str()?));
            if let (Some(of_directory), Some(of_object)) = (of_directory, object.elf.architecture)
                && of_directory != of_object
                && !is_under_any(&object.path, &[of_object.triplet])
            {
                let problem = Diagnostic::new(format!(
                    "{} is for {}, but is in the directory for {}",
                    installed_path(&object.path),
                    of_object.name,
                    of_directory.name
                ))
                .hint(format!(
                    "set CC in build.env to the cross compiler, or install the file under {}",
                    of_object.triplet
                ));
                self.findings.fail_if_new(format!("directory of {}", object.name()), problem);
            }
        }
    }

    /// Resolves a path as a client would. Returns `None` if the path would not exist there.
    fn resolve(&self, path: &Path) -> Option<Destination> {
        let Inspection { new: release, system, .. } = *self.inspection;
        let packages = RefCell::new(BTreeSet::new());
        let resolved = tree::resolve(path, |path| match release.owner_of(path) {
            Some(package) => {
                packages.borrow_mut().insert(package);
                release.links.get(path).cloned()
            }
            None => std::fs::read_link(system.directory.join(path)).ok(),
        })?;
        let packages = packages.into_inner();

        let is_created_at_runtime =
            RUNTIME_DIRECTORIES.iter().any(|directory| resolved.starts_with(directory));
        let is_packaged = release.on_disk(&resolved).symlink_metadata().is_ok();
        if is_packaged || is_created_at_runtime {
            Some(Destination { packages, system_file: None })
        } else if system.directory.join(&resolved).exists() || system.fetches(&resolved) {
            Some(Destination { packages, system_file: Some(resolved) })
        } else {
            None
        }
    }

    /// Checks that each reference leads to a file that is installed with the referring package.
    fn check_references(&mut self) {
        let release = self.inspection.new;
        let mut system_references = Vec::new();
        for reference in &release.references {
            if reference.from.starts_with(DEBUG_DIRECTORY) {
                continue;
            }
            let Some(package) = release.owner_of(&reference.from) else { continue };
            let candidates = reference.candidates(&release.linker_directories);
            let Some(destination) = candidates.iter().find_map(|path| self.resolve(path)) else {
                self.report_missing_target(reference, package);
                continue;
            };
            self.check_target_in_release(reference, package, &destination.packages);
            if let Some(system_file) = destination.system_file
                && reference.written != "/bin/sh"
            {
                system_references.push(SystemReference { reference, package, system_file });
            }
        }
        self.check_targets_on_system(system_references);
    }

    /// Returns the start of a message about a reference.
    fn describe(&self, reference: &Reference, package: usize) -> String {
        let file = installed_path(&reference.from);
        format!("{file} in {} refers to {}", self.name(package), reference.written)
    }

    fn report_missing_target(&mut self, reference: &Reference, package: usize) {
        // Without managed roots, the interpreter's package may not be available for the test.
        let interpreter = interpreters::package_of(&reference.written);
        let mut dependencies = self.inspection.new.packages[package].file.dependencies();
        if dependencies.any(|relation| Some(relation.name()) == interpreter) {
            return;
        }
        let subject = self.describe(reference, package);
        let problem = Diagnostic::new(format!("{subject}, which does not exist"))
            .hint("ship the missing file, correct the path, or depend on the package that has it");
        if self.is_essential(reference) {
            self.findings.fail_if_new(fault_key(reference), problem);
        } else {
            self.findings.warn(problem);
        }
    }

    /// Checks that `package` depends on each of `owners`, which the reference leads through.
    fn check_target_in_release(
        &mut self,
        reference: &Reference,
        package: usize,
        owners: &BTreeSet<usize>,
    ) {
        let is_installed = |owner: usize| self.installed_with[package].contains(self.name(owner));
        let Some(&owner) = owners.iter().find(|&&owner| !is_installed(owner)) else { return };

        let subject = self.describe(reference, package);
        let package_name = self.name(package);
        let owner_name = self.name(owner);
        let problem = Diagnostic::new(format!(
            "{subject}, which is in {owner_name}, but {package_name} does not depend on \
             {owner_name}"
        ))
        .hint(format!(
            "add {owner_name} to the `depends` of {package_name}, or use `files` to put both \
             files into one package"
        ));
        // If the owner depends on this package, this package only supports the owner and is never
        // used alone.
        if self.installed_with[owner].contains(package_name) && reference.kind != Kind::Manifest {
            self.findings.warn(problem);
        } else {
            self.findings.fail_if_new(fault_key(reference), problem);
        }
    }

    /// Checks that each referring package depends on a package that owns the system's file.
    fn check_targets_on_system(&mut self, references: Vec<SystemReference>) {
        if references.is_empty() {
            return;
        }
        let Ok(database) = Database::open(self.inspection.system.directory) else { return };
        let files = references.iter().map(|reference| reference.system_file.clone()).collect();
        let owners_by_file = database.owners(&files);

        for SystemReference { reference, package, system_file } in references {
            let Some(owners) = owners_by_file.get(&system_file) else { continue };
            if owners.iter().any(|owner| self.installed_with[package].contains(owner.as_str())) {
                continue;
            }
            let subject = self.describe(reference, package);
            let package_name = self.name(package);
            let owner = &owners[0];
            let problem = Diagnostic::new(format!(
                "{subject}, which is in {owner}, but {package_name} does not depend on {owner}"
            ))
            .hint(format!("add {owner} to the `depends` of {package_name}"));
            if reference.kind == Kind::Program && self.is_essential(reference) {
                self.findings.fail_if_new(fault_key(reference), problem);
            } else {
                self.findings.warn(problem);
            }
        }
    }

    /// Whether the package is broken without the reference's target. A link to a document may be
    /// optional, and so may the interpreter of an example or an auxiliary script.
    fn is_essential(&self, reference: &Reference) -> bool {
        let request = self.inspection.request;
        let target = Path::new("/").join(link_target(&reference.from, reference.written.as_ref()));
        let points_into_build = request
            .staging_directories
            .iter()
            .chain(request.build_directories)
            .any(|directory| target.starts_with(directory));
        points_into_build
            || reference.kind == Kind::Manifest
            || (reference.kind == Kind::Program
                && is_under_any(&reference.from, &["bin", "sbin", "libexec", "systemd"]))
            || (reference.kind == Kind::Link && name_of(&reference.from).contains(".so"))
    }

    /// Searches the packaged files for build directories and for development links.
    fn check_text_files(&mut self) -> Result<()> {
        let Inspection { new: release, request, .. } = *self.inspection;
        let headers: BTreeSet<&Path> = release.headers().collect();
        let with_staging_path = self.files_containing(request.staging_directories)?;
        let development_links = self.development_links();

        for (path, package) in release.files() {
            if release.links.contains_key(path) {
                continue;
            }
            let is_tool_input = is_read_by_tools(path, release.modes[path] & 0o111 != 0);
            let has_staging_path = with_staging_path.contains(path);
            let is_object = release.objects.iter().any(|object| object.path == path);
            let is_relevant = has_staging_path || (is_tool_input && !is_object);
            if !is_relevant {
                continue;
            }

            let content = read_text(&release.on_disk(path));
            let text = content.as_deref().unwrap_or_default();
            let build_directories = if is_tool_input { request.build_directories } else { &[] };
            let offending_line = request
                .staging_directories
                .iter()
                .chain(build_directories)
                .filter_map(|directory| directory.to_str())
                .find_map(|directory| line_mentioning(text, directory));

            let file = installed_path(path);
            match offending_line {
                Some(line) if is_tool_input || headers.contains(path) => self.findings.fail_if_new(
                    format!("build path in {file}"),
                    Diagnostic::new(format!("{file} refers to a build directory: `{line}`"))
                        .hint(BUILD_PATH_HINT),
                ),
                Some(_) => self.findings.warn(
                    Diagnostic::new(format!("{file} refers to the staging directory"))
                        .hint(BUILD_PATH_HINT),
                ),
                None if has_staging_path && content.is_none() && !name_of(path).ends_with(".a") => {
                    let message = format!("{file} contains the path of the staging directory");
                    let hint = format!("if {file} looks for files there, {BUILD_PATH_HINT}");
                    self.findings.warn(Diagnostic::new(message).hint(hint));
                }
                None => {}
            }
            self.check_development_links(path, package, text, &development_links);
        }
        Ok(())
    }

    /// Checks that a development link which compiled code opens is installed with that code.
    fn check_opened_libraries(&mut self) -> Result<()> {
        let release = self.inspection.new;
        let links = self.development_links();
        if links.is_empty() {
            return Ok(());
        }
        for object in &release.objects {
            let names = opened::library_names(&release.on_disk(&object.path))?;
            let text = names.iter().join("\n");
            self.check_development_links(&object.path, object.package, &text, &links);
        }
        Ok(())
    }

    /// Returns the unversioned links to public libraries, such as `libkite.so`.
    fn development_links(&self) -> Vec<&'a PathBuf> {
        let release = self.inspection.new;
        let is_development_link = |path: &&PathBuf| {
            let name = name_of(path);
            let prefix = format!("{name}.");
            name.ends_with(".so")
                && release.libraries().keys().any(|soname| soname.starts_with(&prefix))
        };
        release.links.keys().filter(is_development_link).collect()
    }

    /// Warns if a file's text refers to a development link that is not installed with the file.
    fn check_development_links(
        &mut self,
        path: &Path,
        package: usize,
        text: &str,
        links: &[&PathBuf],
    ) {
        let release = self.inspection.new;
        // `check_references` covers manifests.
        let is_manifest = release
            .references
            .iter()
            .any(|reference| reference.from == path && reference.kind == Kind::Manifest);
        if is_manifest {
            return;
        }
        for link in links {
            let name = name_of(link);
            let owner = release.owner_of(link).map_or("", |owner| self.name(owner));
            if !self.installed_with[package].contains(owner)
                && line_mentioning(text, name).is_some()
            {
                let file = installed_path(path);
                self.findings.warn(
                    Diagnostic::new(format!("{file} refers to {name}, which only {owner} has"))
                        .hint(format!("use the library's SONAME in place of {name}")),
                );
            }
        }
    }

    /// Returns the packaged files that contain one of these paths. This uses grep, which can search
    /// a file of any size without loading it.
    fn files_containing(&mut self, directories: &[PathBuf]) -> Result<BTreeSet<PathBuf>> {
        let patterns: String =
            directories.iter().map(|directory| format!(" -e {}", shell_quote(directory))).collect();
        let mut script = Script::default();
        let step = script.add_listing_step(&format!(
            "cd {}; grep -rlF{patterns} . || [ $? = 1 ]",
            shell_quote(&self.inspection.new.tree)
        ));
        let transcript = self.inspection.run_script(&script, self.inspection.host)?;
        if let Some(failure) = transcript.failure(step) {
            self.findings.gaps.push(format!("the search for build paths {failure}"));
        }
        let paths = transcript.output(step).map(|line| tree::normalise(line.as_ref()));
        Ok(paths.filter(|path| !path.starts_with(DEBUG_DIRECTORY)).collect())
    }
}

fn fault_key(reference: &Reference) -> String {
    format!("named by {}", installed_path(&reference.from))
}

/// Reads a text file. Returns `None` if the file is binary, too large or unreadable.
fn read_text(path: &Path) -> Option<String> {
    let bytes = fs::read_limited(path, MAX_TEXT_BYTES).ok()?;
    (!bytes.contains(&0)).then(|| String::from_utf8_lossy(&bytes).into_owned())
}

/// Returns the first line that mentions a path. Comments and recorded compiler flags do not count.
fn line_mentioning<'a>(text: &'a str, path: &str) -> Option<&'a str> {
    let mentions_path =
        |line: &str| mentions(line, path).any(|offset| !line[..offset].ends_with("prefix-map="));
    let line = text.lines().map(str::trim).find(|line| mentions_path(line) && !is_comment(line))?;
    Some(&line[..line.floor_char_boundary(200)])
}

fn is_comment(line: &str) -> bool {
    let compact = line.replace(' ', "");
    let is_directive =
        ["#!", "#define", "#include"].iter().any(|prefix| compact.starts_with(prefix));
    ["#", "//", "/*", "* ", "dnl "].iter().any(|prefix| line.starts_with(prefix)) && !is_directive
}
