//! The result of reading a project's build files, and the helpers that all the readers share.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use anyhow::Result;
use debwright_deb::Requirement;
use regex::Regex;

use super::limits;

/// What the build files reveal about a default build.
#[derive(Debug, Default)]
pub struct BuildFacts {
    /// The arguments that make the project build a shared library, without documentation and
    /// without network access.
    pub args: Vec<String>,
    /// Whether the project is certain to have tests when it is built with `args`.
    pub has_tests: bool,
    /// The packages of the build system itself.
    pub tools: BTreeSet<&'static str>,
    /// The libraries and programs without which the build is certain to fail.
    pub requirements: BTreeSet<Requirement>,
    /// Whether the build downloads something.
    pub downloads: bool,
    /// The compilers that the build is certain to need, other than those for C and C++.
    pub compilers: BTreeSet<Compiler>,
    /// The compilers that the build uses if they are installed.
    pub optional_compilers: BTreeSet<Compiler>,
    /// The libraries that a default build may link, named as for `-l`.
    pub links: BTreeSet<String>,
    /// Whether the project may set up CPack.
    pub uses_cpack: bool,
}

/// A compiler for a language other than C and C++.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Compiler {
    Cuda,
    Hip,
    Fortran,
}

impl Compiler {
    /// Recognises the name of a language, of its compiler, or of a toolkit that has the compiler.
    pub fn for_name(name: &str) -> Option<Self> {
        match name.to_lowercase().as_str() {
            "cuda" | "cudatoolkit" | "nvcc" => Some(Self::Cuda),
            "hip" | "hipcc" => Some(Self::Hip),
            "fortran" | "gfortran" => Some(Self::Fortran),
            _ => None,
        }
    }
}

impl BuildFacts {
    /// Records a required compiler, library or program. Ignores text that is not a plain name.
    pub fn require(&mut self, name: &str) {
        // A build may look for a library by the name of its file, such as `libc.so.6`.
        let file_name = name.split_once(".so").and_then(|(stem, _)| stem.strip_prefix("lib"));
        let name = file_name.unwrap_or(name);
        let is_plain = name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "+-_.".contains(c));
        if let Some(compiler) = Compiler::for_name(name) {
            self.compilers.insert(compiler);
        } else if is_plain {
            self.requirements.insert(Requirement(name.to_owned()));
        }
    }

    /// Records the modules of a list in pkg-config's syntax, such as `zlib >= 1.2 libdrm`.
    pub fn require_modules(&mut self, list: &str) {
        self.tools.insert("pkg-config");
        for word in list.split(|c: char| c.is_whitespace() || "<=>,".contains(c)) {
            self.require(word);
        }
    }
}

/// Matches the name of an option that builds documentation.
///
/// `init` turns such options off, because they require many tools that the library does not need.
pub const DOCUMENTATION_OPTION: &str = "(?i)(^|[_-])(docs?|documentation|doxygen)$";

/// Compiles a pattern that is part of this program. Panics if the pattern is invalid.
pub fn regex(text: &str) -> Regex {
    /// Some patterns contain names from the project, so their number needs a limit.
    const MAX_CACHED: usize = 500;
    // Compiling takes far longer than matching, and most patterns are used for many files.
    thread_local!(static CACHE: RefCell<HashMap<String, Regex>> = RefCell::default());
    CACHE.with_borrow_mut(|cache| {
        if cache.len() == MAX_CACHED {
            cache.clear();
        }
        let compile = || Regex::new(text).expect("a valid regex");
        cache.entry(text.to_owned()).or_insert_with(compile).clone()
    })
}

/// Returns the first group of the first match, trimmed.
pub fn capture(pattern: &str, text: &str) -> Option<String> {
    Some(regex(pattern).captures(text)?.get(1)?.as_str().trim().to_owned())
}

/// The value of a condition, as far as it is known without running the build.
///
/// The order of the variants makes `min` a logical AND, and `max` a logical OR.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Truth {
    No,
    Maybe,
    Yes,
}

impl From<bool> for Truth {
    fn from(value: bool) -> Self {
        if value { Self::Yes } else { Self::No }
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

/// Tracks the nested `if` blocks around the current line.
#[derive(Default)]
pub struct Branches(Vec<IfBlock>);

struct IfBlock {
    /// Whether the current branch is taken.
    current: Truth,
    /// Whether an earlier branch was taken.
    earlier: Truth,
}

impl Branches {
    /// Whether the current line is executed.
    pub fn live(&self) -> Truth {
        self.0.iter().map(|block| block.current).min().unwrap_or(Truth::Yes)
    }

    /// Enters an `if` in `file`.
    pub fn open(&mut self, condition: Truth, file: &Path) -> Result<()> {
        self.0.push(IfBlock { current: condition, earlier: Truth::No });
        limits::check_depth(file, self.0.len(), "conditions")
    }

    /// Moves to the next branch. For a plain `else`, pass [`Truth::Yes`].
    pub fn next(&mut self, condition: Truth) {
        if let Some(block) = self.0.last_mut() {
            block.earlier = block.earlier.max(block.current);
            block.current = condition.min(block.earlier.negated());
        }
    }

    /// Leaves the innermost `if`.
    pub fn close(&mut self) {
        self.0.pop();
    }
}
