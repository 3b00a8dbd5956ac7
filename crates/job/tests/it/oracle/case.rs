//! The format of the written cases.
//!
//! ```text
//! === break: a member is inserted
//! header:  struct s { «|int inserted;» int b; }; int get(struct s *s);
//! library: int get(struct s *s) { return s->b; }
//! client:  struct s v[2] = {{1}, {2}}; CHECK(get(v) == 1);
//! finds:   struct s, in case.h
//! ```
//!
//! `«old|new»` marks what differs between the two versions. An indented line continues the line
//! before it. `client` is the body of `main`, and `helpers` is code that precedes `main`. Each
//! `finds` is a text that the gates' report must contain.

use super::trial::Architecture;

/// What the case's author expects, which guards against a client that proves nothing.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Expectation {
    /// Only the oracle knows, because the case is random.
    #[default]
    Unknown,
    Break,
    /// A break on this architecture, and harmless on the other.
    BreakOn(Architecture),
    Harmless,
    /// A break that no static check can see.
    Missed,

    /// A change that would break other clients than this one.
    Doubtful,
}

#[derive(Clone, Copy)]
pub enum Version {
    Old,
    New,
}

#[derive(Default)]
pub struct Case {
    pub title: String,
    pub expectation: Expectation,
    pub is_cpp: bool,
    pub header: String,
    pub library: String,
    pub helpers: String,
    pub client: String,
    pub findings: Vec<String>,
}

impl Case {
    /// Reads files in the directory `cases`.
    pub fn read(files: &[&str]) -> Vec<Self> {
        let directory = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/oracle/cases");
        let mut cases = Vec::new();
        for file in files {
            let text = std::fs::read_to_string(format!("{directory}/{file}")).unwrap();
            let is_cpp = file.ends_with(".cpp.txt");
            cases.extend(text.split("\n=== ").skip(1).map(|text| Self::parse(text, is_cpp)));
        }
        cases
    }

    fn parse(text: &str, is_cpp: bool) -> Self {
        let mut lines = text.lines();
        let (label, title) = lines.next().unwrap().split_once(": ").unwrap();
        let expectation = match label {
            "break" => Expectation::Break,
            "break on amd64" => Expectation::BreakOn(Architecture::Amd64),
            "break on arm64" => Expectation::BreakOn(Architecture::Arm64),
            "harmless" => Expectation::Harmless,
            "missed" => Expectation::Missed,

            "doubtful" => Expectation::Doubtful,
            _ => panic!("unknown label {label:?}"),
        };

        let mut case = Self { title: title.to_owned(), expectation, is_cpp, ..Self::default() };
        let mut key = "";
        for mut line in lines.filter(|line| !line.is_empty()) {
            if !line.starts_with(' ') {
                (key, line) = line.split_once(':').unwrap();
            }
            let code = match key {
                "header" => &mut case.header,
                "library" => &mut case.library,
                "helpers" => &mut case.helpers,
                "client" => &mut case.client,
                "finds" => {
                    case.findings.push(line.trim().to_owned());
                    continue;
                }
                _ => panic!("unknown key {key:?} in {title:?}"),
            };
            *code += &format!("{}\n", line.trim());
        }
        case
    }
}

impl Version {
    /// Returns this version of a text that has `«old|new»` marks.
    pub fn of(self, text: &str) -> String {
        let mut parts = text.split('«');
        let mut result = parts.next().unwrap().to_owned();
        for part in parts {
            let (choice, rest) = part.split_once('»').unwrap();
            let (old, new) = choice.split_once('|').unwrap();
            result += match self {
                Self::Old => old,
                Self::New => new,
            };
            result += rest;
        }
        result
    }
}
