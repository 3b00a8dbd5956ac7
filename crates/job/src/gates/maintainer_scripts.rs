//! Checks the syntax of maintainer scripts. Without a root they never run before a client runs them,
//! and a package whose prerm does not parse cannot be removed.

use anyhow::Result;
use debwright_base::text::shell_quote;
use debwright_deb::shell_of;
use debwright_model::config::package::Script as Kind;

use super::findings::Findings;
use super::inspection::Inspection;
use super::script::Script;

pub fn check_syntax(inspection: &Inspection) -> Result<Findings> {
    let release = inspection.new;
    let mut script = Script::default();
    let mut steps = Vec::new();
    for package in &release.packages {
        for kind in Kind::ALL {
            let Some(bytes) = package.deb.maintainer_script(*kind) else { continue };
            let text = String::from_utf8_lossy(bytes);
            let Some(shell) = text.lines().next().and_then(shell_of) else { continue };
            // An option such as extglob changes the syntax, and is set only when the script runs.
            let options = if shell == "bash" { "-O extglob -n" } else { "-n" };
            let file = format!("{}_{}.{kind}", release.tree.display(), package.deb.name);
            std::fs::write(inspection.request.scratch.join(&file), bytes)?;
            let step = script.step(&format!("{shell} {options} {}", shell_quote(&file)));
            steps.push((format!("the {kind} script of {}", package.deb.name), step));
        }
    }
    let mut found = Findings::default();
    if steps.is_empty() {
        return Ok(found);
    }
    let transcript = inspection.run(&script, inspection.host)?;
    for (title, step) in steps {
        if let Some(why) = transcript.failure(step) {
            found.stop(format!("{title} has a syntax error; the shell {why}"));
        }
    }
    Ok(found)
}
