//! What a build system's files tell, and what their readers share.

use std::collections::BTreeSet;

use debwright_deb::Requirement;
use regex::Regex;

#[derive(Debug, Default)]
pub struct Reading {
    /// What makes it build a shared library, with no documents and no network.
    pub args: Vec<String>,
    /// Whether it is sure to have tests, with those arguments.
    pub has_tests: bool,
    /// The packages of the build system itself.
    pub tools: BTreeSet<&'static str>,
    /// Only what it is sure to stop without.
    pub requirements: BTreeSet<Requirement>,
    pub downloads: bool,
    /// The compilers beside those for C and C++ that a default build surely needs.
    pub compilers: BTreeSet<Compiler>,
    /// Those that it uses if it finds them.
    pub optional_compilers: BTreeSet<Compiler>,
    /// The libraries that a default build may link, by the names that `-l` takes.
    pub links: BTreeSet<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Compiler {
    Cuda,
    Hip,
    Fortran,
}

impl Compiler {
    /// For the name of a language, or of a package that comes with the compiler.
    pub fn for_name(name: &str) -> Option<Self> {
        match name.to_lowercase().as_str() {
            "cuda" | "cudatoolkit" | "nvcc" => Some(Self::Cuda),
            "hip" | "hipcc" => Some(Self::Hip),
            "fortran" | "gfortran" => Some(Self::Fortran),
            _ => None,
        }
    }
}

impl Reading {
    pub fn require(&mut self, name: &str) {
        let is_plain = name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "+-_.".contains(c));
        if let Some(compiler) = Compiler::for_name(name) {
            self.compilers.insert(compiler);
        } else if is_plain {
            self.requirements.insert(Requirement(name.to_owned()));
        }
    }

    /// From pkg-config's own form, such as `zlib >= 1.2 libdrm`.
    pub fn require_modules(&mut self, list: &str) {
        self.tools.insert("pkg-config");
        list.split(|c: char| c.is_whitespace() || "<=>,".contains(c))
            .for_each(|word| self.require(word));
    }
}

/// The name of a switch for documents. Their tools are many, and a library needs none of them.
pub const DOCUMENTS: &str = "(?i)(^|[_-])(docs?|documentation|doxygen)$";

/// For a regex of this program's own.
pub fn regex(text: &str) -> Regex {
    Regex::new(text).expect("a valid regex")
}

/// The first group of the first match.
pub fn capture(pattern: &str, text: &str) -> Option<String> {
    Some(regex(pattern).captures(text)?.get(1)?.as_str().trim().to_owned())
}

/// Whether a condition holds, as far as that shows without running anything.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Truth {
    No,
    Maybe,
    Yes,
}

impl From<bool> for Truth {
    fn from(holds: bool) -> Self {
        if holds { Self::Yes } else { Self::No }
    }
}

impl Truth {
    pub fn negated(self) -> Self {
        match self {
            Self::No => Self::Yes,
            Self::Maybe => Self::Maybe,
            Self::Yes => Self::No,
        }
    }
}

/// The open `if`s: whether the present branch of each is taken, and whether an earlier one was.
#[derive(Default)]
pub struct Branches(Vec<(Truth, Truth)>);

impl Branches {
    pub fn live(&self) -> Truth {
        self.0.iter().map(|(present, _)| *present).min().unwrap_or(Truth::Yes)
    }

    pub fn open(&mut self, condition: Truth) {
        self.0.push((condition, Truth::No));
    }

    /// An `else` is a branch whose condition holds.
    pub fn next(&mut self, condition: Truth) {
        if let Some((present, earlier)) = self.0.last_mut() {
            *earlier = (*earlier).max(*present);
            *present = condition.min(earlier.negated());
        }
    }

    pub fn close(&mut self) {
        self.0.pop();
    }
}
