//! Changed types and layouts, as libabigail's `abidiff` finds them in the debug info.

use std::path::Path;
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;
use sha2::{Digest, Sha256};

use super::inspection::Inspection;
use super::script::{Script, quote};
use super::unpacked::Object;
use crate::base::fs::read_limited;

const REPORT_LINES: usize = 40;
const REPORT_WIDTH: usize = 240;
const MAX_REPORT: u64 = 256 << 20;

pub enum Types {
    Same,
    Changed {
        /// As much as people are shown.
        report: String,
        /// One for each change, whatever lines its code has moved to.
        digests: Vec<String>,
    },
    /// They cannot be compared, for this reason.
    Unknown(String),
    /// abidiff itself failed.
    Broken(String),
}

pub fn compare(
    inspection: &Inspection,
    old: &Object,
    new: &Object,
    log: &mut dyn FnMut(&str),
) -> Result<Types> {
    let soname = new.name();
    let sides = [(&inspection.old, old, "the earlier"), (&inspection.new, new, "the new")];

    if let Some((.., which)) =
        sides.iter().find(|(release, object, _)| !release.has_debug_info(object))
    {
        return Ok(Types::Unknown(format!("{which} {soname} has no debug info; build with -g")));
    }
    // Added and removed symbols are the other check's. With the headers, a structure that they only
    // name is private and free to change.
    let mut line = String::from(
        "abidiff --changed-fns --changed-vars --no-added-syms --no-unreferenced-symbols",
    );
    let has_headers =
        sides.iter().all(|(release, ..)| !release.folders_named("include").is_empty());
    for ((release, ..), side) in sides.iter().zip(1..) {
        line += &format!(
            " --d{side} {}",
            quote(inspection.host.work().join(&release.tree).join("usr/lib/debug"))
        );
        for folder in release.folders_named("include").iter().filter(|_| has_headers) {
            line += &format!(" --hd{side} {}", quote(release.tree.join(folder)));
        }
    }
    for (release, object, _) in sides {
        line += &format!(" {}", quote(Path::new(".").join(&release.tree).join(&object.path)));
    }
    // The status is a set of bits: 1 and 2 are errors, 4 and 8 are findings.
    let mut script = Script::default();
    let id = script.step(&format!(
        "s=0; {line} >abidiff.txt || s=$?; head -n 1000 abidiff.txt; case $s in 0|4|12) ;; *) exit $s;; esac"
    ));
    let transcript = inspection.run(&script, &inspection.host)?;
    transcript.log(log);
    if let Some(why) = transcript.failure(id) {
        return Ok(Types::Broken(format!(
            "the types of {soname} were not compared: abidiff {why}"
        )));
    }
    let lines = transcript.get(id).into_iter().flat_map(|step| &step.lines);
    let changes = lines.skip_while(|line| !line.trim_start().starts_with("[C]"));
    // abidiff spells out a whole anonymous structure on one line.
    let report: Vec<&str> =
        changes.map(|line| line[..line.floor_char_boundary(REPORT_WIDTH)].trim_end()).collect();
    if report.is_empty() {
        return Ok(Types::Same);
    }
    let more = if report.len() > REPORT_LINES { "\n  (the run's log has more)" } else { "" };
    let whole = read_limited(&inspection.request.scratch.join("abidiff.txt"), MAX_REPORT)?;
    Ok(Types::Changed {
        report: report[..report.len().min(REPORT_LINES)].join("\n") + more,
        digests: digests(&String::from_utf8_lossy(&whole)),
    })
}

/// Each change starts with `[C]`, and ends with an empty line or the next one.
fn digests(report: &str) -> Vec<String> {
    static PLACE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r" at \S+:\d+:\d+").expect("a valid pattern"));
    let report = PLACE.replace_all(report, "");
    let changes =
        report.split("  [C] ").skip(1).map(|rest| rest.split("\n\n").next().unwrap_or(rest).trim());
    changes.map(|change| hex::encode(&Sha256::digest(change)[..8])).collect()
}
