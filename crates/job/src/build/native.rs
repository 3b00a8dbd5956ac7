//! Keeps code that was compiled with `-march=native` out of the packages. Such code crashes on any
//! client whose processor lacks an instruction that the build machine has.
//!
//! The flag can come from anywhere in a project's build files, and a project may use it for
//! programs that it does not install. Therefore an assembler wrapper marks GCC's objects, and the
//! staged files are searched for the mark. Clang has no such hook, so it is made to reject the
//! flag.

use std::path::Path;

use anyhow::{Context, Result, bail};
use debwright_base::error::Diagnostic;
use debwright_base::process::Supervised;
use debwright_model::config::build::Build;

use super::BuildSystem;
use super::helpers::Helpers;
use super::request::{Request, Variables};

const FLAGS: [&str; 3] = ["-march=native", "-mcpu=native", "target-cpu=native"];
const MARK: &str = "debwright: compiled for the processor of the build machine";
const HINT: &str = "replace that flag with the oldest processor that you support, as in \
    -march=x86-64-v2, or set build.allow_native = true if all clients have this processor";

/// Reports such a flag in `build.args` or `build.env`, which is possible before any build.
pub(crate) fn problem_in_config(
    config: &Build,
    environment: &[(String, String)],
) -> Option<Diagnostic> {
    if config.allow_native {
        return None;
    }
    let values = environment.iter().map(|(_, value)| value);
    let mut settings = values.chain(&config.args);
    let flag = settings.find_map(|text| FLAGS.into_iter().find(|flag| text.contains(flag)))?;
    let message =
        format!("build.args or build.env has {flag}, whose code may crash on other processors");
    Some(Diagnostic::new(message).hint(HINT))
}

impl Request<'_> {
    /// Installs the assembler wrapper that marks objects.
    pub(super) fn watch_for_native_code(&self) -> Result<()> {
        let helpers = Helpers::of(self.sandbox);
        helpers.write("assembler/as", include_str!("scripts/assembler.sh"))?;
        helpers.write("assembler/mark.s", &format!(".ident \"{MARK}\"\n"))
    }

    /// Fails if the build has staged a marked file that is not excluded from the packages.
    pub(crate) fn reject_native_code(&self, is_excluded: impl Fn(&Path) -> bool) -> Result<()> {
        if Helpers::of(self.sandbox).on_host("assembler/used").symlink_metadata().is_err() {
            return Ok(());
        }
        // Finished packages are compressed, so the trees that they were made from are searched.
        let directory = match self.system {
            BuildSystem::Debian => "debian",
            BuildSystem::CPack => "\"$DESTDIR/../cpack\"",
            _ => "\"$DESTDIR\"",
        };
        let search = format!("cd {directory}; grep -rlF '{MARK}' || [ $? = 1 ]");
        let listing = Supervised::new(self.shell(&search, Variables::new())?, self.stop)
            .timeout(self.config.timeout.0)
            .text()
            .context("cannot search the staged files for code built with -march=native")?;
        if let Some(path) = listing.lines().map(Path::new).filter(|path| !is_excluded(path)).min() {
            let message = format!(
                "the project's build files compile {} with -march=native or -mcpu=native, so it \
                 may crash on other processors",
                path.display()
            );
            bail!(Diagnostic::new(message).hint(HINT));
        }
        Ok(())
    }
}
