//! Writes the config table by table, and lists what was found and what is left to do.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use debwright_base::error::{Diagnostic, ErrorKind, ResultExt};
use debwright_base::secret::redact;
use debwright_base::stop::Stop;
use debwright_deb::{Requirement, needed_epoch, system};
use debwright_git::{LocalClone, aside_branch};
use debwright_job::build::BuildSystem;
use debwright_model::ProjectName;
use debwright_model::config::build::Build;
use debwright_model::config::package::Packager;
use debwright_model::config::source::{is_path, local_path};
use debwright_model::config::values::Person;
use debwright_model::version::header::VersionFile;
use debwright_model::version::{BaseVersion, Number};
use nix::unistd::{User, gethostname, getuid};

use super::base::{self, FoundBase};
use super::debian::DebianDirectory;
use super::facts::BuildFacts;
use super::names::{self, Names};
use super::number::{self, FoundHeader};
use super::toolchain::{self, Toolchain};
use super::{about, build, module};

/// A drafted config, with notes for the user.
#[derive(Default)]
pub struct Draft {
    /// The contents of the config file.
    pub text: String,
    /// What was detected, one item per finding.
    pub found: Vec<String>,
    /// What the user still has to do.
    pub to_do: Vec<String>,
    /// The value of `build.packages`.
    pub packages: Vec<String>,
}

impl Draft {
    /// Drafts the config for a clone.
    ///
    /// `version_url` names the repository with the build number's header, if that is not this one.
    /// `packager` overrides the choice of what makes the packages.
    pub fn of(
        clone: &LocalClone,
        version_url: Option<&str>,
        packager: Option<Packager>,
        stop: &Stop,
    ) -> Result<Self> {
        let name = names::project(clone);
        let debian = match packager {
            None | Some(Packager::Debian) => DebianDirectory::read(clone)?,
            Some(_) => None,
        };
        let detected = if debian.is_some() { Packager::Debian } else { Packager::Debwright };
        let packager = packager.unwrap_or(detected);
        let module = module::name(clone);
        let system = if module.is_some() { None } else { build::find(clone) };
        let dir = system.as_ref().map_or(Path::new(""), |(dir, _)| dir);
        let names = Names::of(clone, dir);
        let exists = |path: &Path| clone.has(&dir.join(path));
        if packager != detected {
            BuildSystem::detect(&Build::default(), packager, &exists)
                .with_kind(ErrorKind::Usage)?;
        }
        let facts = match (&debian, &system) {
            (None, Some((dir, system))) => Some(build::read(clone, dir, *system, &names)?),
            _ => None,
        };
        let uses_cpack = facts.as_ref().is_some_and(|facts| facts.uses_cpack);

        let scratch = tempfile::tempdir()?;
        let version_clone =
            version_url.map(|url| download(url, scratch.path(), stop)).transpose()?;
        let header_clone = version_clone.as_ref().unwrap_or(clone);
        let header = number::find(header_clone);
        if let Some(url) = version_url
            && header.is_none()
        {
            let message = format!(
                "no header in {} defines a build number, such as `#define BUILD_NUMBER 12`",
                redact(url)
            );
            bail!(Diagnostic::new(message).cli_hint(
                "leave out --version-url, and then set version.url, file and macro yourself"
            ));
        }

        let mut draft = Self::default();
        draft.line("# Paths are relative to this file. Run `debwright check` to test the config.");
        draft.line(&format!("\n[project.{name}]\n# schedule = \"0 3 * * *\""));
        draft.table(&name, "source");
        draft.write_remote(clone);

        draft.table(&name, "version");
        if let Some(version_clone) = &version_clone {
            draft.write_remote(version_clone);
        }
        let base = draft.write_version(clone, dir, &names, header.as_ref());
        let base = base.or_else(|| base_in_header(header_clone, header.as_ref()?));

        draft.table(&name, "commit");
        draft.write_landing(header_clone, &name, header.as_ref(), stop)?;

        draft.table(&name, "build");
        let mut toolchain = Toolchain::default();
        match (&debian, system.as_ref().zip(facts)) {
            (Some(debian), _) => draft.write_debian_build(debian),
            (None, Some(((dir, system), mut facts))) => {
                if packager == Packager::CPack {
                    facts.tools.extend(["dpkg-dev", "file"]);
                }
                toolchain = Toolchain::find(&mut facts);
                draft.write_build(clone, dir, *system, facts, &toolchain, stop);
                draft.write_toolchain(&toolchain);
            }
            (None, None) if let Some(module) = &module => {
                draft.line(&format!("run = {}", module::staging_commands(module)));
                draft.found.push(format!("it is the source of the DKMS module {module}"));
            }
            (None, None) => {
                draft.line("# run = [\"./build.sh\", \"./install.sh \\\"$DESTDIR\\\"\"]");
                draft.to_do.push("set build.run: no build system was recognised".to_owned());
            }
        }

        draft.table(&name, "package");
        draft.write_packager(clone, packager, uses_cpack);
        draft.write_maintainer(clone);
        if packager == Packager::Debwright {
            let kind = if module.is_some() { "kernel module" } else { "library" };
            draft.write_description(clone, dir, &name, kind);
        }
        draft.write_supersede();
        draft.write_external(&toolchain);
        if let Some(base) = base {
            draft.write_epoch(&names, debian.as_ref(), &base, stop);
        }

        if toolchain.has_gpu_code {
            draft.table(&name, "verify");
            draft.write_gpu_tests();
        }
        Ok(draft)
    }

    fn line(&mut self, line: &str) {
        self.text += &format!("{line}\n");
    }

    fn table(&mut self, project: &ProjectName, table: &str) {
        self.line(&format!("\n[project.{project}.{table}]"));
    }

    fn key(&mut self, key: &str, value: impl Into<toml::Value>) {
        self.line(&format!("{key} = {}", value.into()));
    }

    /// Writes `url` and `branch`. If the clone has no origin, its own directory is the URL.
    fn write_remote(&mut self, clone: &LocalClone) {
        self.key("url", clone.origin.clone().unwrap_or_else(|| clone.top.display().to_string()));
        match &clone.branch {
            Some(branch) => self.key("branch", branch.as_str()),
            None => self.to_do.push(
                "set source.branch: without it, the remote's default branch is released. This \
                 clone is not on one of the remote's branches, so its version and files may \
                 differ"
                    .to_owned(),
            ),
        }
        let url = clone.origin.as_deref().and_then(|url| url::Url::parse(url).ok());
        if url.is_some_and(|url| url.password().is_some()) {
            self.to_do.push(
                "the config contains the password from the remote's URL; do not commit it, or \
                 use url = { file = \"…\" }"
                    .to_owned(),
            );
        }
    }

    /// Writes the keys for the header and for `base`.
    ///
    /// Returns the base version if it comes from a tag or a file, and not from the header's macros.
    fn write_version(
        &mut self,
        clone: &LocalClone,
        dir: &Path,
        names: &Names,
        header: Option<&FoundHeader>,
    ) -> Option<BaseVersion> {
        if let Some(FoundHeader { file, build, revision, .. }) = header {
            self.key("file", &*file.to_string_lossy());
            self.key("macro", build.as_str());
            if let Some(revision) = revision {
                self.key("revision_macro", revision.as_str());
            }
            self.found.push(format!("the build number is {build} in {}", file.display()));
        }
        if let Some(macros) = header.and_then(|header| header.base.as_ref()) {
            self.line(&format!("base = {{ macros = {} }}", toml::Value::from(macros.to_vec())));
            self.found.push(format!("the version is in {}", macros.join(", ")));
            return None;
        }

        let quote = |text: &str| toml::Value::from(text).to_string();
        let found = base::find(clone, dir, names);
        match &found {
            Some((FoundBase::Tag(pattern), version)) => {
                self.line(&format!("base = {{ tag = {} }}", quote(pattern.as_str())));
                self.found.push(format!("the version is {version}, from the tags {pattern}"));
            }
            Some((FoundBase::File(file, pattern), version)) => {
                let file = file.to_string_lossy();
                self.line(&format!(
                    "base = {{ file = {}, pattern = {} }}",
                    quote(&file),
                    quote(pattern)
                ));
                self.found.push(format!("the version is {version}, from {file}"));
            }
            None => {
                self.line(
                    "base = \"\"  # the library's version, such as \"1.2.0\", or { tag = \
                     \"v{version}\" }",
                );
                let remark =
                    if clone.is_shallow { " (a shallow clone lacks older tags)" } else { "" };
                self.to_do.push(format!(
                    "set version.base: no tag or file gives the library's version{remark}"
                ));
            }
        }
        found.map(|(_, version)| version)
    }

    /// Writes `land`, after testing whether the repository that gets the bump accepts a push.
    fn write_landing(
        &mut self,
        clone: &LocalClone,
        name: &ProjectName,
        header: Option<&FoundHeader>,
        stop: &Stop,
    ) -> Result<()> {
        let aside = aside_branch(&name.main_line())?;
        // Git refuses a push to a branch that is checked out in a work tree.
        let origin = clone.origin.as_deref().and_then(local_path);
        let is_checked_out = origin.is_some_and(|directory| directory.join(".git").exists());
        let (land, explanation) = if !clone.can_push(&aside, stop) {
            ("local", "a test push failed, so numbers and tags stay on this machine".to_owned())
        } else if header.is_some() && !is_checked_out {
            ("push", "each release pushes a tag, and a commit to your branch".to_owned())
        } else {
            ("aside", format!("each release pushes a tag, and a commit to the branch {aside}"))
        };
        self.line(&format!("land = \"{land}\"  # one of push, aside, local or review"));
        self.found.push(format!("{explanation}; commit.land changes this"));
        Ok(())
    }

    /// Writes the keys of the `build` table that follow from the build files.
    fn write_build(
        &mut self,
        clone: &LocalClone,
        dir: &Path,
        system: BuildSystem,
        facts: BuildFacts,
        toolchain: &Toolchain,
        stop: &Stop,
    ) {
        let mut summary = format!("it builds with {system}");
        if !dir.as_os_str().is_empty() {
            self.key("dir", &*dir.to_string_lossy());
            summary += &format!(" in {}", dir.display());
        }
        self.key("args", facts.args);
        if facts.has_tests {
            if toolchain.has_gpu_code {
                self.line("# test = true");
                summary += "; its tests stay off, since a build has no GPU (build.test)";
            } else if let Some(file) = build::test_with_network(clone) {
                self.line("# test = true");
                summary += &format!(
                    "; its tests stay off, since {} mentions 127.0.0.1 (build.test)",
                    file.display()
                );
            } else {
                self.line("test = true  # tests have no network, and a failure stops the release");
                summary += ", and runs its tests";
            }
        }
        self.found.push(summary);

        let mut packages: BTreeSet<_> = facts.tools.into_iter().map(str::to_owned).collect();
        for (requirement, package) in Requirement::packages(&facts.requirements, stop) {
            if let Some(package) = package {
                packages.insert(package);
            } else {
                self.to_do.push(format!(
                    "the build asks for {requirement}; install the package that provides it, and \
                     add the package to build.packages"
                ));
            }
        }
        self.packages = packages.into_iter().collect();
        self.key("packages", self.packages.clone());

        let required: Vec<_> = self.packages.iter().map(String::as_str).collect();
        let missing = system::missing_on_host(&required);
        if !missing.is_empty() {
            self.to_do.push(format!(
                "install the build packages: sudo apt install {}",
                missing.join(" ")
            ));
        }
        if facts.downloads {
            self.to_do.push(
                "the build downloads something, but builds have no network; turn the download \
                 off in build.args, or set build.network"
                    .to_owned(),
            );
        }
    }

    /// Describes the build of a project with a `debian/` directory, which needs no keys.
    fn write_debian_build(&mut self, debian: &DebianDirectory) {
        self.line(
            "# debian/rules builds the project, and debian/control names the packages for that.",
        );
        self.packages = debian.build_packages();
        if debian.has_unmet_dependency() {
            self.to_do.push(
                "install the build packages: sudo apt install fakeroot && sudo apt build-dep ./"
                    .to_owned(),
            );
        }
    }

    /// Writes `from`, if the project has packaging of its own.
    fn write_packager(&mut self, clone: &LocalClone, packager: Packager, uses_cpack: bool) {
        let finding = match packager {
            Packager::Debian => "dpkg-buildpackage makes the packages from debian/",
            Packager::CPack => "CPack makes the packages, with the project's settings",
            Packager::Debwright => return self.note_unused_packaging(clone, uses_cpack),
        };
        self.key("from", packager.as_str());
        self.found.push(format!("{finding}; remove package.from to have debwright make them"));
        if packager == Packager::CPack && !uses_cpack {
            let item =
                "make sure that the build reaches include(CPack), if need be with build.args";
            self.to_do.push(item.to_owned());
        }
    }

    fn note_unused_packaging(&mut self, clone: &LocalClone, uses_cpack: bool) {
        if clone.files.iter().any(|file| file.starts_with("debian")) {
            let finding = "debian/ is not used; that requires package.from, debian/control and \
                debian/rules";
            self.found.push(finding.to_owned());
        } else if uses_cpack {
            self.line("# from = \"cpack\"");
            self.found.push("it has CPack settings; to use them, set package.from".to_owned());
        }
    }

    /// Writes the keys that expose tools outside the system's directories to the sandbox.
    fn write_toolchain(&mut self, toolchain: &Toolchain) {
        if !toolchain.read_only.is_empty() {
            self.key("read_only", as_strings(&toolchain.read_only));
        }
        if let Some(path) = toolchain.search_path() {
            self.key("env.PATH", path);
            let programs = as_strings(&toolchain.programs).join(", ");
            self.found.push(format!("it uses {programs} (build.read_only, build.env)"));
        }
        for compiler in &toolchain.missing {
            self.to_do.push(format!(
                "the build needs {compiler}; add its package to build.packages, or put it on \
                 your PATH, delete this config and run `init` again"
            ));
        }
    }

    /// Writes `external`, which lists the libraries that no package provides.
    fn write_external(&mut self, toolchain: &Toolchain) {
        if !toolchain.external.is_empty() {
            let sonames: Vec<String> = toolchain.external.iter().cloned().collect();
            self.found.push(format!(
                "clients must have {} from their own driver or toolkit (package.external)",
                sonames.join(", ")
            ));
            self.key("external", sonames);
        }
    }

    /// Writes `epoch` if the distribution has the same library in a higher version, or if the
    /// project's changelog has an epoch.
    fn write_epoch(
        &mut self,
        names: &Names,
        debian: Option<&DebianDirectory>,
        base: &BaseVersion,
        stop: &Stop,
    ) {
        let own_epoch = debian.and_then(|debian| debian.version.as_ref()?.epoch());
        let exact_names = debian.map_or(&[][..], |debian| &debian.control.packages);
        let first_version =
            Number::parse(&format!("{base}+1")).and_then(|number| number.debian(own_epoch).ok());
        if let Some(version) = first_version
            && let Some((epoch, package)) = needed_epoch(names.all(), exact_names, &version, stop)
        {
            self.line(&format!("epoch = {epoch}  # an epoch can never be lowered"));
            self.to_do.push(format!(
                "check the version before you release: package.epoch is set to {epoch}, because \
                 apt would otherwise prefer the distribution's {package}, and an epoch can never \
                 be lowered"
            ));
        } else if let Some(epoch) = own_epoch {
            self.line(&format!("epoch = {epoch}  # from debian/changelog"));
        }
    }

    /// Gives the smoke tests access to the host's GPUs. The tests themselves are left to the user.
    fn write_gpu_tests(&mut self) {
        self.line("# run = [\"example-info\"]  # smoke tests, run with the packages installed");
        let devices = toolchain::gpu_devices();
        if !devices.is_empty() {
            self.key("devices", as_strings(&devices));
            self.found.push("smoke tests in verify.run get this machine's GPU".to_owned());
        }
        if let Some(directory) = toolchain::driver_directory() {
            self.key("read_only", as_strings([&directory]));
        }
    }

    fn write_maintainer(&mut self, clone: &LocalClone) {
        let user = clone.user.clone().filter(|user| user.parse::<Person>().is_ok());
        if user.is_none() {
            self.to_do.push(
                "set package.maintainer: git's config has no valid user.name and user.email"
                    .to_owned(),
            );
        }
        self.key("maintainer", user.unwrap_or_else(local_user));
    }

    /// Writes the description, homepage and licence of the packages. `kind` is a noun for the
    /// project, such as "library".
    fn write_description(
        &mut self,
        clone: &LocalClone,
        dir: &Path,
        name: &ProjectName,
        kind: &str,
    ) {
        let summary = about::summary(clone, dir);
        if summary.is_none() {
            self.to_do.push("write package.description: the build files have none".to_owned());
        }
        let summary = summary.unwrap_or_else(|| format!("{name} {kind}"));
        let details = about::introduction(clone)
            .filter(|text| text.trim_end_matches('.') != summary)
            .unwrap_or_else(|| format!("Built and packaged from the {name} repository."));
        self.key("description", format!("{summary}\n{}", wrapped(&details)));

        if let Some(url) = about::homepage(clone, dir) {
            self.key("homepage", url.as_str());
        }
        match about::licences(clone, dir)[..] {
            [] => self.to_do.push("add a licence, or name it in package.license_file".to_owned()),
            [only] => self.key("license_file", &*only.to_string_lossy()),
            _ => self
                .line("# The packages include every licence file in the source's top directory."),
        }
    }

    fn write_supersede(&mut self) {
        self.line(
            "supersede = true  # replace the distribution's packages of this library, if any",
        );
        self.found.push(
            "if the distribution has this library too, your packages replace its packages; \
             package.supersede changes this"
                .to_owned(),
        );
    }
}

fn as_strings<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<String> {
    paths.into_iter().map(|path| path.display().to_string()).collect()
}

/// Reads the base version from the header's major, minor and patch macros.
fn base_in_header(clone: &LocalClone, header: &FoundHeader) -> Option<BaseVersion> {
    let file = VersionFile { path: &header.file, bytes: &clone.bytes(&header.file)? };
    let [major, minor, patch] = header.base.as_ref()?.each_ref().map(|name| file.read(name).ok());
    Some(BaseVersion::new(major?, minor?, patch?))
}

/// Clones the repository that `--version-url` names into the directory.
fn download(url: &str, directory: &Path, stop: &Stop) -> Result<LocalClone> {
    let url =
        if is_path(url) { std::path::absolute(url)?.display().to_string() } else { url.to_owned() };
    LocalClone::download(&url, directory, stop)
        .with_context(|| format!("cannot read {} (--version-url)", redact(&url)))
}

/// Makes up a maintainer from the user name and the host name, as Debian's own tools do.
fn local_user() -> String {
    let user = User::from_uid(getuid()).ok().flatten();
    let user = user.map_or("nobody".to_owned(), |user| user.name);
    let host = gethostname().unwrap_or("localhost".into());
    format!("{user} <{user}@{}>", host.to_string_lossy())
}

/// Wraps the text into lines that are short enough for apt to show in full.
fn wrapped(text: &str) -> String {
    let mut lines = Vec::<String>::new();
    for word in text.split(' ') {
        match lines.last_mut().filter(|line| line.len() + word.len() < 76) {
            Some(line) => *line += &format!(" {word}"),
            None => lines.push(word.to_owned()),
        }
    }
    lines.join("\n")
}
