//! `diff` and `find`.

use anyhow::Result;
use debwright_base::text;
use debwright_engine::queries::diff::{Diff, Stretch};
use debwright_engine::queries::differences::Differences;
use debwright_engine::queries::find::{Found, Match};
use debwright_model::ProjectName;
use debwright_model::version::Version;
use indicatif::HumanBytes;

use crate::cli::console::{BOLD, Console, DIM, table};
use crate::cli::display;
use crate::cli::exit::Exit;

pub fn diff(diff: &Diff, console: &Console) -> Result<Exit> {
    console.warn(&diff.warnings);
    console.result(diff, || {
        let (from, to) = (diff.from.title(), diff.to.title());
        let title = format!("{BOLD}{}: from {from} to {to}{BOLD:#}", diff.project);
        if diff.is_same_release() {
            return format!("{title}\nThat is the same release.");
        }
        let Differences { packages, toolchain, .. } = &diff.differences;
        let size = |size: Option<u64>| display::or_dash(&size.map(HumanBytes));
        let packages = packages.iter().map(|it| {
            let added = it.depends_added.iter().map(|entry| format!("+ {entry}"));
            let removed = it.depends_removed.iter().map(|entry| format!("- {entry}"));
            let depends = Vec::from_iter(removed.chain(added)).join("\n");
            [it.target.label(&it.name), size(it.from_size), size(it.to_size), it.growth(), depends]
        });
        let tools = toolchain.iter().map(|it| {
            let [from, to] = [&it.change.from, &it.change.to].map(display::or_dash);
            [it.change.name.clone(), from, to, it.places()].map(|cell| text::printable(&cell))
        });
        let needs = diff.needs.iter().map(|need| {
            [need.project.to_string(), display::or_dash(&need.from), display::or_dash(&need.to)]
        });
        let sections = [
            title,
            table(["DEPENDENCY", "FROM", "TO"], needs),
            stretch(&diff.gained, &diff.project, &format!("Only in {to}")),
            stretch(&diff.lost, &diff.project, &format!("Only in {from}")),
            exports(&diff.differences),
            table(["PACKAGE", "FROM", "TO", "SIZE", "DEPENDS"], packages),
            table(["TOOLCHAIN", "FROM", "TO", ""], tools),
        ];
        let filled = sections.iter().map(|it| it.trim_end()).filter(|it| !it.is_empty());
        Vec::from_iter(filled).join("\n\n")
    })?;
    Ok(Exit::Done)
}

fn stretch(stretch: &Stretch, compared: &ProjectName, title: &str) -> String {
    let name = |project: &ProjectName, version: &Version| {
        if project == compared { version.to_string() } else { format!("{project} {version}") }
    };
    if stretch.releases == 0 {
        return String::new();
    }
    let mut text = format!("{BOLD}{title}:{BOLD:#} {}\n", stretch.summary());
    for group in stretch.by_ticket() {
        text += &format!("{}\n", group[0].tickets.first().map_or("No ticket", |it| &it.id));
        for change in group {
            let (commit, author) = (&change.commit, &change.author);
            let release = name(&change.project, &change.release);
            text += &format!(
                "  * {} {DIM}({commit:.10}, {author}, {release}){DIM:#}\n",
                change.summary
            );
        }
    }
    for it in &stretch.accepted_breaks {
        let (by, what) = (&it.acceptance.by, it.acceptance.what.replace('\n', "\n  "));
        text += &format!(
            "ABI break in {}, accepted by {by}\n  {what}\n",
            name(&it.project, &it.release)
        );
    }
    text
}

fn exports(differences: &Differences) -> String {
    let mut text = String::new();
    for library in &differences.exports {
        let (title, places) = (text::printable(&library.change.title()), library.places());
        text += &format!("{BOLD}Exports of {title}{BOLD:#} {DIM}{places}{DIM:#}\n");
        let symbols = &library.change.symbols;
        for (sign, names, more) in [
            ('-', &symbols.removed, symbols.more_removed),
            ('+', &symbols.added, symbols.more_added),
        ] {
            text.extend(names.iter().map(|name| format!("  {sign} {}\n", text::printable(name))));
            text.extend((more > 0).then(|| format!("  {sign} and {more} more\n")));
        }
    }
    text
}

pub fn found(found: &Found, console: &Console) -> Result<Exit> {
    let row = |it: &Match| {
        let first = it.release.as_ref().map_or("none yet".to_owned(), |release| {
            let left = Vec::from_iter(release.withdrawn_from.iter().map(|it| it.as_str()));
            if left.is_empty() {
                release.version.to_string()
            } else {
                format!("{} (withdrawn from {})", release.version, left.join(", "))
            }
        });
        let first = match &it.first_built_against {
            Some(dependant) => format!("{first}, used from {dependant} on"),
            None => first,
        };
        let channels = Vec::from_iter(it.channels.iter().map(|it| it.name.as_str())).join(", ");
        let ticket = String::from_iter(it.tickets.iter().map(|it| format!("{}: ", it.id)));
        [
            it.project.to_string(),
            first,
            if channels.is_empty() { "-".to_owned() } else { channels },
            format!("{:.10}", it.commit),
            ticket + &it.summary,
        ]
    };
    console.result(found, || {
        let header = ["PROJECT", "FIRST RELEASE", "NOW IN", "COMMIT", "CHANGE"];
        table(header, found.matches.iter().map(row)) + &found.remarks().join("\n")
    })?;
    Ok(Exit::Done)
}
