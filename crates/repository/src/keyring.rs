//! Builds the keyring package, through which clients get new keys as an ordinary upgrade.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use debwright_base::fs;
use debwright_base::stop::Stop;
use debwright_deb::format::Deb;
use debwright_deb::{Baseline, Packing, UnpackedDependencies, Vendor};
use debwright_model::config::apt::RepositoryName;
use debwright_model::version::Version;
use debwright_model::{Channel, TargetName};
use jiff::Timestamp;

use crate::catalog::Keyring;
use crate::incoming::Incoming;
use crate::settings::Settings;
use crate::{head, pool};

pub(crate) fn package_name(name: &RepositoryName) -> String {
    format!("{name}-archive-keyring")
}

/// Returns the path at which the keyring package installs the keys.
pub(crate) fn installed_file(name: &RepositoryName) -> String {
    format!("/usr/share/keyrings/{}.asc", package_name(name))
}

/// Whether a keyring package has the expected name and keys, and is still in the pool.
pub(crate) fn is_current(
    keyring: &Keyring,
    name: &RepositoryName,
    keys: &str,
    root: &Path,
) -> bool {
    keyring.keys_sha256 == head::sha256(keys.as_bytes())
        && keyring.package.name == package_name(name)
        && pool::is_present(root, &keyring.package)
}

/// The inputs for building a keyring package.
pub(crate) struct Request<'a> {
    pub settings: &'a Settings,
    /// The text of `key.asc`.
    pub keys: &'a str,
    /// The version that clients may have installed. The new version must be higher.
    pub previous_version: Option<&'a Version>,
    pub now: Timestamp,
}

/// Builds the keyring package in `scratch`, with a version that does not conflict with a file in
/// the pool at `root`.
pub(crate) fn build(
    request: &Request,
    root: &Path,
    scratch: &Path,
    stop: &Stop,
) -> Result<(Keyring, Incoming)> {
    // The version is based on the time, so that it increases even if the repository was recreated.
    let previous_serial = request
        .previous_version
        .and_then(|version| version.upstream().strip_prefix("1.")?.parse::<i64>().ok());
    let mut serial = request.now.as_second().max(previous_serial.unwrap_or(0).saturating_add(1));
    loop {
        let version = format!("1.{serial}").parse().map_err(|reason: String| anyhow!(reason))?;
        let incoming =
            pack(request, &version, scratch, stop).context("cannot build the keyring package")?;
        let package = incoming.package.clone();
        if pool::matches(root, &package)? != Some(false) {
            return Ok((
                Keyring { keys_sha256: head::sha256(request.keys.as_bytes()), package },
                incoming,
            ));
        }
        serial += 1;
    }
}

fn pack(request: &Request, version: &Version, scratch: &Path, stop: &Stop) -> Result<Incoming> {
    let name = &request.settings.name;
    let staging = scratch.join("staging");
    let file = staging.join(installed_file(name).trim_start_matches('/'));
    fs::remove_tree(scratch)?;
    fs::create_dir(file.parent().unwrap_or(&staging), 0o755)?;
    fs::write_atomic(&file, request.keys.as_bytes(), 0o644)?;
    let licence = "The public keys in this package may be copied and used without restriction.\n";
    fs::write_atomic(&scratch.join("LICENSE"), licence.as_bytes(), 0o644)?;

    let config = serde_json::from_value(serde_json::json!({
        "name": package_name(name),
        "maintainer": request.settings.maintainer,
        "description": format!(
            "OpenPGP keys of the {name} repository\n\
             apt checks the repository's signature against these keys."
        ),
        "section": "misc",
        "license_file": "LICENSE",
        "split": false,
        "auto_depends": false,
        "compression": "gzip",
    }))?;
    let packed = Packing::new(&debwright_deb::Request {
        project: &package_name(name).parse().map_err(|reason: String| anyhow!(reason))?,
        config: &config,
        staging: &staging,
        out: &scratch.join("out"),
        source_directory: scratch,
        version,
        time: request.now,
        channel: &Channel::default(),
        changes: &["Update the signing keys.".to_owned()],
        system_directory: Path::new("/"),
        dependencies: &UnpackedDependencies::default(),
        has_dependants: false,
        target: &TargetName::default(),
        vendor: Vendor::default(),
        build_dirs: &[],
        staged_capabilities: &BTreeMap::new(),
        limits: None,
        stop,
    })?
    .write(&Baseline::default())?;
    let package = packed.packages.into_iter().next().context("packaging produced no file")?;
    Incoming::new(&Deb::open(&package.path)?, package.sha256)
}
