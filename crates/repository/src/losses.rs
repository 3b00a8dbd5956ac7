//! Detects the loss of something that clients rely on: a channel, a pool file, the signing key or
//! the repository's name.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use debwright_base::error::Diagnostic;
use debwright_base::fs;
use debwright_model::Channel;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::head::Head;
use crate::settings::Settings;
use crate::signers::Keys;
use crate::suite::{self, Suite};
use crate::{keyring, pool};

const FORMAT: u32 = 1;

/// The list of published channels. It is stored outside the repository, to distinguish a repository
/// that has vanished from a repository that never existed.
#[derive(Serialize, Deserialize)]
struct Marker {
    format: u32,
    channels: BTreeSet<Channel>,
}

/// Something that is gone or has changed, and the two ways to continue.
pub(super) struct Loss {
    pub description: String,
    /// The advice on how to undo the loss.
    fix: &'static str,
    /// What `repo sign --force` would do. It completes the phrase "to ...".
    forced_outcome: &'static str,
}

/// Fails with the first loss, if there is any.
pub(super) fn refuse(losses: impl IntoIterator<Item = Loss>) -> Result<()> {
    if let Some(Loss { description, fix, forced_outcome }) = losses.into_iter().next() {
        let force = format!("to {forced_outcome}, run `debwright repo sign --force`");
        bail!(Diagnostic::new(description).hint(fix).hint(force));
    }
    Ok(())
}

fn remembered_channels(settings: &Settings) -> Result<BTreeSet<Channel>> {
    let path = settings.marker();
    if !path.try_exists().with_context(|| format!("cannot read {}", path.display()))? {
        return Ok(BTreeSet::new());
    }
    let marker = serde_json::from_slice::<Marker>(&fs::read_limited(&path, 1 << 20)?).ok();
    let Some(marker) = marker.filter(|marker| marker.format == FORMAT) else {
        let message = format!("{} is damaged or was written by a newer debwright", path.display());
        bail!(Diagnostic::new(message).hint("if the repository is complete, delete that file"));
    };
    Ok(marker.channels)
}

/// Records the published channels in the marker file.
pub(crate) fn remember_channels(settings: &Settings, channels: BTreeSet<Channel>) -> Result<()> {
    if remembered_channels(settings)? == channels {
        return Ok(());
    }
    fs::create_dir(settings.state.path(), 0o755)?;
    let json = serde_json::to_vec(&Marker { format: FORMAT, channels })?;
    fs::write_atomic(&settings.marker(), &json, 0o644)
}

/// Returns a loss if a channel that was once published no longer exists.
pub(crate) fn lost_channels(settings: &Settings) -> Result<Option<Loss>> {
    // A writer updates the marker after the channel, so a reader must read the marker first.
    let remembered = remembered_channels(settings)?;
    let present = suite::published(&settings.dir)?;
    let lost = remembered.iter().filter(|channel| !present.contains(channel)).join(", ");
    if lost.is_empty() {
        return Ok(None);
    }

    let dir = settings.dir.display();
    let description = if present.is_empty() {
        format!("the repository has vanished from {dir} (its channels were {lost})")
    } else {
        format!("the channel {lost} has vanished from {dir}")
    };
    Ok(Some(Loss {
        description,
        fix: "mount or restore the missing directory, or correct apt.dir",
        forced_outcome: "continue without the missing channels",
    }))
}

/// Returns a loss if a listed pool file is missing or has the wrong size.
pub(crate) fn lost_files(settings: &Settings, suites: &[Suite]) -> Option<Loss> {
    let root = &settings.dir;
    let packages = suites.iter().flat_map(|suite| suite.catalog.packages());
    let lost: BTreeSet<_> = packages
        .filter(|package| !pool::is_present(root, package))
        .map(|package| &package.file)
        .collect();
    let more = match lost.len() {
        0 | 1 => String::new(),
        count => format!(" (and {} more)", count - 1),
    };
    Some(Loss {
        description: format!(
            "the published file {} is missing or truncated{more}",
            root.join(lost.first()?).display()
        ),
        fix: "restore the file from a backup or a mirror",
        forced_outcome: "remove the file's release from its channels instead",
    })
}

/// Returns the changes of key or name that would make `apt update` fail on every client of these
/// channels.
pub(crate) fn lost_trust(settings: &Settings, suites: &[Suite], keys: &Keys) -> Vec<Loss> {
    let mut losses = Vec::new();
    for Suite { channel, head, catalog, .. } in suites {
        let Some(head) = head else { continue };
        if !keys.have_signed(&head.message) {
            losses.push(lost_signature(channel, head, keys));
        }

        let labels = settings.labels(channel);
        let mut fields = head.contents.labels.fields().into_iter().zip(labels.fields());
        if let Some(((field, old), (_, new))) = fields.find(|(old, new)| old != new) {
            let is_component = field == "Components";
            losses.push(Loss {
                description: if field == "Origin" {
                    format!("clients of {channel} know the repository as {old:?}, not {new:?}")
                } else {
                    format!("clients of {channel} know its {field} as {old:?}, not {new:?}")
                },
                fix: if is_component {
                    "change apt.component back"
                } else {
                    "restore the old values of apt.name, apt.origin and the [channel] table"
                },
                forced_outcome: if is_component {
                    "make every client edit its apt sources instead"
                } else {
                    "make every client confirm the new name instead"
                },
            });
        } else if let Some(old) = catalog.keyring.as_ref().map(|keyring| &keyring.package.name)
            && *old != keyring::package_name(&settings.name)
        {
            losses.push(Loss {
                description: format!("clients of {channel} get their keys from the package {old}"),
                fix: "change apt.name back",
                forced_outcome: "make every client install the new keyring package instead",
            });
        }
    }
    losses
}

/// Explains why a head has no good signature by any of the signing keys.
fn lost_signature(channel: &Channel, head: &Head, keys: &Keys) -> Loss {
    let issuers = head.message.issuers();
    let fingerprints = keys.fingerprints();
    if issuers.iter().any(|issuer| fingerprints.contains(issuer)) {
        return Loss {
            description: format!("the InRelease of {channel} was changed after it was signed"),
            fix: "restore InRelease from a backup",
            forced_outcome: "sign the channel as it is",
        };
    }
    Loss {
        description: format!(
            "clients of {channel} trust the key {}, which is not among the signing keys ({})",
            issuers.join(", "),
            fingerprints.join(", ")
        ),
        fix: "list both the old and the new key in apt.signing_keys",
        forced_outcome: "make every client fetch the new key by hand instead",
    }
}
