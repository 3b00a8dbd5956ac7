//! Runs untrusted code on the machine that stores the signing and push keys.
//!
//! A build runs the repository's code, and packaging and the gates parse or run the build's output.
//! A [`Sandbox`] runs each such command under bubblewrap. By default the command has no network, no
//! capabilities and none of debwright's environment. It sees a read-only system, from which the
//! state directory, the config and the secrets are hidden.
//!
//! To run a command:
//!
//! 1. Derive [`Settings`] from the config. Their [`Environment`] selects the system that commands
//!    see: the host, a prebuilt root, or the managed roots of a distribution.
//! 2. Call the constructor for the task, such as [`Sandbox::for_build`] or [`Sandbox::for_checks`].
//! 3. Call [`Sandbox::command`], and run the result with [`debwright_base::process::Supervised`].
//!
//! The `view` module decides what is mounted where, and `bwrap` turns that into a command line.
//! [`Binfmt`] lets a sandbox run another architecture's programs through an emulator. The [`root`]
//! module validates prebuilt roots, but creating roots is left to the `debwright-deb` crate.

#![warn(unreachable_pub)]

mod apparmor;
mod binfmt;
mod bwrap;
mod cross;
mod environment;
pub mod root;
mod settings;
mod view;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use debwright_base::error::Diagnostic;
use debwright_base::fs::create_dir;
use debwright_base::stop::Stop;
use debwright_model::config::verify::Verify;

use crate::bwrap::{Bwrap, NO_OP_COMMAND, probe_failure};
use crate::view::{CACHE, DEPENDENCIES, Layer, Network, STAGING, View};
pub use apparmor::namespace_advice;
pub use binfmt::{Binfmt, no_emulation};
pub use cross::{CROSS_TOOLS, cross_shell, pkg_config_directories};
pub use environment::{Environment, ManagedRoots, PrebuiltRoot};
pub use settings::{Settings, private_user_paths};
pub use view::WORK;

/// A recipe for running commands in isolation. Each command starts its own bubblewrap process.
#[derive(Clone)]
pub struct Sandbox {
    /// How to isolate commands, or the reason why they run without isolation.
    isolation: Result<(Bwrap, View), Diagnostic>,
    work: PathBuf,
    cache: Option<PathBuf>,
    system: PathBuf,
    staging: PathBuf,
}

impl Sandbox {
    /// Returns the sandbox for a build whose checkouts, build directory and staging tree are all
    /// under `work`. Fails if bubblewrap does not work, unless `build.sandbox` is false. This
    /// function writes nothing to disk.
    pub fn for_build(settings: &Settings, work: &Path, stop: &Stop) -> Result<Self> {
        root::check(settings)?;
        let system = settings.environment.build_root().to_owned();
        let cache = settings.cache.clone();
        let network = if settings.network { Network::Shared } else { Network::Isolated };
        let mut view = View::read_only(settings, &system, network)?;
        view.bind_writable(work, WORK);
        view.bind_writable(&cache, CACHE);

        let isolation = if settings.is_enabled {
            find_bwrap(settings, stop)?.map(|bwrap| (bwrap, view))
        } else {
            let message = format!(
                "project.{}.build.sandbox is false, but a build in a root or a distribution \
                     needs the sandbox",
                settings.project
            );
            ensure!(
                settings.environment.is_host(),
                Diagnostic::usage(message).hint("remove build.sandbox from the config")
            );
            Err(Diagnostic::new("build.sandbox is false"))
        };
        Ok(Self {
            isolation,
            work: work.into(),
            cache: Some(cache),
            system,
            staging: work.join("staging"),
        })
    }

    /// Returns a sandbox in which the host's tools inspect the packages under `work`. It has no
    /// network.
    pub fn for_checks(settings: &Settings, work: &Path, stop: &Stop) -> Result<Self> {
        Self::with_tools_of(Path::new("/"), settings, work, stop)
    }

    /// Returns a sandbox in which the build's compiler reads the files under `work`. It has no
    /// network.
    pub fn for_compiling(settings: &Settings, work: &Path, stop: &Stop) -> Result<Self> {
        Self::with_tools_of(settings.environment.build_root(), settings, work, stop)
    }

    fn with_tools_of(system: &Path, settings: &Settings, work: &Path, stop: &Stop) -> Result<Self> {
        let mut view = View::read_only(settings, system, Network::Isolated)?;
        view.bind_writable(work, WORK);
        let isolation = find_bwrap(settings, stop)?.map(|bwrap| (bwrap, view));
        Ok(Self {
            isolation,
            work: work.into(),
            cache: None,
            system: system.into(),
            staging: PathBuf::new(),
        })
    }

    /// Returns a sandbox in which mmdebstrap creates a root in `work`. It has the network for
    /// downloads, and the capabilities to mount inside that root.
    pub fn for_bootstrap(
        settings: &Settings,
        binfmt: Option<&Binfmt>,
        work: &Path,
        stop: &Stop,
    ) -> Result<Self> {
        let mut view = View::read_only(settings, Path::new("/"), Network::Shared)?;
        view.bind_writable(work, WORK);
        let host_sandbox = Self::for_checks(settings, work, stop)?;
        let bwrap = Bwrap {
            binfmt: binfmt.cloned(),
            has_capabilities: true,
            ..host_sandbox.bwrap()?.clone()
        };
        Ok(host_sandbox.with_view(&bwrap, view))
    }

    /// Returns a sandbox whose commands change `root` permanently and can read `work`. It has no
    /// network.
    pub fn for_installing(
        settings: &Settings,
        binfmt: Option<&Binfmt>,
        root: &Path,
        work: &Path,
        stop: &Stop,
    ) -> Result<Self> {
        let host_sandbox = Self::for_checks(settings, work, stop)?;
        let bwrap = Bwrap { binfmt: binfmt.cloned(), ..host_sandbox.bwrap()?.clone() };
        Ok(host_sandbox.with_view(&bwrap, View::writable_root(settings, Layer::Copy(root), work)?))
    }

    /// Returns a sandbox in which the tools of `system` read `staging` and write to `work`. It has
    /// no network.
    pub fn for_packaging(
        settings: &Settings,
        system: &Path,
        staging: &Path,
        work: &Path,
        stop: &Stop,
    ) -> Result<Self> {
        let mut view = View::read_only(settings, system, Network::Isolated)?;
        view.bind_writable(work, WORK);
        view.bind_read_only(staging, STAGING);
        let isolation = find_bwrap(settings, stop)?.map(|bwrap| (bwrap, view));
        Ok(Self {
            isolation,
            work: work.into(),
            cache: None,
            system: system.into(),
            staging: staging.into(),
        })
    }

    /// Returns a copy of this sandbox in which the files of `tree` appear at their installed paths.
    /// Returns `None` if there is no isolation, or if the host does not support overlays.
    pub fn with_files_of(&self, tree: &Path, stop: &Stop) -> Result<Option<Self>> {
        let Ok((bwrap, view)) = &self.isolation else { return Ok(None) };
        let merged = self.with_view(bwrap, view.with_files_of(tree)?);
        Ok(merged.can_start(stop)?.then_some(merged))
    }

    /// Returns a copy of this sandbox that shows the dependencies in `tree`, and the directory
    /// under which commands find them. If possible, the files appear at their installed paths and
    /// the directory is `/`.
    pub fn with_dependencies(&self, tree: &Path, stop: &Stop) -> Result<(Self, PathBuf)> {
        if let Some(merged) = self.with_files_of(tree, stop)? {
            return Ok((merged, "/".into()));
        }
        let Ok((bwrap, view)) = &self.isolation else { return Ok((self.clone(), tree.into())) };
        let mut view = view.clone();
        view.bind_read_only(tree, DEPENDENCIES);
        Ok((self.with_view(bwrap, view), DEPENDENCIES.into()))
    }

    /// Returns a sandbox in which the root `system` is writable and [`Self::work`] is read-only. A
    /// command's changes are discarded when the command exits.
    ///
    /// If overlays do not work, the root is copied to the new directory `copy_directory` instead.
    /// Use each such sandbox for only one command.
    pub fn in_root(
        &self,
        settings: &Settings,
        system: &Path,
        copy_directory: &Path,
        stop: &Stop,
    ) -> Result<Self> {
        let bwrap = self.bwrap()?;
        let with_layer = |layer| {
            let view = View::writable_root(settings, layer, &self.work)?;
            anyhow::Ok(Self { system: system.to_owned(), ..self.with_view(bwrap, view) })
        };

        if root::is_owned_by_current_user(system) {
            let overlay = with_layer(Layer::Overlay(system))?;
            if overlay.can_start(stop)? {
                return Ok(overlay);
            }
        }
        root::copy(system, copy_directory, stop)?;
        with_layer(Layer::Copy(copy_directory))
    }

    /// Shows `replacement` in place of an existing file of the system.
    #[must_use]
    pub fn with_replaced_file(mut self, inside: &str, replacement: &Path) -> Self {
        if let Ok((_, view)) = &mut self.isolation {
            view.bind_read_only(replacement, inside);
        }
        self
    }

    /// Adds the devices and paths that are configured for the smoke tests. `/sys` is added together
    /// with the devices, because drivers look for their hardware there.
    pub fn for_smoke_tests(mut self, settings: &Verify) -> Result<Self> {
        let Ok((_, view)) = &mut self.isolation else { return Ok(self) };
        let paths: Vec<&Path> = settings.read_only.iter().map(|path| &**path).collect();
        view.add_read_only(&paths, "verify.read_only")?;
        if !settings.devices.is_empty() {
            view.bind_read_only(Path::new("/sys"), "/sys");
            for device in &settings.devices {
                view.bind_device(device);
            }
        }
        Ok(self)
    }

    fn bwrap(&self) -> Result<&Bwrap> {
        self.isolation.as_ref().map(|(bwrap, _)| bwrap).map_err(|reason| reason.clone().into())
    }

    fn with_view(&self, bwrap: &Bwrap, view: View) -> Self {
        Self { isolation: Ok((bwrap.clone(), view)), ..self.clone() }
    }

    fn can_start(&self, stop: &Stop) -> Result<bool> {
        let command = self.command(NO_OP_COMMAND, Path::new("/"), &[])?;
        Ok(probe_failure(command, stop)?.is_none())
    }

    /// Returns the reason why commands run without isolation, or `None` if they are isolated.
    pub fn unisolated_reason(&self) -> Option<&str> {
        self.isolation.as_ref().err().map(|reason| reason.message.as_str())
    }

    /// Returns the work directory as commands see it.
    pub fn work(&self) -> &Path {
        if self.isolation.is_ok() { Path::new(WORK) } else { &self.work }
    }

    /// Returns the staging tree as commands see it.
    pub fn staging(&self) -> &Path {
        if self.isolation.is_ok() { Path::new(STAGING) } else { &self.staging }
    }

    /// Returns the cache directory, which is kept between builds, as commands see it.
    pub fn cache(&self) -> &Path {
        if self.isolation.is_ok() { Path::new(CACHE) } else { self.cache_on_host() }
    }

    /// Returns the cache directory as a path on the host.
    pub fn cache_on_host(&self) -> &Path {
        self.cache.as_deref().unwrap_or(Path::new(CACHE))
    }

    /// Returns the top of the system that commands see, as a path on the host.
    pub fn system_directory(&self) -> &Path {
        &self.system
    }

    /// Returns a command that runs `argv` in `directory`, which is a path inside the sandbox. The
    /// environment is exactly `env`, and does not appear on any command line. The command can be
    /// started only once.
    pub fn command(
        &self,
        argv: &[&str],
        directory: &Path,
        env: &[(String, String)],
    ) -> Result<Command> {
        let (program, arguments) = argv.split_first().context("the command is empty")?;
        if let Some((name, _)) =
            env.iter().find(|(name, value)| name.contains('\0') || value.contains('\0'))
        {
            bail!("the variable {} contains a NUL byte", name.escape_debug());
        }
        if let Some(cache) = &self.cache {
            create_dir(cache, 0o700)?;
        }

        match &self.isolation {
            Ok((bwrap, view)) => bwrap.command(view, argv, directory, env),
            Err(_) => {
                let mut command = Command::new(program);
                command
                    .args(arguments)
                    .current_dir(directory)
                    .env_clear()
                    .envs(env.iter().cloned());
                Ok(command)
            }
        }
    }
}

/// Returns whether the host can isolate a build.
pub fn is_available(stop: &Stop) -> Result<bool> {
    Ok(Bwrap::find(stop)?.is_ok())
}

/// Finds a working bubblewrap. If there is none, this fails when the settings require the sandbox,
/// and otherwise returns the reason as the inner error.
fn find_bwrap(settings: &Settings, stop: &Stop) -> Result<Result<Bwrap, Diagnostic>> {
    let reason = match Bwrap::find(stop)? {
        Ok(bwrap) => {
            let binfmt =
                settings.environment.managed_roots().and_then(|roots| roots.binfmt.clone());
            return Ok(Ok(Bwrap { binfmt, ..bwrap }));
        }
        Err(reason) => reason,
    };

    let project = &settings.project;
    let required_by = |subject: &str| Diagnostic {
        message: format!("{subject} needs the sandbox, but {reason}"),
        ..reason.clone()
    };
    if settings.is_for_unreviewed_code {
        let message = format!(
            "--ref needs the sandbox to keep unreviewed code from reading the keys, but {reason}"
        );
        bail!(Diagnostic { message, ..reason });
    }
    match settings.environment {
        Environment::Prebuilt(_) => bail!(required_by(&format!("[project.{project}.root]"))),
        Environment::Managed(_) => bail!(required_by(&format!("project.{project}.distributions"))),
        Environment::Host if settings.is_enabled => bail!(required_by("the build").hint(format!(
            "to build without the sandbox, set project.{project}.build.sandbox = false; the build \
             can then read your signing key"
        ))),
        Environment::Host => Ok(Err(reason)),
    }
}
