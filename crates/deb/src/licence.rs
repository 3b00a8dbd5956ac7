//! The text of the copyright file.

use std::path::Path;

use anyhow::{Context, Result};
use debwright_payload::tree::{Entry, is_under_any};
use regex::Regex;

use crate::checkout;
use crate::draft::Draft;
use crate::request::Request;

const COMMON: &str = "/usr/share/common-licenses";

/// A licence of which Debian has one copy for all packages.
struct Common {
    file: &'static str,
    title: &'static str,
    version: &'static str,
    /// The last words of its appendix, which copies may leave out.
    end: &'static str,
}

const TERMS_END: &str = "END OF TERMS AND CONDITIONS";
const LESSER: &str = "GNU LESSER GENERAL PUBLIC LICENSE";
const GENERAL: &str = "GNU GENERAL PUBLIC LICENSE";
const LONG: [Common; 7] = [
    Common {
        file: "Apache-2.0",
        title: "Apache License",
        version: "Version 2.0, January 2004",
        end: TERMS_END,
    },
    Common {
        file: "GPL-2",
        title: GENERAL,
        version: "Version 2, June 1991",
        end: "instead of this License.",
    },
    Common {
        file: "GPL-3",
        title: GENERAL,
        version: "Version 3, 29 June 2007",
        end: "why-not-lgpl.html>.",
    },
    Common {
        file: "LGPL-2",
        title: "GNU LIBRARY GENERAL PUBLIC LICENSE",
        version: "Version 2, June 1991",
        end: "all there is to it!",
    },
    Common {
        file: "LGPL-2.1",
        title: LESSER,
        version: "Version 2.1, February 1999",
        end: "all there is to it!",
    },
    Common {
        file: "LGPL-3",
        title: LESSER,
        version: "Version 3, 29 June 2007",
        end: "choose that version for the Library.",
    },
    Common {
        file: "GFDL-1.2",
        title: "GNU Free Documentation License",
        version: "Version 1.2, November 2002",
        end: "their use in free software.",
    },
];

/// Words that refer to one of those without holding it.
const MENTIONS: [&str; 7] = [
    "gpl",
    "general public",
    "gfdl",
    "free documentation",
    "apache license",
    "apache-2",
    "perl itself",
];

/// The project's licences as one text; `None` if it has none.
pub fn find(
    request: &Request,
    drafts: &[Draft],
    warnings: &mut Vec<String>,
) -> Result<Option<String>> {
    let mut files = Vec::new();
    if let Some(path) = &request.config.license_file {
        files.push(checkout::read(request.files, path).context("`license_file`")?);
    } else {
        for path in checkout::licences(request.files) {
            match checkout::read(request.files, &path) {
                Ok(bytes) => files.push(bytes),
                Err(error) => warnings.push(format!("a licence is left out: {error:#}")),
            }
        }
    }
    let staged = || drafts.iter().flat_map(|draft| &draft.tree.0);
    if files.is_empty() {
        let is_licence =
            |path: &Path| checkout::is_licence(path) && is_under_any(path, &["doc", "licenses"]);
        if let Some((_, Entry::File(file))) = staged().find(|(path, _)| is_licence(path)) {
            files.extend(file.read(checkout::MAX_SIZE).ok());
        }
    }
    let mut texts = Vec::new();
    for bytes in files {
        // Policy asks for UTF-8; an old licence that is not is Latin-1.
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        let text = if malformed { encoding_rs::WINDOWS_1252.decode(&bytes).0 } else { text };
        texts.push(shortened(text.replace("\r\n", "\n"))?.trim_end().to_owned());
    }
    if texts.is_empty() {
        return Ok(None);
    }
    let mut text = texts.join("\n\n");
    if !text.contains(COMMON) && mentions_common(&text) {
        text +=
            &format!("\n\nOn Debian systems the full texts of common licences are in {COMMON}/.");
    }
    if !names_holder(&text) {
        // The GNU licences, for one, leave that to the top of each file.
        let headers = staged().filter(|(path, _)| is_under_any(path, &["include"])).take(50);
        let notice = headers.filter_map(|(_, entry)| entry.text().ok()).find_map(|header| {
            let line = header
                .lines()
                .take(40)
                .find(|line| line.contains("Copyright") && names_holder(line))?;
            Some(line[line.find("Copyright")?..].trim_end_matches([' ', '*', '/']).to_owned())
        });
        text = notice.map_or(text.clone(), |notice| format!("{notice}\n\n{text}"));
    }
    Ok(Some(text))
}

fn mentions_common(text: &str) -> bool {
    let words = text.to_ascii_lowercase().split_whitespace().collect::<Vec<_>>().join(" ");
    MENTIONS.iter().any(|mention| words.contains(mention))
}

/// Whether it has a notice with a year, or needs none.
pub fn names_holder(text: &str) -> bool {
    let has_year = |rest: &str| {
        rest.split(|c: char| !c.is_alphanumeric())
            .any(|word| word.len() == 4 && word.parse::<u16>().is_ok())
    };
    text.lines().map(str::to_ascii_lowercase).any(|line| {
        let notice = line.split_once("copyright").or(line.split_once('©'));
        notice.is_some_and(|(_, rest)| has_year(rest)) || line.contains("public domain")
    })
}

/// With a pointer in the place of each long licence.
fn shortened(mut text: String) -> Result<String> {
    for Common { file, title, version, end } in LONG {
        if !text.contains(version) {
            continue;
        }
        let words = |phrase: &str| regex::escape(phrase).replace(' ', r"[\s#*]+");
        // A copy may stand in a comment, or under a heading that is underlined.
        let start = format!(r" *{}[\s#*=-]+{}", words(title), words(version));
        let appendix = r"(?:[\s#*]+How to Apply These Terms.*?";
        let pointer = format!(
            "Licensed under the {title}, {version}.\nOn Debian systems its full text is in {COMMON}/{file}."
        );
        let terms = match file {
            "LGPL-3" | "GFDL-1.2" | "Apache-2.0" => words(end),
            _ => format!("{}{appendix}{})?", words(TERMS_END), words(end)),
        };
        let whole = Regex::new(&format!("(?s){start}.*?{terms}"))?;
        text = whole.replace_all(&text, pointer).into_owned();
    }
    Ok(text)
}

pub fn copyright_file(request: &Request, licence: Option<&str>) -> String {
    let config = request.config;
    let mut text = format!("{} is packaged by {}.\n", request.project, config.maintainer);
    if let Some(homepage) = &config.homepage {
        text += &format!("Its home is {homepage}\n");
    }
    format!("{text}\n{}\n", licence.unwrap_or("Its source names no licence."))
}
