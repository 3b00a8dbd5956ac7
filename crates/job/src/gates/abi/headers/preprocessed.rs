//! Reads the preprocessor's output: which files were included, and which macros they define.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::LazyLock;

use debwright_payload::abi::Header;
use itertools::Itertools;
use regex::{Regex, bytes};
use sha2::{Digest, Sha256};

/// How many macros deep a definition is examined. The compiler judges the rest.
const MAX_EXPANSION_DEPTH: usize = 200;

/// Words that no integer constant has, or that give it a different value each time.
const NOT_IN_CONSTANTS: &str = "_Pragma __attribute __attribute__ __declspec __COUNTER__ __LINE__ \
    __inline __inline__ constexpr explicit extern inline namespace noexcept override return static \
    template throw typedef using virtual";

/// The result of preprocessing one or more headers.
#[derive(Default)]
pub(super) struct Preprocessed<'a> {
    /// A digest of all code. Two outputs with the same digest compile alike.
    pub code_digest: String,
    /// A digest of the code of each shipped header that was included.
    pub shipped: BTreeMap<String, Sha256>,
    /// The code of the shipped headers.
    pub shipped_code: String,
    /// The other included files, as the compiler has named them.
    pub external: BTreeSet<String>,
    /// The macros that are defined at the end.
    pub macros: HashMap<&'a str, Macro<'a>>,
}

pub(super) struct Macro<'a> {
    pub has_parameters: bool,
    pub text: &'a str,
    /// The defining header, if it is a shipped header.
    pub header: Option<String>,
}

impl<'a> Preprocessed<'a> {
    /// Reads the output of `cc -E -dD`. `packaged_path` identifies the shipped headers.
    pub(super) fn parse(output: &'a str, packaged_path: impl Fn(&str) -> Option<String>) -> Self {
        let mut result = Self::default();
        let mut all_code = Sha256::new();
        let mut known_files = HashMap::new();
        let mut header = None;

        for line in output.lines().map(str::trim).filter(|line| !line.is_empty()) {
            if let Some(file) = marked_file(line) {
                header.clone_from(known_files.entry(file).or_insert_with(|| {
                    let path = unescape(file);
                    let header = packaged_path(&path);
                    if let Some(header) = &header {
                        result.shipped.entry(header.clone()).or_default();
                    } else {
                        result.external.insert(path);
                    }
                    header
                }));
            } else if let Some(definition) = line.strip_prefix("#define ") {
                let end = definition.find([' ', '(']).unwrap_or(definition.len());
                let (name, text) = definition.split_at(end);
                let has_parameters = text.starts_with('(');
                let text = text.trim();
                let header = header.clone();
                result.macros.insert(name, Macro { has_parameters, text, header });
            } else if let Some(name) = line.strip_prefix("#undef ") {
                result.macros.remove(name);
            } else {
                let mut own_code =
                    header.as_ref().and_then(|header| result.shipped.get_mut(header));
                // Strings are left out, because `__FILE__` depends on how a header was included.
                for code in line.split('"').step_by(2) {
                    all_code.update(code);
                    if let Some(own_code) = &mut own_code {
                        own_code.update(code);
                    }
                }
                all_code.update("\n");
                if header.is_some() && !line.starts_with('#') {
                    result.shipped_code += line;
                    result.shipped_code.push(' ');
                }
            }
        }
        result.code_digest = hex::encode(all_code.finalize());
        result
    }

    /// Returns what this output shows about a header that was preprocessed alone.
    pub(super) fn header(&self, path: &str) -> Header {
        let own_macros =
            self.macros.iter().filter(|(_, defined)| defined.header.as_deref() == Some(path));
        Header {
            attempts: Vec::new(),
            includes: self.shipped.keys().filter(|other| *other != path).cloned().collect(),
            own_code: self.code_of(path),
            own_macros: own_macros
                .map(|(name, defined)| (name.to_string(), defined.text.to_owned()))
                .collect(),
        }
    }

    /// Whether a header has the same code and macros here as it has alone.
    pub(super) fn agrees_with(&self, path: &str, alone: &Header) -> bool {
        self.code_of(path) == alone.own_code
            && alone.own_macros.iter().all(|(name, text)| {
                self.macros.get(name.as_str()).is_some_and(|defined| defined.text == text)
            })
    }

    fn code_of(&self, path: &str) -> String {
        self.shipped.get(path).map(|code| hex::encode(code.clone().finalize())).unwrap_or_default()
    }

    /// Returns each parameter that is declared as an array with a length: the name of its function,
    /// its number, and the expression for the length.
    pub(super) fn array_parameters(&self) -> Vec<(&str, usize, &str)> {
        // A list of parameters may have two levels of parentheses, as in a macro's expansion.
        static FUNCTION: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"([0-9A-Za-z_]+) *\(((?:[^()]|\((?:[^()]|\([^()]*\))*\))*)\)")
                .expect("a valid pattern")
        });
        // Unlike an argument such as `list[2]`, a parameter starts with a type.
        static ARRAY: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(
                r"^ *[A-Za-z_][0-9A-Za-z_:<> *]*[ *][0-9A-Za-z_]* *\[(?:static |const )*([^\]]+)\]",
            )
            .expect("a valid pattern")
        });
        let mut found = Vec::new();
        for statement in self.shipped_code.split([';', '{', '}']).filter(|code| code.contains('['))
        {
            for function in FUNCTION.captures_iter(statement) {
                let (_, [name, parameters]) = function.extract();
                for (index, parameter) in split_outermost(parameters, ",").into_iter().enumerate() {
                    let length = ARRAY.captures(parameter).map(|array| array.extract::<1>().1[0]);
                    found.extend(length.map(|length| (name, index + 1, length)));
                }
            }
        }
        found
    }

    /// Picks those of the qualified names that may be an enum, an enumerator or a typedef in one of
    /// the shipped classes.
    pub(super) fn nested_names(&self, qualified_names: &str) -> impl Iterator<Item = String> {
        static CLASS: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?-u:\b)(?:class|struct|union)(?-u:\b)[^;{]*\{").expect("a valid pattern")
        });
        // An enum with its first enumerator, or the name at the end of a typedef.
        static NESTED: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?-u:\b)enum(?-u:\b)[^;{]*\{[^,=}]*|\} *[0-9A-Za-z_]+ *[;,]")
                .expect("a valid pattern")
        });
        let words_of = |pattern: &Regex| -> HashSet<&str> {
            let is_separator = |character: char| !character.is_alphanumeric() && character != '_';
            let matches = pattern.find_iter(&self.shipped_code);
            matches.flat_map(|found| found.as_str().split(is_separator)).collect()
        };
        let classes = words_of(&CLASS);
        let nested = words_of(&NESTED);
        let is_nested = move |name: &&str| {
            let mut parts = name.rsplit("::");
            !name.contains(['(', '<'])
                && parts.next().is_some_and(|last| nested.contains(last))
                && parts.next().is_some_and(|scope| classes.contains(scope))
        };
        qualified_names.lines().filter(is_nested).unique().map(str::to_owned)
    }

    pub(super) fn is_clang(&self) -> bool {
        self.macros.contains_key("__clang__")
    }

    /// Returns the shipped macros that may be integer constants, sorted by name.
    ///
    /// The compiler decides which of them are. This only leaves out the macros that would derail
    /// it, such as one that opens a brace.
    pub(super) fn possible_constants(&self) -> BTreeMap<&str, &Macro<'a>> {
        let mut verdicts = HashMap::new();
        let shipped = self.macros.iter().filter(|(_, defined)| defined.header.is_some());
        shipped
            .filter(|(_, defined)| !defined.has_parameters && !defined.text.is_empty())
            .filter(|(name, _)| self.may_be_in_constant(name, MAX_EXPANSION_DEPTH, &mut verdicts))
            .map(|(name, defined)| (*name, defined))
            .collect()
    }

    fn may_be_in_constant(
        &self,
        word: &'a str,
        depth: usize,
        verdicts: &mut HashMap<&'a str, bool>,
    ) -> bool {
        static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"'(\\.|[^\\'])+'|\.?[0-9][0-9A-Za-z_.']*|[A-Za-z_][0-9A-Za-z_]*|[^ ]")
                .expect("a valid pattern")
        });
        if let Some(verdict) = verdicts.get(word) {
            return *verdict;
        }
        let defined = match self.macros.get(word) {
            Some(defined) if depth > 0 => defined,
            _ => return NOT_IN_CONSTANTS.split_whitespace().all(|listed| listed != word),
        };

        // A macro may mention itself.
        verdicts.insert(word, true);
        let mut open_parentheses = 0;
        let mut tokens = TOKEN.find_iter(defined.text).map(|token| token.as_str());
        let has_only_harmless_tokens = tokens.all(|token| {
            open_parentheses += i32::from(token == "(") - i32::from(token == ")");
            match token.as_bytes() {
                [b'{' | b'}' | b';' | b'"' | b'\''] => false,
                [b'0'..=b'9', ..] | [b'.', _, ..] => !token.contains('.'),
                [_] => open_parentheses >= 0 && self.may_be_in_constant(token, depth - 1, verdicts),
                _ => self.may_be_in_constant(token, depth - 1, verdicts),
            }
        });
        let verdict = has_only_harmless_tokens && open_parentheses == 0;
        verdicts.insert(word, verdict);
        verdict
    }
}

/// Returns the escaped file name of a line such as `# 12 "gpu.h" 2`.
fn marked_file(line: &str) -> Option<&str> {
    let rest =
        line.strip_prefix("# ")?.trim_start_matches(|character: char| character.is_ascii_digit());
    Some(rest.strip_prefix(" \"")?.rsplit_once('"')?.0)
}

fn unescape(file: &str) -> String {
    static ESCAPE: LazyLock<bytes::Regex> =
        LazyLock::new(|| bytes::Regex::new(r"\\([0-3][0-7]{2}|.)").expect("a valid pattern"));
    let unescaped =
        ESCAPE.replace_all(file.as_bytes(), |escape: &bytes::Captures| match escape[1] {
            [high, middle, low] if high.is_ascii_digit() => {
                vec![(high - b'0') * 64 + (middle - b'0') * 8 + (low - b'0')]
            }
            _ => escape[1].to_vec(),
        });
    String::from_utf8_lossy(&unescaped).into_owned()
}

/// Splits a text at each separator that is outside all brackets.
pub(super) fn split_outermost<'a>(text: &'a str, separator: &str) -> Vec<&'a str> {
    let mut parts = Vec::new();
    let mut start = 0;
    let mut depth = 0;
    for (index, character) in text.char_indices() {
        depth += i32::from("<(".contains(character)) - i32::from(">)".contains(character));
        if depth == 0 && index >= start && text[index..].starts_with(separator) {
            parts.push(&text[start..index]);
            start = index + separator.len();
        }
    }
    parts.push(&text[start..]);
    parts
}
