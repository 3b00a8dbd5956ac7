//! Finds the single active definition of a number in a C or C++ header, and changes only its
//! digits.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use debwright_base::checked_string;
use debwright_base::error::Diagnostic;
use itertools::Itertools;

use super::lexer::{Encoding, Text, Token, Unit};

/// The size limit for a version file, in bytes.
pub const MAX_SIZE: u64 = 4 << 20;
/// The highest number that fits into a `long long` and into the journal.
pub const MAX_NUMBER: u64 = i64::MAX as u64;

checked_string!(
    /// A C identifier.
    Macro,
    |text| {
        let is_identifier = text.starts_with(|c: char| !c.is_ascii_digit())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if is_identifier { Ok(()) } else { Err(format!("{text:?} is not a C identifier")) }
    }
);

/// The contents of a version file, with its path for error messages.
#[derive(Clone, Copy)]
pub struct VersionFile<'a> {
    pub path: &'a Path,
    pub bytes: &'a [u8],
}

struct Definition {
    value: u64,
    line: usize,
    /// The highest value of the definition's type.
    max: u64,
    digits: Vec<Unit>,
    encoding: Encoding,
}

impl VersionFile<'_> {
    /// Returns the value of the macro, constant or enumerator with this name.
    pub fn read(self, name: &str) -> Result<u64> {
        Ok(self.definition(name)?.value)
    }

    /// Returns the file's bytes with the digits of this definition replaced by `value`.
    pub fn with(self, name: &str, value: u64) -> Result<Vec<u8>> {
        let Definition { line, max, digits, encoding: Encoding { width, low }, .. } =
            self.definition(name)?;
        ensure!(
            value <= max,
            "{}:{line}: {name} would overflow: {value} is above {max}",
            self.path.display()
        );
        let mut bytes = Vec::with_capacity(self.bytes.len() + 8);
        let mut copied = 0;
        for (index, digit) in digits.iter().enumerate() {
            bytes.extend_from_slice(&self.bytes[copied..digit.offset as usize]);
            copied = digit.offset as usize + width;
            // If the number is continued over several lines, the last line gets the digits. If that
            // line were left empty, its line ending could merge with the previous line ending.
            if index + 1 == digits.len() {
                for digit in value.to_string().bytes() {
                    bytes.extend((0..width).map(|byte| if byte == low { digit } else { 0 }));
                }
            }
        }
        bytes.extend_from_slice(&self.bytes[copied..]);
        Ok(bytes)
    }

    /// Returns the file's bytes with each of these numbers set to 0. Names that have no valid
    /// definition are skipped.
    pub fn masked(self, names: &[&str]) -> Vec<u8> {
        names.iter().fold(self.bytes.to_vec(), |bytes, name| {
            VersionFile { bytes: &bytes, ..self }.with(name, 0).unwrap_or(bytes)
        })
    }

    fn definition(self, name: &str) -> Result<Definition> {
        let file = self.path.display();
        ensure!(
            self.bytes.len() as u64 <= MAX_SIZE,
            "{file} is larger than the limit of {} MiB for a header",
            MAX_SIZE >> 20
        );
        let text = Text::decode(self.bytes);
        let lines = text.lines();
        let found = candidates(&lines, name);
        let candidate = match &found[..] {
            [only] => only,
            [] => match lines.iter().flatten().find(|token| token.is(name)) {
                Some(&mention) => bail!(
                    "{file}:{}: {name} is mentioned here, but has no active definition, such as \
                     `#define {name} 1`",
                    text.line(mention)
                ),
                None => {
                    bail!("{file}: there is no definition of {name}, such as `#define {name} 1`")
                }
            },
            several => {
                let locations = several
                    .iter()
                    .take(10)
                    .map(|candidate| format!("{file}:{}", text.line(candidate.name)))
                    .join(", ");
                let message = format!("{name} has {} definitions ({locations})", several.len());
                bail!(Diagnostic::new(message).hint("keep only one definition"));
            }
        };

        let line = text.line(candidate.name);
        let Some(digits) = decimal_digits(&candidate.value) else {
            let value = candidate.value.iter().map(|token| token.text()).join(" ");
            bail!(
                "{file}:{line}: the value of {name} is not a plain decimal number: `{value:.60}`"
            );
        };
        let Some(value) = Token(digits).text().parse().ok().filter(|&value| value <= candidate.max)
        else {
            bail!("{file}:{line}: the value of {name} overflows: it is above {}", candidate.max);
        };
        Ok(Definition {
            value,
            line,
            max: candidate.max,
            digits: digits.to_vec(),
            encoding: text.encoding,
        })
    }
}

/// A definition whose value has not been validated yet.
struct Candidate<'a> {
    name: Token<'a>,
    value: Vec<Token<'a>>,
    max: u64,
}

/// Finds every active `#define` and constant with this name.
fn candidates<'a>(lines: &[Vec<Token<'a>>], name: &str) -> Vec<Candidate<'a>> {
    let mut found = Vec::new();
    let mut code = Vec::new();
    let mut conditions = Conditions::default();
    for line in lines {
        match &line[..] {
            [hash, word, rest @ ..] if hash.is("#") => match rest {
                [defined, value @ ..]
                    if word.is("define") && defined.is(name) && conditions.is_active() =>
                {
                    found.push(Candidate {
                        name: *defined,
                        value: value.to_vec(),
                        max: MAX_NUMBER,
                    });
                }
                _ => conditions.apply(&word.text(), rest),
            },
            _ if conditions.is_active() => code.extend_from_slice(line),
            _ => {}
        }
    }
    found.extend(constants(&code, name));
    found.sort_by_key(|candidate| candidate.name.0[0].offset);
    found
}

/// The stack of open `#if` directives. Only a literal 0 or 1 is evaluated, and any other branch
/// counts as active.
#[derive(Default)]
struct Conditions(Vec<Branch>);

struct Branch {
    is_active: bool,
    /// Whether the remaining branches of this `#if` are certainly inactive.
    rest_inactive: bool,
}

impl Conditions {
    fn is_active(&self) -> bool {
        self.0.last().is_none_or(|branch| branch.is_active)
    }

    /// Updates the stack for one preprocessor directive.
    fn apply(&mut self, directive: &str, condition: &[Token]) {
        let inactive = match directive {
            "if" | "ifdef" | "ifndef" => !self.is_active(),
            "elif" | "elifdef" | "elifndef" | "else" => {
                self.0.pop().is_some_and(|branch| branch.rest_inactive)
            }
            "endif" => {
                self.0.pop();
                return;
            }
            _ => return,
        };
        let is_literal = |words: [&str; 2]| match without_parentheses(condition) {
            [only] if directive.ends_with("if") => words.iter().any(|word| only.is(word)),
            _ => false,
        };
        self.0.push(Branch {
            is_active: !inactive && !is_literal(["0", "false"]),
            rest_inactive: inactive || is_literal(["1", "true"]),
        });
    }
}

/// Finds definitions such as `constexpr int NAME = 1;` and `const char NAME[]{"1"};`, and
/// enumerators.
fn constants<'a>(code: &[Token<'a>], name: &str) -> Vec<Candidate<'a>> {
    let mut found = Vec::new();
    let mut is_constant = false;
    let mut in_enum = false;
    let mut saw_enum = false;
    let mut declared = IntegerType::default();
    let mut rest = code;
    while let Some((&token, after)) = rest.split_first() {
        rest = after;
        match token.text().as_str() {
            "const" | "constexpr" | "constinit" => is_constant = true,
            "enum" => saw_enum = true,
            delimiter @ (";" | "{" | "}") => {
                in_enum = delimiter == "{" && saw_enum;
                is_constant = false;
                saw_enum = false;
                declared = IntegerType::default();
            }
            word if word == name && (is_constant || in_enum) => {
                let after = match after {
                    [open, close, after @ ..] if open.is("[") && close.is("]") => after,
                    _ => after,
                };
                let starts_value = |token: &Token| token.is("=") || token.is("{");
                let ends_value = |token: &Token| token.is(";") || token.is(",") || token.is("}");
                if after.first().is_some_and(starts_value) {
                    let start =
                        after.iter().take(2).take_while(|token| starts_value(token)).count();
                    let value: Vec<_> = after[start..]
                        .iter()
                        .copied()
                        .take_while(|token| !ends_value(token))
                        .collect();
                    rest = &after[start + value.len()..];
                    found.push(Candidate { name: token, value, max: declared.max() });
                }
            }
            word => declared.add(word),
        }
    }
    found
}

/// The integer type of a declaration, collected from its keywords.
#[derive(Default)]
struct IntegerType {
    bits: Option<u32>,
    unsigned: bool,
}

impl IntegerType {
    fn add(&mut self, word: &str) {
        let sized = word
            .trim_start_matches('u')
            .strip_prefix("int")
            .and_then(|rest| rest.strip_suffix("_t")?.parse().ok());
        match (word, sized) {
            ("short", _) => self.bits = Some(16),
            ("long", _) => self.bits = Some(64),
            ("int" | "unsigned", _) => self.bits = self.bits.or(Some(32)),
            (_, Some(bits @ 8..=64)) => self.bits = Some(bits),
            _ => return,
        }
        self.unsigned |= word.starts_with('u');
    }

    fn max(&self) -> u64 {
        let bits = self.bits.unwrap_or(64) - u32::from(!self.unsigned);
        MAX_NUMBER.min(u64::MAX >> (64 - bits))
    }
}

fn without_parentheses<'t, 'a>(mut tokens: &'t [Token<'a>]) -> &'t [Token<'a>] {
    while let [open, inner @ .., close] = tokens
        && open.is("(")
        && close.is(")")
    {
        tokens = inner;
    }
    tokens
}

/// Returns the digits of `12`, `12UL`, `(12)` or `"12"`. A leading zero is refused, because it
/// makes the number octal.
fn decimal_digits<'a>(value: &[Token<'a>]) -> Option<&'a [Unit]> {
    let [Token(units)] = without_parentheses(value) else {
        return None;
    };
    let digits = match units {
        [open, inner @ .., close] if open.ascii == b'"' && close.ascii == b'"' => inner,
        _ => &units[..units.iter().rposition(|unit| !b"uUlL".contains(&unit.ascii))? + 1],
    };
    let is_numeric = digits.iter().all(|unit| unit.ascii.is_ascii_digit());
    (is_numeric && (digits.first()?.ascii != b'0' || digits.len() == 1)).then_some(digits)
}

#[cfg(test)]
mod tests;
