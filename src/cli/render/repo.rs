//! `repo`.

use anyhow::Result;
use debwright_base::error::Diagnostic;
use debwright_model::Channel;
use debwright_repository::{Added, Pruned, Publication, Verdict};
use serde_json::json;

use crate::cli::console::{BAD, Console, table};
use crate::cli::exit::Exit;
use crate::commands::RepoAnswer;

pub fn answer(
    done: &RepoAnswer,
    sync_failure: Option<Diagnostic>,
    console: &Console,
) -> Result<Exit> {
    sync_failure.iter().for_each(|failure| console.error(failure));
    match done {
        RepoAnswer::Added { channel, packages } => {
            let lines = || packages.iter().map(|file| added(file, channel)).collect();
            console.result(&json!({ "channel": channel, "packages": packages }), lines)?;
        }
        RepoAnswer::Listed(publications) => {
            console.result(&json!({ "releases": publications }), || list(publications))?;
        }
        RepoAnswer::Verified(verdict) => {
            console.warn(&verdict.warnings);
            console.result(verdict, || verified(verdict))?;
            return Ok(Exit::done_if(verdict.problems.is_empty()));
        }
        RepoAnswer::Pruned { pruned, at_once } => {
            console.result(pruned, || prune(pruned, *at_once))?;
        }
        RepoAnswer::Key { repository, setup } => console.result(setup, || {
            let login = setup.auth_conf.as_ref().map(|line| {
                format!("# It is private. Put your login into /etc/apt/auth.conf.d/{repository}.conf:\n#   {line}\n")
            });
            format!(
                "# Save as /etc/apt/sources.list.d/{repository}.sources. Key: {}\n\
                 # To follow key changes, install {} and set\n\
                 # Signed-By to {}\n{}{}",
                setup.fingerprints.join(", "),
                setup.keyring_package,
                setup.keyring_file,
                login.unwrap_or_default(),
                setup.sources
            )
        })?,
        RepoAnswer::Signed { channels, fingerprints, lost } => {
            let object =
                json!({ "channels": channels, "fingerprints": fingerprints, "warnings": lost });
            console.result(&object, || {
                format!("signed {} with {}", names(channels), fingerprints.join(", "))
            })?;
        }
        RepoAnswer::Synced(done) => {
            let text = done.as_deref().unwrap_or("[apt] has no after_publish, and no bucket");
            console.result(&json!({ "synced": done.is_some() }), || text.to_owned())?;
        }
        RepoAnswer::Restored(restored) => {
            console.warn(&restored.warnings);
            let packages = debwright_base::text::counted(restored.packages, "package");
            let text = || format!("Restored {}, with {packages}", restored.channels.join(", "));
            console.result(restored, text)?;
        }
    }
    Ok(Exit::done_if(sync_failure.is_none()))
}

fn names(channels: &[Channel]) -> String {
    channels.iter().map(Channel::as_str).collect::<Vec<_>>().join(", ")
}

fn added(file: &Added, channel: &Channel) -> String {
    let name = format!(
        "{} {} ({})",
        file.package.name,
        crate::cli::display::or_dash(&file.package.version),
        file.package.architecture
    );
    if file.added {
        format!("added {name} to {channel}\n")
    } else {
        format!("{name} was published in {channel} before; the pool has these bytes\n")
    }
}

fn list(publications: &[Publication]) -> String {
    let row = |Publication { channel, distribution, project, release }: &Publication| {
        let names = release.packages.iter().map(|p| format!("{}:{}", p.name, p.architecture));
        let names = names.collect::<Vec<_>>().join(" ");
        let within = distribution.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
        [format!("{channel}{within}"), project.to_string(), release.version.to_string(), names]
    };
    if publications.is_empty() {
        "no release is published".to_owned()
    } else {
        table(["CHANNEL", "PROJECT", "VERSION", "PACKAGES"], publications.iter().map(row))
    }
}

fn verified(Verdict { channels, packages, problems, .. }: &Verdict) -> String {
    if problems.is_empty() {
        format!("{}: signatures, indexes and {packages} package files are good", names(channels))
    } else {
        problems.iter().map(|text| format!("{BAD}problem:{BAD:#} {text}\n")).collect()
    }
}

fn prune(pruned: &Pruned, at_once: bool) -> String {
    let releases = pruned.releases.iter();
    let text: String = releases
        .map(|r| format!("took {} {} out of {}\n", r.project, r.version, r.channel))
        .collect();
    let size = indicatif::HumanBytes(pruned.freed_bytes);
    text + &match pruned.deleted.len() {
        0 if at_once => "no file to delete".to_owned(),
        0 => "no file to delete; --now also deletes those in their grace period".to_owned(),
        1 => format!("deleted 1 file ({size})"),
        count => format!("deleted {count} files ({size})"),
    }
}
