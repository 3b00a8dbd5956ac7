//! Prints the results of the `repo` commands.

use anyhow::Result;
use debwright_base::error::Diagnostic;
use debwright_base::text::counted;
use debwright_model::Channel;
use debwright_repository::{
    Added, ClientSetup, Exported, Pruned, Publication, Snapshot, VerifyReport,
};
use indicatif::HumanBytes;
use itertools::Itertools;
use serde_json::json;

use crate::cli::console::{BAD, Console, table};
use crate::cli::display;
use crate::cli::exit::Exit;
use crate::commands::RepoAnswer;

/// Prints the answer. A failed sync is printed as an error, and makes the command fail.
pub fn answer(
    answer: &RepoAnswer,
    sync_failure: Option<Diagnostic>,
    console: &Console,
) -> Result<Exit> {
    if let Some(failure) = &sync_failure {
        console.error(failure);
    }
    match answer {
        RepoAnswer::Added { channel, packages } => {
            let lines = || packages.iter().map(|file| added(file, channel)).collect();
            console.result(&json!({ "channel": channel, "packages": packages }), lines)?;
        }
        RepoAnswer::Listed { publications, snapshots } => {
            let object = json!({ "releases": publications, "snapshots": snapshots });
            console.result(&object, || list(publications) + &list_snapshots(snapshots))?;
        }
        RepoAnswer::Snapshot { snapshot, deleted } => {
            let mut object = json!(snapshot);
            object["deleted"] = json!(deleted);
            console.result(&object, || describe_snapshot(snapshot, *deleted))?;
        }
        RepoAnswer::Exported { channel, directory, exported: Exported { packages, bytes } } => {
            let object = json!({
                "channel": channel, "directory": directory, "packages": packages, "bytes": bytes,
            });
            console.result(&object, || {
                let packages = counted(*packages, "package");
                format!(
                    "exported {channel} to {}: {packages} ({})",
                    directory.display(),
                    HumanBytes(*bytes)
                )
            })?;
        }
        RepoAnswer::Verified(report) => {
            console.warn(&report.warnings);
            console.result(report, || verified(report))?;
            return Ok(Exit::done_if(report.problems.is_empty()));
        }
        RepoAnswer::Pruned { pruned, at_once } => {
            console.result(pruned, || {
                let mut text = describe_pruning(pruned);
                if pruned.deleted.is_empty() && !at_once {
                    text += "; --now also deletes files that are in their grace period";
                }
                text
            })?;
        }
        RepoAnswer::Key { repository, channel, setup } => {
            console.result(setup, || sources_file(repository, channel, setup))?;
        }
        RepoAnswer::Signed { channels, fingerprints, lost } => {
            let object =
                json!({ "channels": channels, "fingerprints": fingerprints, "warnings": lost });
            console.result(&object, || {
                format!("signed {} with {}", channel_names(channels), fingerprints.join(", "))
            })?;
        }
        RepoAnswer::Synced(summary) => {
            let text = summary
                .as_deref()
                .unwrap_or("nothing to sync: [apt] has no after_publish and no bucket");
            console.result(&json!({ "synced": summary.is_some() }), || text.to_owned())?;
        }
        RepoAnswer::Restored(restored) => {
            console.warn(&restored.warnings);
            let packages = counted(restored.packages, "package");
            let text = || format!("Restored {}, with {packages}", restored.channels.join(", "));
            console.result(restored, text)?;
        }
    }
    Ok(Exit::done_if(sync_failure.is_none()))
}

/// Formats a client's `.sources` file, with comments on how to install it.
fn sources_file(repository: &str, channel: &Channel, setup: &ClientSetup) -> String {
    let mut text = format!(
        "# Save as /etc/apt/sources.list.d/{repository}-{channel}.sources. Key: {}\n\
         # To follow key changes, install {} and set\n\
         # Signed-By to {}\n",
        setup.fingerprints.join(", "),
        setup.keyring_package,
        setup.keyring_file
    );
    if let Some(login) = &setup.auth_conf {
        text += &format!(
            "# The repository is private. Put your login into \
             /etc/apt/auth.conf.d/{repository}.conf:\n#   {login}\n"
        );
    }
    text + &setup.sources
}

fn channel_names(channels: &[Channel]) -> String {
    channels.iter().join(", ")
}

fn added(file: &Added, channel: &Channel) -> String {
    let name = format!(
        "{} {} ({})",
        file.package.name,
        display::or_dash(&file.package.version),
        file.package.architecture
    );
    if file.added {
        format!("added {name} to {channel}\n")
    } else {
        format!("{name} was published in {channel} before, with the same contents\n")
    }
}

fn list(publications: &[Publication]) -> String {
    let row = |Publication { channel, distribution, project, release }: &Publication| {
        let packages = release
            .packages
            .iter()
            .map(|package| format!("{}:{}", package.name, package.architecture))
            .join(" ");
        let channel = match distribution {
            Some(distribution) => format!("{channel} ({distribution})"),
            None => channel.to_string(),
        };
        [channel, project.to_string(), release.version.to_string(), packages]
    };
    if publications.is_empty() {
        "no release is published".to_owned()
    } else {
        table(["CHANNEL", "PROJECT", "VERSION", "PACKAGES"], publications.iter().map(row))
    }
}

fn describe_snapshot(Snapshot { name, channel, at, .. }: &Snapshot, deleted: bool) -> String {
    if deleted {
        return format!("deleted the snapshot {name} of {channel}");
    }
    format!(
        "{name} is a snapshot of {channel} at {}\n\
         Next: give its clients the output of `debwright repo key --channel {name}`.",
        display::time(*at)
    )
}

fn list_snapshots(snapshots: &[Snapshot]) -> String {
    if snapshots.is_empty() {
        return String::new();
    }
    let row = |snapshot: &Snapshot| {
        [snapshot.name.to_string(), snapshot.channel.to_string(), display::time(snapshot.at)]
    };
    format!("\n{}", table(["SNAPSHOT", "CHANNEL", "AS OF"], snapshots.iter().map(row)))
}

fn verified(VerifyReport { channels, packages, problems, .. }: &VerifyReport) -> String {
    if problems.is_empty() {
        format!(
            "{}: signatures, indexes and {packages} package files are good, including the keyring",
            channel_names(channels)
        )
    } else {
        problems.iter().map(|text| format!("{BAD}problem:{BAD:#} {text}\n")).collect()
    }
}

fn describe_pruning(pruned: &Pruned) -> String {
    let mut text = String::new();
    for release in &pruned.releases {
        text +=
            &format!("removed {} {} from {}\n", release.project, release.version, release.channel);
    }
    let size = HumanBytes(pruned.freed_bytes);
    text + &match pruned.deleted.len() {
        0 => "no file to delete".to_owned(),
        1 => format!("deleted 1 file ({size})"),
        count => format!("deleted {count} files ({size})"),
    }
}
