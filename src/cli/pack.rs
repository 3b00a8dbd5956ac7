//! `pack`: packages a staging tree, and does nothing else.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use debwright_base::error::Diagnostic;
use debwright_deb::{Limits, Packing, Request, UnpackedDependencies, Vendor};
use debwright_engine::session::Session;
use debwright_model::TargetName;
use debwright_model::version::Version;
use debwright_sandbox::{Settings, root};
use indicatif::HumanBytes;
use jiff::Timestamp;
use serde_json::json;

use super::console::{Console, table};
use super::exit::Exit;

/// 2000-01-01. A fixed time keeps the packages reproducible, and lintian rejects times near 1970.
const DEFAULT_TIME: Timestamp = Timestamp::constant(946_684_800, 0);

#[derive(clap::Args)]
pub struct Args {
    /// The staging tree, as `make install DESTDIR=...` leaves it
    dir: PathBuf,
    /// The project whose `package` table to use; optional if the config has only one
    project: Option<String>,
    /// The packages' version, such as 1.2.3-1
    ///
    /// If the version has no epoch, the config's `package.epoch` is added.
    #[arg(long, value_name = "DEBIAN_VERSION")]
    version: Version,
    /// The directory to write the packages to
    ///
    /// Either all packages appear there or none.
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// A package of the previous release (repeatable)
    ///
    /// The new packages continue its symbol versions and its changelog. Give this option once for
    /// each package of that release.
    #[arg(long, value_name = "DEB")]
    baseline: Vec<PathBuf>,
}

pub fn run(args: Args, session: Session, console: &Console) -> Result<Exit> {
    let project = session.config.project(args.project.as_deref())?;
    project.package()?;
    let config = &project.recipe.tables(session.config.directory(), &args.version)?.package;
    ensure!(
        args.dir.is_dir(),
        Diagnostic::usage(format!("the staging tree {} is not a directory", args.dir.display()))
    );

    ensure!(
        !config.is_own_packaging(),
        Diagnostic::usage(format!(
            "`pack` cannot package a staging tree for a project with `package.from = \"{}\"`",
            config.from
        ))
        .hint("run `debwright build`")
    );
    let target = TargetName::default();
    let sandbox = Settings::new(
        session.config,
        &project.name,
        &target,
        &project.build,
        project.root.as_ref(),
    );
    if config.auto_depends {
        root::check(&sandbox)?;
    }

    let request = Request {
        project: &project.name,
        target: &target,
        vendor: Vendor::default(),
        config,
        staging: &args.dir,
        out: &std::path::absolute(&args.out)?,
        source_directory: session.config.directory(),
        version: &with_epoch(args.version, config.epoch)?,
        time: package_time()?,
        channel: &project.channel,
        changes: &[],
        system_directory: sandbox.environment.build_root(),
        dependencies: &UnpackedDependencies::default(),
        has_dependants: session.config.stack.has_dependants(&project.name),
        build_dirs: &[],
        staged_capabilities: &BTreeMap::new(),
        limits: Some(Limits { sandbox: &sandbox, timeout: project.build.timeout.0 }),
        stop: session.stop,
    };
    let packing = Packing::new(&request)?;
    let baseline = packing.baseline(&args.baseline)?;
    let packed = packing.write(&baseline)?;
    for warning in &packed.warnings {
        session.warn(warning);
    }

    console.result(&json!({ "packages": packed.packages }), || {
        let rows = packed.packages.iter().map(|package| {
            let size = HumanBytes(package.size).to_string();
            [package.name.clone(), size, package.path.display().to_string()]
        });
        table(["PACKAGE", "SIZE", "FILE"], rows)
    })?;
    Ok(Exit::Done)
}

/// Adds the configured epoch to a version that has none. Fails if the two epochs differ.
fn with_epoch(version: Version, epoch: Option<u32>) -> Result<Version, Diagnostic> {
    match (version.epoch(), epoch) {
        (None, Some(epoch @ 1..)) => {
            format!("{epoch}:{version}").parse().map_err(Diagnostic::usage)
        }
        (Some(given), Some(epoch)) if given != epoch => Err(Diagnostic::usage(format!(
            "--version {version} has the epoch {given}, but package.epoch is {epoch}"
        ))
        .hint("leave out one of the two epochs")),
        _ => Ok(version),
    }
}

/// The timestamp for the packages: `SOURCE_DATE_EPOCH`, or [`DEFAULT_TIME`] if that is not set.
fn package_time() -> Result<Timestamp, Diagnostic> {
    let Some(text) = std::env::var_os("SOURCE_DATE_EPOCH").filter(|text| !text.is_empty()) else {
        return Ok(DEFAULT_TIME);
    };
    let seconds = text.to_str().and_then(|text| text.trim().parse::<u32>().ok());
    seconds.and_then(|seconds| Timestamp::from_second(seconds.into()).ok()).ok_or_else(|| {
        Diagnostic::usage(format!("SOURCE_DATE_EPOCH is {text:?}, which is not a valid time"))
            .hint("set it to the number of seconds since 1970")
    })
}
