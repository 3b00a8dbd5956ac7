//! Installing a release's packages as a step of a script, and reading the result.

use debwright_base::error::Diagnostic;
use debwright_deb::installer;

use super::script::{StepId, Transcript, with_quote};
use super::unpacked::Unpacked;

/// The shell lines that install the packages whose indexes `is_wanted` accepts.
pub fn install(release: &Unpacked, is_wanted: &dyn Fn(usize) -> bool) -> String {
    let wanted = release.packages.iter().enumerate().filter(|(index, _)| is_wanted(*index));
    let files: Vec<_> = wanted.map(|(_, package)| release.offered_deb(package)).collect();
    installer::replace_from_pool(&release.superseded) + &installer::install(&files)
}

/// Why a step that calls the package manager has failed, if it has. `what` begins the message.
pub fn failure(transcript: &Transcript, id: StepId, what: &str) -> Option<Diagnostic> {
    let with_tail = transcript.failure(id)?;
    let Some(step) = transcript.get(id) else {
        return Some(Diagnostic::new(format!("{what}: {with_tail}")));
    };
    let output: Vec<_> = step.lines.iter().cloned().collect();
    let Some(explanation) = installer::explain(&output) else {
        return Some(Diagnostic::new(format!("{what}: apt {with_tail}")));
    };
    let sentence = format!("{what}: apt {}", step.failure.as_ref()?);
    let diagnostic = Diagnostic::new(with_quote(&sentence, explanation.lines.iter()));
    Some(explanation.hint.into_iter().fold(diagnostic, Diagnostic::hint))
}
