//! The `modules` gate: builds each DKMS module with the real dkms, against each kernel's headers.
//!
//! The result comes from `dkms status`, because dpkg succeeds even if nothing has been built.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result};
use debwright_base::error::Diagnostic;
use debwright_base::fs;
use debwright_base::text::shell_quote;
use debwright_deb::installer::UNPACK_FUNCTION;
use debwright_deb::system::{self, Database};
use debwright_deb::{PackageFile, Unresolved, Vendor};
use debwright_model::config::root::PackageSpec;
use debwright_model::config::verify::Verify;
use debwright_model::{Architecture, PackageInfo};
use debwright_payload::dkms::{self, Module};
use debwright_payload::layout::unaliased;
use debwright_payload::tree::normalise;
use debwright_sandbox::no_emulation;
use itertools::Itertools;

use super::findings::Findings;
use super::inspection::Inspection;
use super::install_command;
use super::script::{Script, StepId, Transcript};
use super::system::Universe;

const FIX_HINT: &str = "make the module's source support this kernel, or list the kernels that \
    you support in verify.kernels";

/// Makes dkms work in `/tmp`, with the sources in the unpacked release `$1`.
const PRIVATE_TREES: &str = r#"mkdir -p /tmp/dkms /tmp/modules
trees="--dkmstree /tmp/dkms --installtree /tmp/modules --sourcetree $1/usr/src""#;

/// Prints the first errors of a failed build. `$1` is the module's directory in dkms's tree.
const PRINT_ERRORS: &str = r#"log=$1/build/make.log
[ ! -f "$log" ] || grep -m 6 -E 'error|ERROR|\*\*\*' "$log" || tail -n 6 "$log""#;

/// Whether a package contains the source of a module.
pub fn has_module(package: &PackageInfo) -> bool {
    package.dependencies().any(|relation| relation.name() == "dkms")
}

/// Returns the header packages that modules are built against.
pub fn kernel_headers(
    settings: &Verify,
    vendor: Vendor,
    architecture: &Architecture,
) -> Vec<PackageSpec> {
    if settings.kernels.is_empty() {
        vendor.kernel_headers(architecture).into_iter().collect()
    } else {
        settings.kernels.clone()
    }
}

/// Runs the gate.
pub(crate) fn gate(inspection: &Inspection) -> Result<Findings> {
    let release = inspection.new;
    let mut test = ModuleTest {
        inspection,
        modules: Vec::new(),
        packages: BTreeSet::new(),
        findings: Findings::default(),
    };
    let universe = Universe::new(release, inspection.system);
    for (path, package) in release.files().filter(|(path, _)| dkms::is_config(path)) {
        match Module::new(path, &fs::read_lossy(&release.on_disk(path)).unwrap_or_default()) {
            Ok(module) => test.modules.push(module),
            Err(error) => test.findings.fail(Diagnostic::of(&error)),
        }
        test.packages.extend(universe.closure(package));
    }
    if test.packages.is_empty() {
        return Ok(Findings::skipped("the packages contain no DKMS module"));
    }

    let sandbox = inspection.request.sandbox;
    match sandbox.target.architecture() {
        Some(_) if !sandbox.environment.runs_programs() => {
            let problem = no_emulation().context("the modules cannot be built");
            test.findings.fail(problem.hint("use an executor of the target's architecture"));
        }
        Some(architecture) => {
            let vendor = Vendor::of_system(inspection.system.directory);
            let headers = kernel_headers(inspection.request.settings, vendor, architecture);
            if headers.is_empty() {
                let message = format!("{} has no usual kernel", architecture.name);
                test.findings.fail(Diagnostic::new(message).hint("set verify.kernels"));
            }
            for package in headers {
                test.with_downloaded_headers(&package)?;
            }
        }
        None => test.with_installed_headers()?,
    }
    Ok(test.findings)
}

struct ModuleTest<'a> {
    inspection: &'a Inspection<'a>,
    modules: Vec<Module>,
    /// The indexes of the modules' packages and of their dependencies.
    packages: BTreeSet<usize>,
    findings: Findings,
}

impl ModuleTest<'_> {
    /// Installs the packages in a root that has the files of this header package.
    fn with_downloaded_headers(&mut self, headers: &PackageSpec) -> Result<()> {
        let request = self.inspection.request;
        let environment = &request.sandbox.environment;
        let downloads = match request.archive.download_kernel_headers(headers) {
            Ok(files) => files,
            Err(error) => {
                let Unresolved(reason) = error.downcast()?;
                let message = format!("the distribution cannot install {headers}:\n  {reason}");
                self.findings.fail(Diagnostic::new(message).hint("correct verify.kernels"));
                return Ok(());
            }
        };
        // A native layer already has the compiler, which takes longest to install.
        let root = match request.sandbox.target.foreign() {
            Some(_) => environment.client_root().context("the target has no base root")?,
            None => environment.build_root(),
        };
        let installed = system::installed(root);
        let directory = request.scratch.join("kernel");
        fs::remove_tree(&directory)?;
        fs::create_dir(&directory, 0o755)?;
        let mut kernels = BTreeSet::new();
        for file in downloads {
            let package = PackageFile::open(&file)?;
            // Listing a package's files is slow, and the common part has no link to a build.
            if package.name.contains("headers") && !package.name.contains("-common") {
                let paths = package.files(request.stop)?;
                kernels.extend(paths.iter().filter_map(|path| kernel_with_build_link(path)));
            }
            if installed.iter().all(|other| other.name != package.name) {
                std::fs::copy(&file, directory.join(format!("{}.deb", package.name)))?;
            }
        }
        if kernels.is_empty() {
            self.findings.fail(no_headers_in(headers));
            return Ok(());
        }

        // The headers are only unpacked, because installing them may require a bootable kernel.
        let unpack = "for deb in kernel/*.deb; do unpack \"$deb\" --skip-old-files; done; ldconfig";
        self.install_and_build(root, &format!("{UNPACK_FUNCTION}\n{unpack}"), &kernels)
    }

    /// Builds with the headers that the host or the prebuilt root has.
    fn with_installed_headers(&mut self) -> Result<()> {
        let Inspection { request, system, new: release, host, .. } = *self.inspection;
        let is_host = request.sandbox.environment.is_host();
        let missing = |package: &str| {
            let hint = if is_host {
                format!("install {package}, or set `distributions` to have debwright download it")
            } else {
                format!("add {package} to root.packages, and run `debwright root create`")
            };
            let message = format!("the modules cannot be built: {} lacks {package}", system.name);
            Diagnostic::new(message).hint(hint)
        };
        let kernels = match self.installed_kernels()? {
            Ok(kernels) if kernels.is_empty() => {
                let usual = kernel_headers(
                    request.settings,
                    Vendor::of_system(system.directory),
                    Architecture::host(),
                );
                self.findings
                    .fail(missing(usual.first().map_or("kernel headers", PackageSpec::name)));
                return Ok(());
            }
            Ok(kernels) => kernels,
            Err(package) => {
                self.findings.fail(missing(package.name()));
                return Ok(());
            }
        };
        if !system.directory.join("usr/sbin/dkms").exists() {
            self.findings.fail(missing("dkms"));
            return Ok(());
        }
        if !is_host {
            return self.install_and_build(system.directory, "", &kernels);
        }

        let setup =
            format!("set -- {}\n{PRIVATE_TREES}", shell_quote(host.work().join(&release.tree)));
        let mut script = Script::default();
        let build = |kernel: &str, Module { name, version }: &Module| {
            format!(
                "{setup}\nmodule=\"$trees -m {name} -v {version} -k {kernel}\"\n\
                 dkms build $module --kernelsourcedir /lib/modules/{kernel}/build || :\n\
                 dkms status $module | grep ': built' && exit\n\
                 set -- /tmp/dkms/{name}/{version}\n{PRINT_ERRORS}\nexit 1"
            )
        };
        let steps = self.add_builds(&mut script, &kernels, build);
        let transcript = self.inspection.run_script(&script, host)?;
        self.judge(&steps, &transcript);
        Ok(())
    }

    /// Returns the kernels that the system has headers for, or a configured package that it lacks.
    fn installed_kernels(&self) -> Result<Result<BTreeSet<String>, &PackageSpec>> {
        let Inspection { request, system, new: release, .. } = *self.inspection;
        let universe = Universe::new(release, system);
        let mut packages = BTreeSet::new();
        for wanted in &request.settings.kernels {
            match universe.packages.iter().position(|package| package.name == wanted.name()) {
                Some(index) => packages.extend(universe.closure(index)),
                None => return Ok(Err(wanted)),
            }
        }
        if packages.is_empty() {
            packages.extend(0..universe.packages.len());
        }
        let database = Database::open(system.directory)?;
        let headers = packages.into_iter().map(|index| universe.packages[index]);
        let mut kernels = BTreeSet::new();
        for package in headers.filter(|package| package.name.contains("headers")) {
            let list = database.file_list(package);
            let paths = list.lines().map(|line| normalise(line.as_ref()));
            kernels.extend(paths.filter_map(|path| kernel_with_build_link(&path)));
        }
        Ok(Ok(kernels))
    }

    /// Runs `setup` in a throw-away copy of `root`, and installs the packages there. Each module is
    /// then built as it would be on the installation of each kernel.
    fn install_and_build(
        &mut self,
        root: &Path,
        setup: &str,
        kernels: &BTreeSet<String>,
    ) -> Result<()> {
        let Inspection { request, new: release, host, .. } = *self.inspection;
        release.copy_package_files()?;
        let mut script = Script::default();
        let install = install_command::install(release, &|index| self.packages.contains(&index));
        let install_step = script.add_step(&format!("{setup}\n{install}"));
        let build = |kernel: &str, Module { name, version }: &Module| {
            format!(
                "is_installed() {{ dkms status -m {name} -v {version} -k {kernel} | \
                     grep ': installed'; }}\n\
                 is_installed && exit\n\
                 [ -n \"$(dkms status -m {name} -v {version})\" ] || \
                     {{ echo the package does not register the module; exit 1; }}\n\
                 dkms autoinstall -k {kernel} || :\n\
                 is_installed && exit\n\
                 grep -qiE '^ *AUTOINSTALL=.?y' /usr/src/{name}-{version}/dkms.conf || \
                     echo dkms.conf does not set AUTOINSTALL=yes\n\
                 set -- /var/lib/dkms/{name}/{version}\n{PRINT_ERRORS}\nexit 1"
            )
        };
        let steps = self.add_builds(&mut script, kernels, build);

        let copy = request.scratch.join("root-modules");
        let overlay = host.in_root(request.sandbox, root, &copy, request.stop)?;
        let transcript = self.inspection.run_script(&script, &overlay);
        fs::remove_tree(&copy)?;
        let transcript = transcript?;
        let faults_before = self.findings.faults.len();
        self.judge(&steps, &transcript);
        // A module that does not compile also fails the installation, and explains it better.
        let summary = "the packages do not install together with the kernel's headers";
        if self.findings.faults.len() == faults_before
            && let Some(problem) = install_command::failure(&transcript, install_step, summary)
        {
            self.findings.fail(problem);
        }
        Ok(())
    }

    /// Adds a step for each module and each kernel, and returns the steps with their titles.
    fn add_builds(
        &self,
        script: &mut Script,
        kernels: &BTreeSet<String>,
        lines: impl Fn(&str, &Module) -> String,
    ) -> Vec<Build> {
        let pairs = kernels.iter().cartesian_product(&self.modules);
        pairs
            .map(|(kernel, module)| Build {
                module: format!("{} {}", module.name, module.version),
                kernel: kernel.clone(),
                step: script.add_step(&lines(kernel, module)),
            })
            .collect()
    }

    fn judge(&mut self, builds: &[Build], transcript: &Transcript) {
        for Build { module, kernel, step } in builds {
            match transcript.failure(*step) {
                None => self.findings.facts.push(format!("dkms builds {module} for {kernel}")),
                Some(failure) => {
                    let message =
                        format!("dkms does not build {module} for {kernel}; the test {failure}");
                    self.findings.fail(Diagnostic::new(message).hint(FIX_HINT));
                }
            }
        }
    }
}

/// The step that builds one module for one kernel.
struct Build {
    module: String,
    kernel: String,
    step: StepId,
}

/// Returns the kernel's release if the path is `lib/modules/RELEASE/build`.
fn kernel_with_build_link(path: &Path) -> Option<String> {
    let path = unaliased(path);
    let release = path.to_str()?.strip_prefix("usr/lib/modules/")?.strip_suffix("/build")?;
    dkms::is_shell_safe(release).then(|| release.to_owned())
}

fn no_headers_in(package: &PackageSpec) -> Diagnostic {
    Diagnostic::new(format!("{package} does not contain or depend on a kernel's headers"))
        .hint("correct verify.kernels")
}
