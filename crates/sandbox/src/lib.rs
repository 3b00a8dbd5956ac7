//! Running code that we do not trust, beside keys that it must not see.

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
use debwright_base::stop::Stop;
use debwright_model::config::verify::Verify;

use crate::bwrap::Bwrap;
use crate::view::{CACHE, NEEDS, STAGING, View};
pub use apparmor::namespace_advice;
pub use binfmt::{Binfmt, no_emulation};
pub use cross::{CROSS_TOOLS, cross_shell, pkg_config_directories};
pub use environment::{Environment, ManagedRoots, PrebuiltRoot};
pub use settings::{Settings, private_of_this_user};
pub use view::WORK;

#[derive(Clone)]
pub struct Sandbox {
    /// The error says why there is none.
    isolation: Result<(Bwrap, View), String>,
    work: PathBuf,
    cache: Option<PathBuf>,
    system: PathBuf,
    staging: PathBuf,
}

impl Sandbox {
    /// For a build whose checkouts, build directory and staging tree are all under `work`. Fails
    /// where bubblewrap cannot work, unless `build.sandbox` is false. Writes nothing.
    pub fn for_build(settings: &Settings, work: &Path, stop: &Stop) -> Result<Self> {
        root::check(settings)?;
        let (system, cache) =
            (settings.environment.build_root().to_owned(), settings.cache.clone());
        let mut view = View::read_only(settings, &system, settings.network)?;
        view.writable(work, WORK);
        view.writable(&cache, CACHE);
        let isolation = if settings.is_enabled {
            find_bwrap(settings, stop)?.map(|bwrap| (bwrap, view))
        } else {
            ensure!(
                settings.environment.is_host(),
                Diagnostic::usage(format!(
                    "project.{}.build.sandbox is false, but a build in a root or a distribution needs the sandbox; remove that key",
                    settings.project
                ))
            );
            Err("build.sandbox is false".to_owned())
        };
        Ok(Self {
            isolation,
            work: work.into(),
            cache: Some(cache),
            system,
            staging: work.join("staging"),
        })
    }

    /// For this machine's own tools, looking at packages under `work`. There is no network.
    pub fn for_checks(settings: &Settings, work: &Path, stop: &Stop) -> Result<Self> {
        let mut view = View::read_only(settings, Path::new("/"), false)?;
        view.writable(work, WORK);
        let isolation = find_bwrap(settings, stop)?.map(|bwrap| (bwrap, view));
        Ok(Self {
            isolation,
            work: work.into(),
            cache: None,
            system: "/".into(),
            staging: PathBuf::new(),
        })
    }

    /// For mmdebstrap, which makes a root in `work`. It downloads, and mounts inside that root.
    pub fn for_bootstrap(
        settings: &Settings,
        binfmt: Option<&Binfmt>,
        work: &Path,
        stop: &Stop,
    ) -> Result<Self> {
        let mut view = View::read_only(settings, Path::new("/"), true)?;
        view.writable(work, WORK);
        let plain = Self::for_checks(settings, work, stop)?;
        let bwrap = Bwrap { binfmt: binfmt.cloned(), is_powerful: true, ..plain.bwrap()?.clone() };
        Ok(plain.seeing(&bwrap, view))
    }

    /// For changing `root` for good, with `work` to read. There is no network.
    pub fn for_installing(
        settings: &Settings,
        binfmt: Option<&Binfmt>,
        root: &Path,
        work: &Path,
        stop: &Stop,
    ) -> Result<Self> {
        let plain = Self::for_checks(settings, work, stop)?;
        let bwrap = Bwrap { binfmt: binfmt.cloned(), ..plain.bwrap()?.clone() };
        Ok(plain.seeing(&bwrap, View::throw_away(settings, view::Layer::Copy(root), work)?))
    }

    /// For the tools of `system`, reading `staging` and writing to `work`. There is no network.
    pub fn for_packaging(
        settings: &Settings,
        system: &Path,
        staging: &Path,
        work: &Path,
        stop: &Stop,
    ) -> Result<Self> {
        let mut view = View::read_only(settings, system, false)?;
        view.writable(work, WORK);
        view.readable(staging, STAGING);
        let isolation = find_bwrap(settings, stop)?.map(|bwrap| (bwrap, view));
        Ok(Self {
            isolation,
            work: work.into(),
            cache: None,
            system: system.into(),
            staging: staging.into(),
        })
    }

    /// The same, with the files of `tree` where installing would put them; `None` where this
    /// machine has no overlays.
    pub fn with_files_of(&self, tree: &Path, stop: &Stop) -> Result<Option<Self>> {
        let Ok((bwrap, view)) = &self.isolation else { return Ok(None) };
        let merged = self.seeing(bwrap, view.with_files_of(tree)?);
        Ok(merged.starts(stop)?.then_some(merged))
    }

    /// The same, with the files of `tree` in their places if that can be done. Also returns the
    /// directory under which commands find those files.
    pub fn with_needs(&self, tree: &Path, stop: &Stop) -> Result<(Self, PathBuf)> {
        if let Some(merged) = self.with_files_of(tree, stop)? {
            return Ok((merged, "/".into()));
        }
        let Ok((bwrap, view)) = &self.isolation else { return Ok((self.clone(), tree.into())) };
        let mut view = view.clone();
        view.readable(tree, NEEDS);
        Ok((self.seeing(bwrap, view), NEEDS.into()))
    }

    /// The root `system`, writable, with [`Self::work`] read-only. What a command writes ends with
    /// it. Where overlays do not work, the root is copied to the new directory `spare`, so each sandbox
    /// serves one command.
    pub fn in_root(
        &self,
        settings: &Settings,
        system: &Path,
        spare: &Path,
        stop: &Stop,
    ) -> Result<Self> {
        let (bwrap, system) = (self.bwrap()?, system.to_owned());
        let sandbox = |layer| {
            let view = View::throw_away(settings, layer, &self.work)?;
            anyhow::Ok(Self { system: system.clone(), ..self.seeing(bwrap, view) })
        };
        if root::is_ours(&system) {
            let overlay = sandbox(view::Layer::Overlay(&system))?;
            if overlay.starts(stop)? {
                return Ok(overlay);
            }
        }
        root::copy(&system, spare, stop)?;
        sandbox(view::Layer::Copy(spare))
    }

    /// The same, with the devices and paths that the smoke tests get. Drivers find their hardware in
    /// /sys, so that comes with the devices.
    pub fn for_smoke_tests(mut self, settings: &Verify) -> Result<Self> {
        let Ok((_, view)) = &mut self.isolation else { return Ok(self) };
        let paths: Vec<&Path> = settings.read_only.iter().map(|path| &**path).collect();
        view.add_read_only(&paths, "verify.read_only")?;
        if !settings.devices.is_empty() {
            view.readable(Path::new("/sys"), "/sys");
            settings.devices.iter().for_each(|device| view.device(device));
        }
        Ok(self)
    }

    fn bwrap(&self) -> Result<&Bwrap> {
        self.isolation.as_ref().map(|(bwrap, _)| bwrap).map_err(|why| anyhow::anyhow!("{why}"))
    }

    fn seeing(&self, bwrap: &Bwrap, view: View) -> Self {
        Self { isolation: Ok((bwrap.clone(), view)), ..self.clone() }
    }

    fn starts(&self, stop: &Stop) -> Result<bool> {
        Ok(bwrap::refusal(self.command(bwrap::NOTHING, Path::new("/"), &[])?, stop)?.is_none())
    }

    /// Why there is no isolation.
    pub fn missing(&self) -> Option<&str> {
        self.isolation.as_ref().err().map(String::as_str)
    }

    /// The work directory as commands see it.
    pub fn work(&self) -> &Path {
        if self.isolation.is_ok() { Path::new(WORK) } else { &self.work }
    }

    /// The staging tree as commands see it.
    pub fn staging(&self) -> &Path {
        if self.isolation.is_ok() { Path::new(STAGING) } else { &self.staging }
    }

    /// The directory that is kept between builds, as they see it.
    pub fn cache(&self) -> &Path {
        self.cache.as_deref().filter(|_| self.isolation.is_err()).unwrap_or(Path::new(CACHE))
    }

    pub fn cache_on_host(&self) -> &Path {
        self.cache.as_deref().unwrap_or(Path::new(CACHE))
    }

    /// The system that commands see, as a path on the host.
    pub fn system_directory(&self) -> &Path {
        &self.system
    }

    /// `argv` in `directory` (as the command sees it) with exactly `env`, which shows on no command
    /// line. The result can be started once.
    pub fn command(
        &self,
        argv: &[&str],
        directory: &Path,
        env: &[(String, String)],
    ) -> Result<Command> {
        let (program, arguments) = argv.split_first().context("the command is empty")?;
        if let Some((name, _)) =
            env.iter().find(|pair| pair.0.contains('\0') || pair.1.contains('\0'))
        {
            bail!("the variable {} holds a NUL byte", name.escape_debug());
        }
        if let Some(cache) = &self.cache {
            debwright_base::fs::create_dir(cache, 0o700)?;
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

/// Whether this machine can isolate a build.
pub fn is_available(stop: &Stop) -> Result<bool> {
    Ok(Bwrap::find(stop)?.is_ok())
}

/// The inner error says why there is no isolation, where the config allows that.
fn find_bwrap(settings: &Settings, stop: &Stop) -> Result<Result<Bwrap, String>> {
    match Bwrap::find(stop)? {
        Err(why) if settings.is_for_unreviewed_code => {
            bail!("--ref needs the sandbox, or unreviewed code could read the keys: {why}")
        }
        Err(why) if matches!(settings.environment, Environment::Prebuilt(_)) => {
            bail!("[project.{}.root] needs the sandbox, but {why}", settings.project)
        }
        Err(why) if settings.environment.is_managed() => {
            bail!("project.{}.distributions needs the sandbox, but {why}", settings.project)
        }
        Err(why) if settings.is_enabled => bail!(
            "the build needs the sandbox, but {why}. Setting project.{}.build.sandbox = false builds without it, but lets the build read your signing key",
            settings.project
        ),
        found => {
            let binfmt =
                settings.environment.managed_roots().and_then(|roots| roots.binfmt.clone());
            Ok(found.map(|bwrap| Bwrap { binfmt, ..bwrap }))
        }
    }
}
