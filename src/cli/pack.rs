//! `pack`: packages a staging tree, and does nothing else.

use std::path::PathBuf;

use anyhow::Result;
use debwright_base::error::Diagnostic;
use debwright_engine::session::Session;
use debwright_model::version::Version;
use jiff::Timestamp;

use super::console::{Console, table};
use super::exit::Exit;

/// 2000-01-01. A fixed time keeps the bytes repeatable; lintian rejects times near 1970.
const DEFAULT_TIME: Timestamp = Timestamp::constant(946_684_800, 0);

#[derive(clap::Args)]
pub struct Args {
    /// The staging tree, as `make install DESTDIR=...` leaves it
    dir: PathBuf,
    /// The project whose `package` table to use, if there are several
    project: Option<String>,
    /// The packages' version, such as 1.2.3-1
    #[arg(long, value_name = "DEBIAN_VERSION")]
    version: Version,
    /// The directory to write the packages to
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// A package of the previous release, whose symbol versions and changelog go on (repeatable)
    #[arg(long, value_name = "DEB")]
    baseline: Vec<PathBuf>,
}

pub fn run(args: Args, session: Session, console: &Console) -> Result<Exit> {
    let project = session.config.project(args.project.as_deref())?;
    project.package()?;
    let config = &project.recipe.tables(session.config.directory(), &args.version)?.package;
    if !args.dir.is_dir() {
        return Err(Diagnostic::usage(format!(
            "the staging tree {} is no directory",
            args.dir.display()
        ))
        .into());
    }
    let target = Default::default();
    let sandbox = debwright_sandbox::Settings::new(
        session.config,
        &project.name,
        &target,
        &project.build,
        project.root.as_ref(),
    );
    if config.auto_depends {
        debwright_sandbox::root::check(&sandbox)?;
    }
    let request = debwright_deb::Request {
        project: &project.name,
        target: &target,
        vendor: Default::default(),
        config,
        staging: &args.dir,
        out: &std::path::absolute(&args.out)?,
        files: session.config.directory(),
        version: &with_epoch(args.version, config.epoch)?,
        time: time()?,
        channel: &project.channel,
        changes: &[],
        system_directory: sandbox.environment.build_root(),
        needs: &Default::default(),
        is_needed: session.config.stack.has_dependants(&project.name),
        build_dirs: &[],
        limits: Some(debwright_deb::Limits { sandbox: &sandbox, timeout: project.build.timeout.0 }),
        stop: session.stop,
    };
    let packing = debwright_deb::Packing::new(&request)?;
    let baseline = packing.baseline(&args.baseline)?;
    let packed = packing.write(&baseline)?;
    for warning in &packed.warnings {
        session.warn(warning);
    }
    console.result(&serde_json::json!({ "packages": packed.packages }), || {
        let rows = packed.packages.iter().map(|package| {
            let size = indicatif::HumanBytes(package.size).to_string();
            [package.name.clone(), size, package.path.display().to_string()]
        });
        table(["PACKAGE", "SIZE", "FILE"], rows)
    })?;
    Ok(Exit::Done)
}

fn with_epoch(version: Version, epoch: Option<u32>) -> Result<Version, Diagnostic> {
    match (version.epoch(), epoch) {
        (None, Some(epoch @ 1..)) => {
            format!("{epoch}:{version}").parse().map_err(Diagnostic::usage)
        }
        (Some(given), Some(epoch)) if given != epoch => Err(Diagnostic::usage(format!(
            "--version {version} has the epoch {given}, but the config says {epoch}; leave one out"
        ))),
        _ => Ok(version),
    }
}

fn time() -> Result<Timestamp, Diagnostic> {
    let Some(text) = std::env::var_os("SOURCE_DATE_EPOCH").filter(|text| !text.is_empty()) else {
        return Ok(DEFAULT_TIME);
    };
    let seconds = text.to_str().and_then(|text| text.trim().parse::<u32>().ok());
    seconds.and_then(|seconds| Timestamp::from_second(seconds.into()).ok()).ok_or_else(|| {
        Diagnostic::usage(format!(
            "SOURCE_DATE_EPOCH is {text:?}; set it to the seconds since 1970"
        ))
    })
}
