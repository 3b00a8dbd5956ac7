//! Checks the syntax of maintainer scripts. Without a root, a client would be the first to run
//! them, and a package whose prerm does not parse cannot be removed.

use anyhow::Result;
use debwright_base::text::shell_quote;
use debwright_deb::shell_of;
use debwright_model::config::package::Script as ScriptKind;

use super::findings::Findings;
use super::inspection::Inspection;
use super::script::Script;

/// Has the shell parse each maintainer script of the release, without running it.
pub(crate) fn check_syntax(inspection: &Inspection) -> Result<Findings> {
    let release = inspection.new;
    let mut script = Script::default();
    let mut steps = Vec::new();
    for package in &release.packages {
        for kind in ScriptKind::ALL {
            let Some(bytes) = package.file.maintainer_script(*kind) else { continue };
            let text = String::from_utf8_lossy(bytes);
            let Some(shell) = text.lines().next().and_then(shell_of) else { continue };
            // An option such as extglob changes the syntax, and is set only when the script runs.
            let options = if shell == "bash" { "-O extglob -n" } else { "-n" };
            let file = format!("{}_{}.{kind}", release.tree.display(), package.name());
            std::fs::write(inspection.request.scratch.join(&file), bytes)?;
            let step = script.add_step(&format!("{shell} {options} {}", shell_quote(&file)));
            steps.push((format!("the {kind} script of {}", package.name()), step));
        }
    }

    let mut findings = Findings::default();
    if steps.is_empty() {
        return Ok(findings);
    }
    let transcript = inspection.run_script(&script, inspection.host)?;
    for (title, step) in steps {
        if let Some(failure) = transcript.failure(step) {
            findings.fail(format!("{title} has a syntax error; the shell {failure}"));
        }
    }
    Ok(findings)
}
