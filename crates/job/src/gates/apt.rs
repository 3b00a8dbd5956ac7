//! Calling apt in a throw-away root, and reading its complaints.

use super::script::{Step, StepId, Transcript, quote, with_quote};
use super::unpacked::Unpacked;

/// The sandbox has one user, no network and nobody to ask, so apt drops no rights, knows no source
/// and runs no debconf beforehand.
const SETUP: &str = r#"mkdir -p /tmp/apt/none /tmp/apt/lists/partial /tmp/apt/archives/partial
cat >/tmp/apt/conf <<E
APT::Sandbox::User "root"; APT::Install-Recommends "false";
Dir::Etc::SourceList "/dev/null"; Dir::Etc::SourceParts "/tmp/apt/none";
Dir::State::Lists "/tmp/apt/lists"; Dir::Cache "/tmp/apt"; Dir::Log "/tmp/apt";
Dpkg::Use-Pty "false"; Dpkg::Options { "--force-unsafe-io"; "--force-confold"; };
#clear DPkg::Pre-Install-Pkgs;
E"#;
/// There is a pool only for a named target, or a project with needs.
const APT: &str = "apt-get -c /tmp/apt/conf -q -y --allow-downgrades \
    $([ ! -s pool/Packages ] || echo --with-source \"$PWD/pool/Packages\")";

/// The shell lines that install the packages for whose numbers `is_wanted` holds.
pub fn install(release: &Unpacked, is_wanted: &dyn Fn(usize) -> bool) -> String {
    let wanted = release.packages.iter().enumerate().filter(|(index, _)| is_wanted(*index));
    let debs: Vec<_> = wanted.map(|(_, package)| quote(release.offered_deb(package))).collect();
    format!("{}{SETUP}\n{APT} --reinstall install {}", supersede(release), debs.join(" "))
}

/// The shell lines that put the needed projects' packages in the place of the root's own.
pub fn supersede(release: &Unpacked) -> String {
    match release.superseded.join(" ") {
        names if names.is_empty() => names,
        names => format!("{SETUP}\n{APT} --only-upgrade install {names}\n"),
    }
}

/// The shell lines that install from the pool what meets these dependencies.
pub fn satisfy(needs: &str) -> String {
    if needs.is_empty() {
        String::new()
    } else {
        format!("{SETUP}\n{APT} satisfy {}\n", quote(needs))
    }
}

pub fn purge(names: &[&str]) -> String {
    format!("{APT} purge {}", names.join(" "))
}

/// What apt and dpkg said went wrong, without their progress, and what to do about it.
pub fn failure(transcript: &Transcript, id: StepId) -> Option<String> {
    let Some(Step { failure, lines, .. }) = transcript.get(id) else {
        return transcript.failure(id);
    };
    let how = failure.as_ref()?;
    let start = lines.iter().position(|line| {
        line.starts_with("dpkg: error")
            || line.starts_with("E: ")
            || line.contains("unmet dependencies")
    });
    let Some(start) = start else {
        return Some(format!("apt {}", transcript.failure(id)?));
    };
    // A failing script's own words come just before dpkg's.
    let is_progress = |line: &&String| {
        ["Setting up ", "Unpacking ", "Preparing to ", "Removing ", "Purging "]
            .iter()
            .any(|word| line.starts_with(word))
    };
    let own = if lines[start].starts_with("dpkg") {
        lines.range(..start).rev().take(4).take_while(|line| !is_progress(line)).count()
    } else {
        0
    };
    let said = || lines.range(start - own..).take(own + 6);
    let advice = [
        (
            "trying to overwrite",
            "Declare Replaces and Breaks (or Conflicts) on the package that had the file.",
        ),
        ("script", "Mend the maintainer script."),
        (
            "Depends:",
            "Correct the dependency. With a `root` table, add it to root.packages and run `debwright root create`.",
        ),
    ];
    let advice = advice.iter().find(|(sign, _)| said().any(|line| line.contains(sign)));
    let quoted = with_quote(&format!("apt {how}"), said());
    Some(advice.map_or(quoted.clone(), |(_, advice)| format!("{quoted}\n{advice}")))
}
