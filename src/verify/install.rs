//! The install test: real apt and dpkg in throw-away overlays of the project's root.

use std::path::Path;

use anyhow::{Result, anyhow};

use super::gate::Gate;
use super::inspection::Inspection;
use super::load::Load;
use super::relations;
use super::request::Request;
use super::script::{Script, Step, StepId, Transcript, quote, with_quote};
use super::unpacked::Unpacked;
use super::words::{NO_BASELINE, check, count, skip_all, some_of};
use crate::model::{Check, CheckStatus};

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
const APT: &str = "apt-get -c /tmp/apt/conf -q -y --allow-downgrades";
/// Every file and linker entry, but for our work folder and the system's records of packages.
const SNAPSHOT: &str = r#"{ find / -xdev \( -path "$PWD" -o -path /run -o -path /var/log \
  -o -path /var/cache -o -path /var/lib/dpkg -o -path /var/lib/apt -o -path /var/lib/systemd \
  -o -path /var/lib/ucf \) -prune \
  -o ! -type d ! -path '/etc/*-' ! -path /etc/.pwd.lock -print 2>/dev/null || :
  ldconfig -p | sed -n 's/^\t\([^ ]*\) .* => /the linker entry \1 => /p'; } | sort"#;

type Scenario = fn(&Inspection) -> Result<(Vec<Check>, Option<Transcript>)>;

pub fn test(inspection: &Inspection, log: &mut dyn FnMut(&str)) -> Result<Vec<Check>> {
    let all = [Gate::Install, Gate::Load, Gate::Upgrade, Gate::Smoke, Gate::Purge];
    let system = inspection.request.sandbox.system_folder();
    if let Some(why) =
        inspection.new.foreign_to(relations::architecture(system).as_deref(), "the root")
    {
        return Ok(skip_all(&all, &why));
    }
    for release in [&inspection.new, &inspection.old] {
        release.offer_debs()?;
    }
    // Each has an overlay of its own, so they run side by side.
    let results = std::thread::scope(|scope| {
        let scenarios: [Scenario; 3] = [fresh, upgrade, smoke];
        scenarios
            .map(|scenario| scope.spawn(move || scenario(inspection)))
            .map(|thread| thread.join())
    });
    let mut checks = Vec::new();
    for result in results {
        let (found, transcript) = result.map_err(|_| anyhow!("the install test crashed"))??;
        transcript.inspect(|transcript| transcript.log(log));
        checks.extend(found);
    }
    // What fails a fresh install fails the rest too, and saying it once is enough.
    if let Some(install) = checks.first().filter(|check| check.status == CheckStatus::Failed) {
        return Ok(
            [vec![install.clone()], skip_all(&all[1..], "the packages do not install")].concat()
        );
    }
    Ok(checks)
}

fn run(inspection: &Inspection, name: &str, script: &Script) -> Result<Transcript> {
    let Request { sandbox, scratch, stop, .. } = *inspection.request;
    let spare = scratch.join(format!("root-{name}"));
    inspection.run(script, &inspection.host.in_root(sandbox, &spare, stop)?)
}

fn install(release: &Unpacked) -> String {
    let debs: Vec<_> =
        release.offered_debs().map(|path| quote(Path::new(".").join(path))).collect();
    format!("{APT} --reinstall install {}", debs.join(" "))
}

fn fresh(inspection: &Inspection) -> Result<(Vec<Check>, Option<Transcript>)> {
    let names: Vec<_> =
        inspection.new.packages.iter().map(|package| package.deb.name.as_str()).collect();
    let mut script = Script::default();
    let installed = script.required(&format!(
        "{SETUP}\nldconfig; {SNAPSHOT} >/tmp/before\n{}",
        install(&inspection.new)
    ));
    let load = Load::add(&mut script, &inspection.new, Path::new("/"));
    let purged = script.required(&format!("{APT} purge {}", names.join(" ")));
    let left = script.step(&format!("{SNAPSHOT} | comm -13 /tmp/before -"));
    let transcript = run(inspection, "fresh", &script)?;

    let install = match apt_failure(&transcript, installed) {
        Some(why) => {
            check(Gate::Install, CheckStatus::Failed, format!("the packages do not install: {why}"))
        }
        None => {
            check(Gate::Install, CheckStatus::Passed, format!("apt installs {}", names.join(", ")))
        }
    };
    let left_behind: Vec<String> =
        transcript.get(left).iter().flat_map(|step| step.lines.clone()).collect();
    let purge = if let Some(why) = apt_failure(&transcript, purged) {
        check(Gate::Purge, CheckStatus::Failed, format!("the packages cannot be purged: {why}"))
    } else if let Some(why) = transcript.failure(left) {
        check(Gate::Purge, CheckStatus::Failed, format!("the search for leftovers {why}"))
    } else if left_behind.is_empty() {
        check(Gate::Purge, CheckStatus::Passed, "no file and no linker entry is left")
    } else {
        let list = some_of(&left_behind, ", ");
        check(
            Gate::Purge,
            CheckStatus::Failed,
            format!(
                "purging leaves {list}; have a postrm script remove what the other scripts make"
            ),
        )
    };
    Ok((vec![install, load.check(&transcript, "installed"), purge], Some(transcript)))
}

fn upgrade(inspection: &Inspection) -> Result<(Vec<Check>, Option<Transcript>)> {
    let Some(from) = inspection.old.version() else {
        return Ok((skip_all(&[Gate::Upgrade], NO_BASELINE), None));
    };
    let mut script = Script::default();
    let earlier = script.required(&format!("{SETUP}\n{}", install(&inspection.old)));
    let upgraded = script.required(&install(&inspection.new));
    let load = Load::add(&mut script, &inspection.new, Path::new("/"));
    let transcript = run(inspection, "upgrade", &script)?;

    let problems = load.problems(&transcript);
    let (status, detail) = if let Some(why) = apt_failure(&transcript, earlier) {
        // A release that was broken must not block the one that mends it.
        (
            CheckStatus::Warned,
            format!("no upgrade was tried, because {from} itself does not install: {why}"),
        )
    } else if let Some(why) = apt_failure(&transcript, upgraded) {
        (CheckStatus::Failed, format!("the upgrade from {from} fails: {why}"))
    } else if !problems.is_empty() {
        (
            CheckStatus::Failed,
            format!("after the upgrade from {from}, {}", some_of(&problems, "\n")),
        )
    } else {
        (CheckStatus::Passed, format!("apt upgrades from {from}"))
    };
    Ok((vec![check(Gate::Upgrade, status, detail)], Some(transcript)))
}

fn smoke(inspection: &Inspection) -> Result<(Vec<Check>, Option<Transcript>)> {
    if !inspection.gates.contains(&Gate::Smoke) {
        return Ok((Vec::new(), None));
    }
    let mut script = Script::default();
    script.required(&format!("{SETUP}\n{}", install(&inspection.new)));
    let tests = Smoke::add(&mut script, inspection, "mkdir -p /tmp/smoke; cd /tmp/smoke");
    let transcript = run(inspection, "smoke", &script)?;
    Ok((vec![tests.check(&transcript, "with the packages installed")], Some(transcript)))
}

/// The lines of `verify.run`, as steps of a script.
pub struct Smoke<'a>(Vec<(&'a str, StepId)>);

impl<'a> Smoke<'a> {
    /// `enter` changes to the folder that the lines share.
    pub fn add(script: &mut Script, inspection: &Inspection<'a>, enter: &str) -> Self {
        let version = inspection.new.version().map(ToString::to_string).unwrap_or_default();
        let before = format!(
            "{enter}; export HOME=\"$PWD\" LC_ALL=C.UTF-8 DEBWRIGHT_VERSION={}",
            quote(version)
        );
        let add = |line: &'a String| {
            (line.as_str(), script.required(&format!("{before}; exec /bin/sh -ec {}", quote(line))))
        };
        Self(inspection.request.settings.run.iter().map(add).collect())
    }

    pub fn check(&self, transcript: &Transcript, manner: &str) -> Check {
        match self.0.iter().find_map(|(line, id)| Some((line, transcript.failure(*id)?))) {
            Some((line, why)) => check(
                Gate::Smoke,
                CheckStatus::Failed,
                format!("`{line}` of verify.run, {manner}, {why}"),
            ),
            None => check(
                Gate::Smoke,
                CheckStatus::Passed,
                format!("{} of verify.run passed {manner}", count(self.0.len(), "line")),
            ),
        }
    }
}

/// What apt and dpkg said went wrong, without their progress, and what to do about it.
fn apt_failure(transcript: &Transcript, id: StepId) -> Option<String> {
    let Some(Step { failure, lines }) = transcript.get(id) else {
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
            "Correct the dependency, or add it to root.packages and run `debwright root create`.",
        ),
    ];
    let advice = advice.iter().find(|(sign, _)| said().any(|line| line.contains(sign)));
    let quoted = with_quote(&format!("apt {how}"), said());
    Some(advice.map_or(quoted.clone(), |(_, advice)| format!("{quoted}\n{advice}")))
}
