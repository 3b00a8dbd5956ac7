//! Whether what a package's files name is there once it is installed with only its Depends, and
//! whether they name a directory of the build.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use debwright_base::fs;
use debwright_base::text::shell_quote;
use debwright_deb::system::Database;
use debwright_model::Architecture;
use debwright_payload::layout::link_target;
use debwright_payload::references::{Kind, Reference};
use debwright_payload::relocate::{is_read_by_tools, mentions};
use debwright_payload::tree::{self, is_under_any, name_of};

use super::findings::Findings;
use super::inspection::Inspection;
use super::maintainer_scripts;
use super::script::Script;
use super::system::Universe;
use super::unpacked::DEBUG;
use super::words::shown;

const MAX_TEXT: u64 = 16 << 20;

pub fn gate(inspection: &Inspection) -> Result<Findings> {
    let release = inspection.new;
    let universe = Universe::new(release, inspection.system);
    let present: Vec<_> =
        (0..release.packages.len()).map(|index| universe.comes_with(index)).collect();
    let mut contents = Contents { inspection, present, found: Findings::default() };
    contents.architectures();
    contents.references();
    contents.texts()?;
    contents.found.facts.push(
        "every path that the files refer to exists, and none is a build directory".to_owned(),
    );
    contents.found.add(maintainer_scripts::check_syntax(inspection)?);
    Ok(contents.found)
}

struct Contents<'a> {
    inspection: &'a Inspection<'a>,
    /// For each package, the names of all that are installed with it.
    present: Vec<BTreeSet<&'a str>>,
    found: Findings,
}

/// Where a path leads.
struct Destination {
    /// Our packages with a link on the way, or with the file itself.
    packages: BTreeSet<usize>,
    /// The file, if it is the system's.
    outside: Option<PathBuf>,
}

impl<'a> Contents<'a> {
    fn name(&self, package: usize) -> &'a str {
        &self.inspection.new.packages[package].deb.name
    }

    fn architectures(&mut self) {
        for object in &self.inspection.new.objects {
            let directory =
                object.path.iter().find_map(|it| Architecture::of_directory(it.to_str()?));
            if let (Some(directory), Some(own)) = (directory, object.elf.architecture)
                && directory != own
                && !is_under_any(&object.path, &[own.triplet])
            {
                self.found.fault(format!("directory of {}", object.name()), format!(
                    "{} is for {}, but lies in the directory for {}; name the cross compiler as CC in build.env, or install to {}",
                    shown(&object.path), own.name, directory.name, own.triplet
                ));
            }
        }
    }

    fn follow(&self, path: &Path) -> Option<Destination> {
        let Inspection { new: release, system, .. } = *self.inspection;
        let packages = RefCell::new(BTreeSet::new());
        let end = tree::resolve(path, |path| match release.holder(path) {
            Some(package) => {
                packages.borrow_mut().insert(package);
                release.links.get(path).cloned()
            }
            None => std::fs::read_link(system.directory.join(path)).ok(),
        })?;
        // These are made while a system runs.
        let is_made = ["dev", "proc", "sys", "run", "var", "etc/alternatives"]
            .iter()
            .any(|it| end.starts_with(it));
        let is_ours = release.place(&end).symlink_metadata().is_ok();
        let outside = (!is_ours && !is_made).then_some(end);
        let is_there = outside
            .as_ref()
            .is_none_or(|end| system.directory.join(end).exists() || system.fetches(end));
        is_there.then(|| Destination { packages: packages.into_inner(), outside })
    }

    fn references(&mut self) {
        let Inspection { new: release, system, .. } = *self.inspection;
        let mut outward = Vec::new();
        for reference in release.references.iter().filter(|it| !it.from.starts_with(DEBUG)) {
            let Some(user) = release.holder(&reference.from) else { continue };
            let (key, package) = (format!("named by {}", shown(&reference.from)), self.name(user));
            let fact =
                format!("{} in {package} names {}", shown(&reference.from), reference.written);
            let found = reference
                .candidates(&release.linker_directories)
                .iter()
                .find_map(|path| self.follow(path));
            let Some(Destination { packages, outside }) = found else {
                let text = format!(
                    "{fact}, which is not there; ship it, correct the path, or depend on the package that has it"
                );
                if self.is_vital(reference) {
                    self.found.fault(key, text)
                } else {
                    self.found.warn(text)
                }
                continue;
            };
            if let Some(&owner) =
                packages.iter().find(|it| !self.present[user].contains(self.name(**it)))
            {
                let text = format!(
                    "{fact}, which is in {}, and {package} does not depend on that; add it to `depends`, or move a file with `files`",
                    self.name(owner)
                );
                // A package that only serves the other one is never used alone.
                if self.present[owner].contains(package) && reference.kind != Kind::Manifest {
                    self.found.warn(text)
                } else {
                    self.found.fault(key, text)
                }
            }
            if let Some(path) = outside
                && reference.written != "/bin/sh"
            {
                outward.push((path, user, fact, reference));
            }
        }
        let Some(Ok(database)) = (!outward.is_empty()).then(|| Database::open(system.directory))
        else {
            return;
        };
        let owners = database.owners(&outward.iter().map(|(path, ..)| path.clone()).collect());
        for (path, user, fact, reference) in outward {
            let Some(owners) = owners.get(&path) else { continue };
            if !owners.iter().any(|owner| self.present[user].contains(owner.as_str())) {
                let text = format!("{fact}, which is in {}; add that to its `depends`", owners[0]);
                if reference.kind == Kind::Program && self.is_vital(reference) {
                    self.found.fault(format!("named by {}", shown(&reference.from)), text);
                } else {
                    self.found.warn(text);
                }
            }
        }
    }

    /// Whether a client fails without it. A link to a document, or the interpreter of a script
    /// that is only an example or a helper, may be optional.
    fn is_vital(&self, reference: &Reference) -> bool {
        let request = self.inspection.request;
        let target = Path::new("/").join(link_target(&reference.from, reference.written.as_ref()));
        let is_from_build = request
            .staging_directories
            .iter()
            .chain(request.build_directories)
            .any(|it| target.starts_with(it));
        is_from_build
            || reference.kind == Kind::Manifest
            || (reference.kind == Kind::Program
                && is_under_any(&reference.from, &["bin", "sbin", "systemd"]))
            || (reference.kind == Kind::Link && name_of(&reference.from).contains(".so"))
    }

    fn texts(&mut self) -> Result<()> {
        let Inspection { new: release, request, .. } = *self.inspection;
        let headers: BTreeSet<&Path> = release.headers().collect();
        let with_staging = self.files_with(request.staging_directories)?;
        let is_link_for_developers = |path: &&PathBuf| {
            name_of(path).ends_with(".so")
                && release
                    .libraries()
                    .keys()
                    .any(|it| it.starts_with(&format!("{}.", name_of(path))))
        };
        let links: Vec<_> = release.links.keys().filter(is_link_for_developers).collect();
        for (path, package) in
            release.files().filter(|(path, _)| !release.links.contains_key(*path))
        {
            let mode = release.place(path).metadata()?.permissions().mode();
            let is_read = is_read_by_tools(path, mode & 0o111 != 0);
            let has_staging = with_staging.contains(path);
            let is_code = release.objects.iter().any(|object| object.path == path);
            if !(has_staging || is_read && !is_code) {
                continue;
            }
            let bytes =
                fs::read_limited(&release.place(path), MAX_TEXT).ok().filter(|it| !it.contains(&0));
            let text = String::from_utf8_lossy(bytes.as_deref().unwrap_or_default());
            let (file, cure) =
                (shown(path), "have the build write the installed path, without DESTDIR");
            let directories = request
                .staging_directories
                .iter()
                .chain(request.build_directories.iter().filter(|_| is_read));
            let named = directories
                .filter_map(|directory| directory.to_str())
                .find_map(|directory| line_with(&text, directory));
            match named {
                Some(line) if is_read || headers.contains(path) => {
                    self.found.fault(
                        format!("build path in {file}"),
                        format!("{file} names a directory of the build: `{line}`; {cure}"),
                    );
                }
                Some(_) => self.found.warn(format!("{file} names the staging directory; {cure}")),
                None if has_staging && bytes.is_none() && !name_of(path).ends_with(".a") => {
                    self.found.warn(format!("{file} holds the path of the staging directory; if it looks for files there, {cure}"));
                }
                None => {}
            }
            for link in links.iter().filter(|_| {
                release.references.iter().all(|it| it.from != path || it.kind != Kind::Manifest)
            }) {
                let owner = release.holder(link).map_or("", |owner| self.name(owner));
                if !self.present[package].contains(owner)
                    && line_with(&text, name_of(link)).is_some()
                {
                    self.found.warn(format!(
                        "{file} names {}, which only {owner} has; have it name the SONAME",
                        name_of(link)
                    ));
                }
            }
        }
        Ok(())
    }

    /// The files that hold one of these paths. grep needs no memory for a file of any size.
    fn files_with(&mut self, directories: &[PathBuf]) -> Result<BTreeSet<PathBuf>> {
        let patterns: String =
            directories.iter().map(|directory| format!(" -e {}", shell_quote(directory))).collect();
        let mut script = Script::default();
        let id = script.listing(&format!(
            "cd {}; grep -rlF{patterns} . || [ $? = 1 ]",
            shell_quote(&self.inspection.new.tree)
        ));
        let transcript = self.inspection.run(&script, self.inspection.host)?;
        self.found
            .gaps
            .extend(transcript.failure(id).map(|why| format!("the search for build paths {why}")));
        let paths = transcript.output(id).map(|line| tree::normalise(line.as_ref()));
        Ok(paths.filter(|path| !path.starts_with(DEBUG)).collect())
    }
}

/// The first line that names this path, unless as a comment or in a record of the compiler's flags.
fn line_with<'a>(text: &'a str, path: &str) -> Option<&'a str> {
    let is_comment = |line: &str| {
        let is_directive =
            ["#!", "#define", "#include"].iter().any(|it| line.replace(' ', "").starts_with(it));
        ["#", "//", "/*", "* ", "dnl "].iter().any(|it| line.starts_with(it)) && !is_directive
    };
    let names_it =
        |line: &&str| mentions(line, path).any(|at| !line[..at].ends_with("prefix-map="));
    let line = text.lines().map(str::trim).filter(names_it).find(|line| !is_comment(line))?;
    Some(&line[..line.floor_char_boundary(200)])
}
