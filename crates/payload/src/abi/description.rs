//! The description of a release's ABI, which is stored so that each release is read only once.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufReader, BufWriter, Read};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::corpus::Corpus;

/// Raise this number whenever the same files would be described differently. A release whose
/// description has another format is read again from its packages.
const FORMAT: u32 = 2;

/// The limit on the uncompressed size of a stored description.
const MAX_BYTES: u64 = 1 << 30;

/// What the libraries and the headers of one release say about its ABI.
#[derive(Clone, Serialize, Deserialize)]
pub struct Description {
    format: u32,
    /// The libraries whose debug info has been read, by SONAME.
    pub libraries: BTreeMap<String, Corpus>,
    pub headers: Headers,
}

/// What the compiler has found in the shipped headers.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Headers {
    /// Each header, by its path in the packages.
    pub files: BTreeMap<String, Header>,
    /// The types that the headers define, and their declarations of the exports.
    pub corpus: Corpus,
    /// The integer macros, constants and anonymous enumerators, by name.
    pub constants: BTreeMap<String, Vec<Constant>>,
    /// For each function that has array parameters, their numbers and their stated lengths.
    pub array_parameters: BTreeMap<String, BTreeSet<(usize, i128)>>,
    pub inputs: HeaderInputs,
}

/// Everything that the description of the headers depends on.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct HeaderInputs {
    /// A digest of each shipped file that a header could include.
    pub files: BTreeMap<String, String>,
    /// The files from outside the release that the headers include.
    pub external_files: BTreeSet<String>,
    /// A digest of those files, of the compiler and of its flags.
    pub environment: String,
    /// A digest of the exports that the headers declare.
    pub exports: String,
}

/// The result of compiling one header alone.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Header {
    /// The languages that were tried, starting with the most likely.
    pub attempts: Vec<Attempt>,
    /// The shipped headers that it includes, directly or not.
    pub includes: BTreeSet<String>,
    /// A digest of the header's own preprocessed code.
    pub own_code: String,
    /// The replacement text of each of the header's own macros.
    pub own_macros: BTreeMap<String, String>,
}

/// The result of compiling a header in one language.
#[derive(Clone, Serialize, Deserialize)]
pub struct Attempt {
    pub language: Language,
    /// A digest of the preprocessed code, or `None` if preprocessing has failed.
    pub code: Option<String>,
    /// The compiler's first error.
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Language {
    C,
    /// C++, in the compiler's default standard.
    Cpp,
    Cpp20,
}

/// A named integer that programs compile into their own code.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Constant {
    pub value: i128,
    /// The path of the defining header.
    pub header: String,
    pub kind: ConstantKind,
    /// Whether it is a private member of a class.
    pub is_private: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum ConstantKind {
    /// A macro with this replacement text.
    Macro(String),
    /// An enumerator of an unnamed enum.
    Enumerator,
    /// A `const` or `constexpr` variable.
    Variable,
}

impl Header {
    /// Returns the language in which the header is described, or `None` if it does not compile.
    pub fn language(&self) -> Option<Language> {
        self.attempts.iter().find(|attempt| attempt.error.is_none()).map(|attempt| attempt.language)
    }

    pub fn compiles_as(&self, language: Language) -> bool {
        self.attempts.iter().any(|attempt| attempt.language == language && attempt.error.is_none())
    }

    /// Returns each language in which the header does not compile, with the error.
    pub fn errors(&self) -> impl Iterator<Item = (Language, &str)> {
        self.attempts
            .iter()
            .filter_map(|attempt| Some((attempt.language, attempt.error.as_deref()?)))
    }
}

impl Headers {
    /// Adds a constant. Several headers may each have their own constant of the same name.
    pub fn add_constant(&mut self, name: String, constant: Constant) {
        let known = self.constants.entry(name).or_default();
        if known.iter().all(|other| other.header != constant.header) {
            known.push(constant);
        }
    }
}

impl Description {
    pub fn new(libraries: BTreeMap<String, Corpus>, headers: Headers) -> Self {
        Self { format: FORMAT, libraries, headers }
    }

    /// Returns the stored form, which is JSON compressed with zstd.
    pub fn encode(&self) -> Result<Vec<u8>> {
        let mut encoder = zstd::Encoder::new(Vec::new(), 1)?;
        encoder.include_checksum(true)?;
        let mut writer = BufWriter::new(encoder);
        serde_json::to_writer(&mut writer, self)?;
        Ok(writer.into_inner().map_err(|error| error.into_error())?.finish()?)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let mut json = Vec::new();
        zstd::Decoder::new(BufReader::new(bytes))?.take(MAX_BYTES).read_to_end(&mut json)?;
        let description: Self = serde_json::from_slice(&json)?;
        ensure!(description.format == FORMAT, "it has format {}", description.format);
        let corpora = description.libraries.values().chain([&description.headers.corpus]);
        let is_consistent = corpora.into_iter().all(Corpus::is_consistent);
        ensure!(is_consistent, "it refers to a type that it does not have");
        Ok(description)
    }
}
