//! The ABI gates against an oracle.
//!
//! A case has two versions of a header and a library, and a client. The client is built against the
//! old version and run against the new one. The gates must stop the release exactly if the client
//! misbehaves. `cases` has the written cases, and `generator.rs` makes random ones.

mod case;
mod generator;
mod trial;

use debwright_base::parallel;
use debwright_testing::sample;

use case::{Case, Expectation};
use trial::{Architecture, Compiler, Toolchain, Trial};

/// Runs the cases, and fails with a report of each that disagrees.
fn assert_agreement(cases: &[Case], toolchain: Toolchain) {
    assert!(!cases.is_empty());
    let results = parallel::map(cases, parallel::processors(), |case| {
        Ok(disagreement(case, toolchain).map(|problem| format!("{}: {problem}", case.title)))
    });
    let problems: Vec<_> = results.unwrap().into_iter().flatten().collect();
    assert!(problems.is_empty(), "{} cases disagree:\n\n{}", problems.len(), problems.join("\n\n"));
}

fn disagreement(case: &Case, toolchain: Toolchain) -> Option<String> {
    let trial = match Trial::run(case, toolchain) {
        Ok(trial) => trial,
        Err(problem) => return Some(problem),
    };
    let Trial { is_broken, report, .. } = &trial;
    let (should_break, should_stop) = match case.expectation {
        Expectation::Unknown => (*is_broken, *is_broken),
        Expectation::Break => (true, true),
        Expectation::BreakOn(architecture) if architecture == toolchain.architecture => {
            (true, true)
        }
        Expectation::BreakOn(_) | Expectation::Harmless => (false, false),
        Expectation::Missed => (true, false),

        Expectation::Doubtful => (false, true),
    };

    let text = report.to_string();
    let missing = case.findings.iter().find(|finding| should_stop && !text.contains(*finding));
    let problem = if *is_broken != should_break {
        format!("the case is wrong: the client {}", if *is_broken { "fails" } else { "works" })
    } else if report.has_failure() != should_stop {
        if should_stop { "the break was missed" } else { "this is a false alarm" }.to_owned()
    } else {
        format!("the report lacks {:?}", missing?)
    };
    let sources = if case.expectation == Expectation::Unknown { case.header.as_str() } else { "" };
    Some(format!("{problem}\n{text}{sources}"))
}

/// Prints the figures for docs/reference/abi.md.
#[test]
#[ignore = "this is a benchmark, and needs abidiff"]
fn beside_abidiff() {
    let cases = Case::read(&[
        "layout.c.txt",
        "headers.c.txt",
        "symbols.c.txt",
        "calls.c.txt",
        "calls.cpp.txt",
        "classes.cpp.txt",
        "templates.cpp.txt",
        "limits.cpp.txt",
    ]);
    let toolchain = Toolchain { compiler: Compiler::Gcc, architecture: Architecture::Amd64 };
    let results = parallel::map(&cases, parallel::processors(), |case| {
        let trial = Trial::run(case, toolchain).unwrap();
        Ok((trial.is_broken, trial.report.has_failure(), trial.is_reported_by_abidiff()))
    });
    let results = results.unwrap();
    for (kind, is_broken) in [("breaks", true), ("harmless changes", false)] {
        let of_kind = results.iter().filter(|result| result.0 == is_broken);
        let stopped = of_kind.clone().filter(|result| result.1).count();
        let reported = of_kind.clone().filter(|result| result.2).count();
        println!(
            "{} {kind}: debwright stops {stopped}, abidiff reports {reported}",
            of_kind.count()
        );
    }
}

/// Declares a test for each compiler. Clang is slow to start, so it gets a sample of the cases.
macro_rules! with_each_compiler {
    ($name:ident, $architecture:ident, $cases:expr) => {
        mod $name {
            use super::*;

            #[test]
            fn gcc() {
                let architecture = Architecture::$architecture;
                assert_agreement(&$cases, Toolchain { compiler: Compiler::Gcc, architecture });
            }

            #[test]
            fn clang() {
                let architecture = Architecture::$architecture;
                let toolchain = Toolchain { compiler: Compiler::Clang, architecture };
                assert_agreement(&sample($cases).collect::<Vec<_>>(), toolchain);
            }
        }
    };
}

with_each_compiler!(layout, Amd64, Case::read(&["layout.c.txt"]));
with_each_compiler!(headers, Amd64, Case::read(&["headers.c.txt"]));
with_each_compiler!(symbols, Amd64, Case::read(&["symbols.c.txt"]));
with_each_compiler!(calls, Amd64, Case::read(&["calls.c.txt", "calls.cpp.txt"]));
with_each_compiler!(calls_on_arm64, Arm64, Case::read(&["calls.c.txt", "calls.cpp.txt"]));
with_each_compiler!(classes, Amd64, Case::read(&["classes.cpp.txt"]));
with_each_compiler!(templates, Amd64, Case::read(&["templates.cpp.txt"]));
with_each_compiler!(limits, Amd64, Case::read(&["limits.cpp.txt"]));
with_each_compiler!(random, Amd64, generator::cases());
