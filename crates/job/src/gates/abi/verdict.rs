//! Turns the ABI gates' findings into checks, according to what the user has accepted.

use std::collections::BTreeSet;

use debwright_base::error::Diagnostic;
use debwright_model::config::verify::AbiPolicy;
use debwright_model::{AbiChange, CheckStatus};

use crate::gates::findings::Findings;
use crate::gates::request::{Accept, Request, Verdict};
use crate::gates::wording::sanitized_check;
use crate::gates::{SYMBOLS, TYPES};

/// The suffix of a key in [`Verdict::breaks`] for a library whose types cannot be compared.
pub(super) const NO_DEBUG_INFO_SUFFIX: &str = " debug info";
/// The suffix of a key in [`Verdict::breaks`] for a header that can no longer be compared.
pub(super) const NOT_COMPILED_SUFFIX: &str = " does not compile";

/// Separates a type's name from the digest of its change, in a key of [`Verdict::breaks`].
pub(super) const DIGEST_SEPARATOR: &str = " #";

/// Decides whether the breaks stop the release, from `verify.abi` and what has been accepted.
pub(super) fn decide(
    request: &Request,
    symbols: Findings,
    types: Findings,
    mut verdict: Verdict,
) -> Verdict {
    // The digests are ignored here. A type that has changed in two accepted releases differs
    // from the baseline in a third way, which has a digest of its own.
    let accepted_earlier: BTreeSet<&str> =
        request.accepted_earlier.iter().map(|key| without_digest(key)).collect();
    let new_breaks: Vec<_> = verdict
        .breaks
        .iter()
        .filter(|key| !accepted_earlier.contains(without_digest(key)))
        .collect();

    let (status, conclusion) = if request.settings.abi == AbiPolicy::Warn {
        verdict.breaks.clear();
        (CheckStatus::Warned, "this only warns, because verify.abi is \"warn\"".into())
    } else if new_breaks.is_empty() {
        verdict.breaks.clear();
        (CheckStatus::Warned, "this break was accepted when it was released".into())
    } else if let Some(refusal) = refusal(request.accept, &new_breaks, &verdict.abi) {
        (CheckStatus::Failed, refusal)
    } else {
        let accepted = Diagnostic::join(problems(&symbols).chain(problems(&types)));
        verdict.accepted = Some(accepted.unwrap_or_default().message);
        (CheckStatus::Warned, "this break was accepted".into())
    };

    for (gate, findings) in [(SYMBOLS, symbols), (TYPES, types)] {
        let check = if findings.faults.is_empty() {
            findings.into_check(gate)
        } else {
            let detail = Diagnostic::join(problems(&findings).chain([conclusion.clone()]));
            sanitized_check(gate, status, detail.unwrap_or_default())
        };
        verdict.checks.push(check);
    }
    verdict
}

fn problems(findings: &Findings) -> impl Iterator<Item = Diagnostic> {
    findings.faults.iter().map(|fault| fault.diagnostic.clone())
}

fn without_digest(key: &str) -> &str {
    key.split(DIGEST_SEPARATOR).next().unwrap_or_default()
}

/// Explains why these breaks stop the release. Returns `None` if they have been accepted.
fn refusal(accept: &Accept, breaks: &[&String], changes: &[AbiChange]) -> Option<Diagnostic> {
    match accept {
        Accept::Anything => None,
        Accept::Only(shown) if breaks.iter().all(|key| shown.contains(*key)) => None,
        Accept::Only(_) => Some(
            Diagnostic::new(
                "some of this is new since the run last stopped, and --accept-abi-break covers \
                 only what was shown then",
            )
            .cli_hint("to accept everything that is shown here, repeat the command"),
        ),
        Accept::Nothing if breaks.iter().all(|key| key.ends_with(NOT_COMPILED_SUFFIX)) => Some(
            Diagnostic::new("programs that include such a header could no longer be built")
                .cli_hint("to release it as it is, repeat the command with --accept-abi-break"),
        ),
        Accept::Nothing if breaks.iter().all(|key| key.ends_with(NO_DEBUG_INFO_SUFFIX)) => {
            Some(Diagnostic::new("a change of the types would go unnoticed").cli_hint(
                "to release without the comparison, repeat the command with --accept-abi-break",
            ))
        }
        Accept::Nothing => {
            let mut problem = Diagnostic::new(
                "this would break programs that are linked against the old library",
            );
            // A library that is missing altogether has its own hints, and cannot be ignored.
            if changes.iter().any(|change| !change.removed.is_empty() || change.changed.is_some()) {
                problem = problem
                    .hint("restore the old interface, or raise the SONAME")
                    .hint("to exempt a name permanently, add it to verify.ignore");
            }
            Some(
                problem.cli_hint("to accept the break, repeat the command with --accept-abi-break"),
            )
        }
    }
}
