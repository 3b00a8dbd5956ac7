//! Installs a release's packages in a step of a script, and explains a failure.

use debwright_base::error::Diagnostic;
use debwright_deb::installer;

use super::script::{StepId, Transcript, with_quoted_output};
use super::unpacked::{PackageFilter, Unpacked};

/// Returns the shell lines that install the selected packages.
pub(crate) fn install(release: &Unpacked, is_selected: PackageFilter) -> String {
    let selected = release.packages.iter().enumerate().filter(|(index, _)| is_selected(*index));
    let files: Vec<_> = selected.map(|(_, package)| release.path_of_copy(package)).collect();
    installer::replace_from_pool(&release.superseded) + &installer::install(&files)
}

/// Explains why a step that runs the package manager has failed, or returns `None` if it has
/// succeeded. The message starts with `summary`.
pub(crate) fn failure(transcript: &Transcript, id: StepId, summary: &str) -> Option<Diagnostic> {
    let failure = transcript.failure(id)?;
    let Some(step) = transcript.get(id) else {
        return Some(Diagnostic::new(format!("{summary}: {failure}")));
    };
    let output: Vec<_> = step.lines.iter().cloned().collect();
    let Some(explanation) = installer::explain(&output) else {
        return Some(Diagnostic::new(format!("{summary}: apt {failure}")));
    };

    let sentence = format!("{summary}: apt {}", step.failure.as_ref()?);
    let mut diagnostic = Diagnostic::new(with_quoted_output(&sentence, explanation.lines.iter()));
    if let Some(hint) = explanation.hint {
        diagnostic = diagnostic.hint(hint);
    }
    Some(diagnostic)
}
