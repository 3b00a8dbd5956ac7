//! Prints the results of `diff`, `find` and `bisect`.

use anyhow::Result;
use debwright_base::text::printable;
use debwright_engine::bisect::Bisection;
use debwright_engine::queries::diff::{AcceptedBreak, DependencyChange, Diff, ReleaseRange};
use debwright_engine::queries::differences::{Differences, PackageChange};
use debwright_engine::queries::find::{FirstRelease, Match, SearchResult};
use debwright_model::ProjectName;
use debwright_model::version::Version;
use indicatif::HumanBytes;
use itertools::Itertools;

use crate::cli::console::{BOLD, Console, DIM, table};
use crate::cli::display;
use crate::cli::exit::Exit;

pub fn diff(diff: &Diff, console: &Console) -> Result<Exit> {
    console.warn(&diff.warnings);
    console.result(diff, || {
        let from = diff.from.title();
        let to = diff.to.title();
        let title = format!("{BOLD}{}: from {from} to {to}{BOLD:#}", diff.project);
        if diff.is_same_release() {
            return format!("{title}\nThat is the same release.");
        }

        let Differences { packages, toolchain, .. } = &diff.differences;

        let tools = toolchain.iter().map(|tool| {
            let from = display::or_dash(&tool.change.from);
            let to = display::or_dash(&tool.change.to);
            [tool.change.name.clone(), from, to, tool.target_names()].map(|cell| printable(&cell))
        });
        let sections = [
            title,
            dependency_table(&diff.needs),
            changes(&diff.gained, &diff.project, &format!("Only in {to}")),
            changes(&diff.lost, &diff.project, &format!("Only in {from}")),
            exports(&diff.differences),
            table(["PACKAGE", "FROM", "TO", "SIZE", "DEPENDS"], packages.iter().map(package_row)),
            table(["TOOLCHAIN", "FROM", "TO", ""], tools),
        ];
        sections
            .iter()
            .map(|section| section.trim_end())
            .filter(|section| !section.is_empty())
            .join("\n\n")
    })?;
    Ok(Exit::Done)
}

fn dependency_table(changes: &[DependencyChange]) -> String {
    let rows = changes.iter().map(|change| {
        [change.project.to_string(), display::or_dash(&change.from), display::or_dash(&change.to)]
    });
    table(["DEPENDENCY", "FROM", "TO"], rows)
}

pub fn bisected(bisection: &Bisection, console: &Console) -> Result<Exit> {
    console.warn(&bisection.warnings);
    console.result(bisection, || describe_bisection(bisection))?;
    Ok(Exit::Done)
}

fn describe_bisection(bisection: &Bisection) -> String {
    let Bisection { project, first_bad, last_good, untested, .. } = bisection;
    let mut text = format!(
        "{BOLD}The first bad release of {project} is {first_bad}.{BOLD:#} The last good release is \
         {last_good}.\n"
    );
    if !untested.is_empty() {
        text += &format!(
            "These releases in between could not be tested, so one of them may be the first: {}.\n",
            untested.iter().join(", ")
        );
    }
    if !bisection.needs.is_empty() {
        text += &format!("\n{}", dependency_table(&bisection.needs));
    }
    if bisection.changes.is_empty() {
        let command = format!("debwright diff {last_good} {first_bad} --project {project}");
        return format!(
            "{text}\nNo commit lies between them. `{command}` shows what else differs."
        );
    }

    let rows = bisection.changes.iter().map(|change| {
        let commit = format!("{:.10}", change.commit);
        [change.project.to_string(), commit, change.author.clone(), change.summary.clone()]
    });
    text += &format!("\n{}", table(["PROJECT", "COMMIT", "AUTHOR", "CHANGE"], rows));
    if bisection.more_changes {
        text += "There are more changes than these.";
    }
    text
}

fn package_row(package: &PackageChange) -> [String; 5] {
    let size = |bytes: Option<u64>| display::or_dash(&bytes.map(HumanBytes));
    let removed = package.depends_removed.iter().map(|entry| format!("- {entry}"));
    let added = package.depends_added.iter().map(|entry| format!("+ {entry}"));
    [
        package.target.label(&package.name),
        size(package.from_size),
        size(package.to_size),
        package.growth(),
        removed.chain(added).join("\n"),
    ]
}

/// Lists changes by ticket, followed by the accepted ABI breaks.
///
/// A release is shown with its project's name only if that is not the `compared` project.
fn changes(range: &ReleaseRange, compared: &ProjectName, title: &str) -> String {
    if range.releases == 0 {
        return String::new();
    }
    let release_name = |project: &ProjectName, version: &Version| {
        if project == compared { version.to_string() } else { format!("{project} {version}") }
    };

    let mut text = format!("{BOLD}{title}:{BOLD:#} {}\n", range.summary());
    for group in range.by_ticket() {
        let ticket = group[0].tickets.first().map_or("No ticket", |ticket| &ticket.id);
        text += &format!("{ticket}\n");
        for change in group {
            let release = release_name(&change.project, &change.release);
            text += &format!(
                "  * {} {DIM}({:.10}, {}, {release}){DIM:#}\n",
                change.summary, change.commit, change.author
            );
        }
    }
    for AcceptedBreak { project, release, acceptance } in &range.accepted_breaks {
        let release = release_name(project, release);
        let breaks = acceptance.what.replace('\n', "\n  ");
        text += &format!("ABI break in {release}, accepted by {}\n  {breaks}\n", acceptance.by);
    }
    text
}

/// Lists the removed and added symbols of each library.
fn exports(differences: &Differences) -> String {
    let mut text = String::new();
    for library in &differences.exports {
        let title = printable(&library.change.title());
        let targets = library.target_names();
        text += &format!("{BOLD}Exports of {title}{BOLD:#} {DIM}{targets}{DIM:#}\n");
        let symbols = &library.change.symbols;
        for (sign, names, unlisted) in [
            ('-', &symbols.removed, symbols.more_removed),
            ('+', &symbols.added, symbols.more_added),
        ] {
            for name in names {
                text += &format!("  {sign} {}\n", printable(name));
            }
            if unlisted > 0 {
                text += &format!("  {sign} and {unlisted} more\n");
            }
        }
    }
    text
}

pub fn found(found: &SearchResult, console: &Console) -> Result<Exit> {
    console.result(found, || {
        let header = ["PROJECT", "FIRST RELEASE", "NOW IN", "COMMIT", "CHANGE"];
        table(header, found.matches.iter().map(match_row)) + &found.remarks().join("\n")
    })?;
    Ok(Exit::Done)
}

fn match_row(change: &Match) -> [String; 5] {
    let mut first_release = match &change.release {
        None => "none yet".to_owned(),
        Some(release) if release.withdrawn_from.is_empty() => release.version.to_string(),
        Some(FirstRelease { version, withdrawn_from, .. }) => {
            format!("{version} (withdrawn from {})", withdrawn_from.iter().join(", "))
        }
    };
    if let Some(dependant) = &change.first_built_against {
        first_release += &format!(", used from {dependant} on");
    }
    let channels = change.channels.iter().map(|channel| &channel.name).join(", ");
    let tickets: String = change.tickets.iter().map(|ticket| format!("{}: ", ticket.id)).collect();
    [
        change.project.to_string(),
        first_release,
        if channels.is_empty() { "-".to_owned() } else { channels },
        format!("{:.10}", change.commit),
        tickets + &change.summary,
    ]
}
