//! Finds the project's licence and produces the text of the copyright file.

use std::path::Path;

use anyhow::{Context, Result};
use debwright_base::error::describe;
use debwright_payload::tree::{Entry, is_under_any};
use itertools::Itertools;
use regex::Regex;

use crate::checkout;
use crate::draft::Draft;
use crate::request::Request;

const COMMON_DIRECTORY: &str = "/usr/share/common-licenses";

/// A licence of which Debian installs one copy for all packages.
struct CommonLicence {
    file: &'static str,
    title: &'static str,
    version: &'static str,
    /// The last words of the licence's appendix. Copies may leave out the appendix.
    last_words: &'static str,
}

const TERMS_END: &str = "END OF TERMS AND CONDITIONS";
const LESSER: &str = "GNU LESSER GENERAL PUBLIC LICENSE";
const GENERAL: &str = "GNU GENERAL PUBLIC LICENSE";
const COMMON_LICENCES: [CommonLicence; 7] = [
    CommonLicence {
        file: "Apache-2.0",
        title: "Apache License",
        version: "Version 2.0, January 2004",
        last_words: TERMS_END,
    },
    CommonLicence {
        file: "GPL-2",
        title: GENERAL,
        version: "Version 2, June 1991",
        last_words: "instead of this License.",
    },
    CommonLicence {
        file: "GPL-3",
        title: GENERAL,
        version: "Version 3, 29 June 2007",
        last_words: "why-not-lgpl.html>.",
    },
    CommonLicence {
        file: "LGPL-2",
        title: "GNU LIBRARY GENERAL PUBLIC LICENSE",
        version: "Version 2, June 1991",
        last_words: "all there is to it!",
    },
    CommonLicence {
        file: "LGPL-2.1",
        title: LESSER,
        version: "Version 2.1, February 1999",
        last_words: "all there is to it!",
    },
    CommonLicence {
        file: "LGPL-3",
        title: LESSER,
        version: "Version 3, 29 June 2007",
        last_words: "choose that version for the Library.",
    },
    CommonLicence {
        file: "GFDL-1.2",
        title: "GNU Free Documentation License",
        version: "Version 1.2, November 2002",
        last_words: "their use in free software.",
    },
];

/// Phrases that refer to a common licence without containing its text.
const MENTIONS: [&str; 7] = [
    "gpl",
    "general public",
    "gfdl",
    "free documentation",
    "apache license",
    "apache-2",
    "perl itself",
];

/// Returns the project's licences as one text, or `None` if it has none.
pub(crate) fn find(
    request: &Request,
    drafts: &[Draft],
    warnings: &mut Vec<String>,
) -> Result<Option<String>> {
    let mut files = Vec::new();
    if let Some(path) = &request.config.license_file {
        files.push(
            checkout::read(request.source_directory, path).context("cannot use `license_file`")?,
        );
    } else {
        for path in checkout::licences(request.source_directory) {
            match checkout::read(request.source_directory, &path) {
                Ok(bytes) => files.push(bytes),
                Err(error) => warnings.push(format!("a licence is left out: {}", describe(&error))),
            }
        }
    }

    let staged = || drafts.iter().flat_map(|draft| &draft.tree.0);
    if files.is_empty() {
        let is_licence =
            |path: &Path| checkout::is_licence(path) && is_under_any(path, &["doc", "licenses"]);
        if let Some((_, Entry::File(file))) = staged().find(|(path, _)| is_licence(path))
            && let Ok(bytes) = file.read(checkout::MAX_SIZE)
        {
            files.push(bytes);
        }
    }

    let mut texts = Vec::new();
    for bytes in files {
        // Debian Policy requires UTF-8. An old licence that is not valid UTF-8 is read as Latin-1.
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        let text = if malformed { encoding_rs::WINDOWS_1252.decode(&bytes).0 } else { text };
        texts.push(shorten(text.replace("\r\n", "\n"))?.trim_end().to_owned());
    }
    if texts.is_empty() {
        return Ok(None);
    }

    let mut text = texts.join("\n\n");
    if !text.contains(COMMON_DIRECTORY) && mentions_common(&text) {
        text += &format!(
            "\n\nOn Debian systems the full texts of common licences are in {COMMON_DIRECTORY}/."
        );
    }
    if !names_holder(&text) {
        // Some licences, such as GNU's, leave the notice to the top of each source file.
        let headers = staged().filter(|(path, _)| is_under_any(path, &["include"])).take(50);
        let mut texts = headers.filter_map(|(_, entry)| entry.text().ok());
        if let Some(notice) = texts.find_map(|header| copyright_notice(&header)) {
            text = format!("{notice}\n\n{text}");
        }
    }
    Ok(Some(text))
}

/// Returns the copyright notice from the first lines of a header, without the comment markers.
fn copyright_notice(header: &str) -> Option<String> {
    let line =
        header.lines().take(40).find(|line| line.contains("Copyright") && names_holder(line))?;
    Some(line[line.find("Copyright")?..].trim_end_matches([' ', '*', '/']).to_owned())
}

fn mentions_common(text: &str) -> bool {
    let words = text.to_ascii_lowercase().split_whitespace().join(" ");
    MENTIONS.iter().any(|mention| words.contains(mention))
}

/// Whether the text has a copyright notice with a year, or needs none because the work is in the
/// public domain.
pub(crate) fn names_holder(text: &str) -> bool {
    let has_year = |rest: &str| {
        rest.split(|c: char| !c.is_alphanumeric())
            .any(|word| word.len() == 4 && word.parse::<u16>().is_ok())
    };
    text.lines().map(str::to_ascii_lowercase).any(|line| {
        let notice = line.split_once("copyright").or(line.split_once('©'));
        notice.is_some_and(|(_, rest)| has_year(rest)) || line.contains("public domain")
    })
}

/// Replaces the full text of each common licence with a pointer to Debian's copy.
fn shorten(mut text: String) -> Result<String> {
    for CommonLicence { file, title, version, last_words } in COMMON_LICENCES {
        if !text.contains(version) {
            continue;
        }
        let words = |phrase: &str| regex::escape(phrase).replace(' ', r"[\s#*]+");
        // A copy may be inside a comment, or have an underlined heading.
        let start = format!(r" *{}[\s#*=-]+{}", words(title), words(version));
        let appendix = r"(?:[\s#*]+How to Apply These Terms.*?";
        let pointer = format!(
            "Licensed under the {title}, {version}.\n\
             On Debian systems its full text is in {COMMON_DIRECTORY}/{file}."
        );
        let terms = match file {
            "LGPL-3" | "GFDL-1.2" | "Apache-2.0" => words(last_words),
            _ => format!("{}{appendix}{})?", words(TERMS_END), words(last_words)),
        };
        let full_text = Regex::new(&format!("(?s){start}.*?{terms}"))?;
        text = full_text.replace_all(&text, pointer).into_owned();
    }
    Ok(text)
}

/// Returns the text of the copyright file.
pub(crate) fn copyright_file(request: &Request, licence: Option<&str>) -> String {
    let config = request.config;
    let mut text = format!("{} is packaged by {}.\n", request.project, config.maintainer);
    if let Some(homepage) = &config.homepage {
        text += &format!("Its home is {homepage}\n");
    }
    format!("{text}\n{}\n", licence.unwrap_or("Its source names no licence."))
}
