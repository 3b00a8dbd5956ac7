//! The config's text, table by table, with what was found and what is left to do.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use debwright_base::secret::redact;
use debwright_base::stop::Stop;
use debwright_deb::{Requirement, system};
use debwright_git::{LocalClone, aside_branch};
use debwright_job::build::BuildSystem;
use debwright_model::ProjectName;
use debwright_model::config::source::{is_path, local_path};
use debwright_model::config::values::Person;
use debwright_model::version::header::HeaderFile;
use debwright_model::version::{BaseVersion, Number};

use super::base::{self, FoundBase};
use super::names::{self, Names};
use super::number::{self, FoundHeader};
use super::reading::Reading;
use super::toolchain::{self, Toolchain};
use super::{about, build};

#[derive(Default)]
pub struct Draft {
    pub text: String,
    pub found: Vec<String>,
    pub to_do: Vec<String>,
    /// `build.packages`.
    pub packages: Vec<String>,
}

impl Draft {
    pub fn of(clone: &LocalClone, version_url: Option<&str>, stop: &Stop) -> Result<Self> {
        let (name, system) = (names::project(clone), build::find(clone));
        let dir = system.as_ref().map_or(Path::new(""), |(dir, _)| dir);
        let names = Names::of(clone, dir);
        let directory = tempfile::tempdir()?;
        let other = version_url.map(|url| download(url, directory.path(), stop)).transpose()?;
        let holder = other.as_ref().unwrap_or(clone);
        let header = number::find(holder);
        if let (Some(url), None) = (version_url, &header) {
            bail!(
                "no header in {} defines a build number, such as `#define BUILD_NUMBER 12`; leave --version-url out, and then set version.url, file and macro",
                redact(url)
            );
        }

        let mut draft = Self::default();
        draft.line("# Relative paths start at this file. `debwright check` tests it.");
        draft.line(&format!("\n[project.{name}]\n# schedule = \"0 3 * * *\""));
        draft.table(&name, "source");
        draft.address(clone);
        draft.table(&name, "version");
        other.iter().for_each(|other| draft.address(other));
        let base = draft.version(clone, dir, &names, header.as_ref());
        let base = base.or_else(|| base_in_header(holder, header.as_ref()?));
        draft.table(&name, "commit");
        draft.landing(holder, &name, header.is_some(), stop)?;
        draft.table(&name, "build");
        let mut toolchain = Toolchain::default();
        match &system {
            Some((dir, system)) => {
                let mut reading = build::read(clone, dir, *system, &names);
                toolchain = Toolchain::find(&mut reading);
                draft.build(clone, dir, *system, reading, &toolchain, stop);
                draft.toolchain(&toolchain);
            }
            None => {
                draft.line("# run = [\"./build.sh\", \"./install.sh \\\"$DESTDIR\\\"\"]");
                draft.to_do.push("set build.run: no build system was recognised".to_owned());
            }
        }
        draft.table(&name, "package");
        draft.package(clone, dir, &name);
        draft.external(&toolchain);
        if let Some(base) = base {
            draft.epoch(&names, &base, stop);
        }
        if toolchain.has_gpu_code {
            draft.table(&name, "verify");
            draft.gpu_tests();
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

    /// A clone with no origin is its own source.
    fn address(&mut self, clone: &LocalClone) {
        self.key("url", clone.origin.clone().unwrap_or_else(|| clone.top.display().to_string()));
        match &clone.branch {
            Some(branch) => self.key("branch", branch.as_str()),
            None => self.to_do.push(
                "set source.branch, or the remote's default branch is released: this clone is on none of its branches, so its version and files may differ".to_owned(),
            ),
        }
        let url = clone.origin.as_deref().and_then(|url| url::Url::parse(url).ok());
        if url.is_some_and(|url| url.password().is_some()) {
            self.to_do.push(
                "the config holds the password from the remote's URL; don't commit it, or use url = { file = \"…\" }".to_owned(),
            );
        }
    }

    /// Returns the base version, unless the header has it.
    fn version(
        &mut self,
        clone: &LocalClone,
        dir: &Path,
        names: &Names,
        header: Option<&FoundHeader>,
    ) -> Option<BaseVersion> {
        if let Some(FoundHeader { file, build, revision, .. }) = header {
            self.key("file", &*file.to_string_lossy());
            self.key("macro", build.as_str());
            revision.iter().for_each(|name| self.key("revision_macro", name.as_str()));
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
            Some((FoundBase::Tag(form), version)) => {
                self.line(&format!("base = {{ tag = {} }}", quote(form.as_str())));
                self.found.push(format!("the version is {version}, from the tags {form}"));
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
                self.line("base = \"\"  # the library's version, such as \"1.2.0\", or { tag = \"v{version}\" }");
                let hint =
                    if clone.is_shallow { " (a shallow clone lacks older tags)" } else { "" };
                self.to_do.push(format!(
                    "set version.base: no tag or file tells the library's version{hint}"
                ));
            }
        }
        found.map(|(_, version)| version)
    }

    fn landing(
        &mut self,
        holder: &LocalClone,
        name: &ProjectName,
        has_header: bool,
        stop: &Stop,
    ) -> Result<()> {
        let aside = aside_branch(name)?;
        // Git takes no push onto the branch of a work tree.
        let origin = holder.origin.as_deref().and_then(local_path);
        let is_checked_out = origin.is_some_and(|directory| directory.join(".git").exists());
        let (land, what) = match (holder.can_push(&aside, stop), has_header && !is_checked_out) {
            (false, _) => (
                "local",
                "no push got through, so numbers and tags stay on this machine".to_owned(),
            ),
            (true, false) => {
                ("aside", format!("a release pushes its number to the branch {aside}, and a tag"))
            }
            (true, true) => {
                ("push", "a release pushes its number onto the branch, and a tag".to_owned())
            }
        };
        self.line(&format!("land = \"{land}\"  # push, aside, local or review"));
        self.found.push(format!("{what} (commit.land)"));
        Ok(())
    }

    fn build(
        &mut self,
        clone: &LocalClone,
        dir: &Path,
        system: BuildSystem,
        reading: Reading,
        toolchain: &Toolchain,
        stop: &Stop,
    ) {
        let mut words = format!("it builds with {system}");
        if !dir.as_os_str().is_empty() {
            self.key("dir", &*dir.to_string_lossy());
            words += &format!(" in {}", dir.display());
        }
        self.key("args", reading.args);
        if reading.has_tests && toolchain.has_gpu_code {
            self.line("# test = true");
            words += "; its tests stay off, since a build has no GPU (build.test)";
        } else if let Some(file) =
            reading.has_tests.then(|| build::test_with_network(clone)).flatten()
        {
            self.line("# test = true");
            words += &format!(
                "; its tests stay off, since {} seems to need a network (build.test)",
                file.display()
            );
        } else if reading.has_tests {
            self.line("test = true  # they run with no network, and a failure stops the release");
            words += ", and runs its tests";
        }
        self.found.push(words);
        let mut packages = BTreeSet::from_iter(reading.tools.into_iter().map(str::to_owned));
        for (requirement, package) in Requirement::packages(&reading.requirements, stop) {
            match package {
                Some(package) => drop(packages.insert(package)),
                None => self.to_do.push(format!("the build asks for {requirement}; install its package, and add that to build.packages")),
            }
        }
        self.packages = packages.into_iter().collect();
        self.key("packages", self.packages.clone());
        let wanted = Vec::from_iter(self.packages.iter().map(String::as_str));
        if let missing @ [_, ..] = &system::missing_here(&wanted)[..] {
            self.to_do.push(format!(
                "install the build packages: sudo apt install {}",
                missing.join(" ")
            ));
        }
        if reading.downloads {
            self.to_do.push("the build downloads something, and has no network; turn that off in build.args, or set build.network".to_owned());
        }
    }

    fn toolchain(&mut self, toolchain: &Toolchain) {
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
                "the build needs {compiler}; add its package to build.packages, or put it on your PATH, delete this config and run `init` again"
            ));
        }
    }

    fn external(&mut self, toolchain: &Toolchain) {
        if !toolchain.external.is_empty() {
            let sonames: Vec<String> = toolchain.external.iter().cloned().collect();
            self.found.push(format!(
                "clients must have {} from their own driver or toolkit (package.external)",
                sonames.join(", ")
            ));
            self.key("external", sonames);
        }
    }

    fn epoch(&mut self, names: &Names, base: &BaseVersion, stop: &Stop) {
        let first = Number::parse(&format!("{base}+1")).and_then(|number| number.debian(None).ok());
        if let Some((epoch, rival)) =
            first.and_then(|first| debwright_deb::needed_epoch(names.all(), &first, stop))
        {
            self.line(&format!("epoch = {epoch}  # it can never be lowered"));
            self.found.push(format!(
                "the distribution has {rival}, which apt would prefer to ours without an epoch (package.epoch)"
            ));
        }
    }

    /// Gives the smoke tests this machine's GPUs. Only the user knows what the tests are.
    fn gpu_tests(&mut self) {
        self.line("# run = [\"example-info\"]  # smoke tests, with the packages installed");
        let devices = toolchain::gpu_devices();
        if !devices.is_empty() {
            self.key("devices", as_strings(&devices));
            self.found.push("smoke tests in verify.run get this machine's GPU".to_owned());
        }
        if let Some(directory) = toolchain::driver_directory() {
            self.key("read_only", as_strings([&directory]));
        }
    }

    fn package(&mut self, clone: &LocalClone, dir: &Path, name: &ProjectName) {
        let user = clone.user.clone().filter(|user| user.parse::<Person>().is_ok());
        if user.is_none() {
            self.to_do
                .push("set package.maintainer: git knows no name and address of yours".to_owned());
        }
        self.key("maintainer", user.unwrap_or_else(local_user));
        let summary = about::summary(clone, dir);
        if summary.is_none() {
            self.to_do.push("write package.description: the build files have none".to_owned());
        }
        let summary = summary.unwrap_or_else(|| format!("{name} library"));
        let more = about::introduction(clone).filter(|text| text.trim_end_matches('.') != summary);
        let more =
            more.unwrap_or_else(|| format!("Built and packaged from the {name} repository."));
        self.key("description", format!("{summary}\n{}", wrapped(&more)));
        about::homepage(clone, dir).iter().for_each(|url| self.key("homepage", url.as_str()));
        self.line(
            "supersede = true  # if the distribution has this library too, ours takes its place",
        );
        match about::licences(clone, dir)[..] {
            [] => self.to_do.push("add a licence, or name it in package.license_file".to_owned()),
            [only] => self.key("license_file", &*only.to_string_lossy()),
            _ => self.line("# The packages get every licence file at the top of the source."),
        }
    }
}

fn as_strings<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<String> {
    paths.into_iter().map(|path| path.display().to_string()).collect()
}

fn base_in_header(clone: &LocalClone, header: &FoundHeader) -> Option<BaseVersion> {
    let file = HeaderFile { path: &header.file, bytes: &clone.bytes(&header.file)? };
    let [major, minor, patch] = header.base.as_ref()?.each_ref().map(|name| file.read(name).ok());
    Some(BaseVersion::new(major?, minor?, patch?))
}

fn download(url: &str, directory: &Path, stop: &Stop) -> Result<LocalClone> {
    let url =
        if is_path(url) { std::path::absolute(url)?.display().to_string() } else { url.to_owned() };
    LocalClone::download(&url, directory, stop)
        .with_context(|| format!("cannot read {} (--version-url)", redact(&url)))
}

/// As Debian's own tools name a maintainer whom they know nothing of.
fn local_user() -> String {
    let user = nix::unistd::User::from_uid(nix::unistd::getuid()).ok().flatten();
    let user = user.map_or("nobody".to_owned(), |user| user.name);
    let host = nix::unistd::gethostname().unwrap_or("localhost".into());
    format!("{user} <{user}@{}>", host.to_string_lossy())
}

/// In lines that apt shows whole.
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
