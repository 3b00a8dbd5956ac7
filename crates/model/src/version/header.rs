//! Finds the one live definition of a number in a C or C++ header, and changes only its digits.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use debwright_base::checked_string;

use super::lexer::{Encoding, Text, Token, Unit};

pub const MAX_SIZE: u64 = 4 << 20;
/// What a `long long` and the journal can hold.
pub const MAX_NUMBER: u64 = i64::MAX as u64;

checked_string!(
    /// A C identifier.
    Macro,
    |text| {
        let valid = text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        valid.then_some(()).ok_or_else(|| format!("{text:?} is no C identifier"))
    }
);

/// A header's bytes, and its name for messages.
#[derive(Clone, Copy)]
pub struct HeaderFile<'a> {
    pub path: &'a Path,
    pub bytes: &'a [u8],
}

struct Definition {
    value: u64,
    line: usize,
    /// The highest value that its type holds.
    max: u64,
    digits: Vec<Unit>,
    encoding: Encoding,
}

impl HeaderFile<'_> {
    pub fn read(self, name: &str) -> Result<u64> {
        Ok(self.definition(name)?.value)
    }

    /// The same bytes, but for the digits of this definition.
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
            // In a number that goes on over lines, the last line keeps the digits. Left empty, its
            // ending could join the one before it.
            if index + 1 == digits.len() {
                for digit in value.to_string().bytes() {
                    bytes.extend((0..width).map(|at| if at == low { digit } else { 0 }));
                }
            }
        }
        bytes.extend_from_slice(&self.bytes[copied..]);
        Ok(bytes)
    }

    /// The bytes with those of these numbers that it defines set to 0.
    pub fn masked(self, names: &[&str]) -> Vec<u8> {
        names.iter().fold(self.bytes.to_vec(), |bytes, name| {
            HeaderFile { bytes: &bytes, ..self }.with(name, 0).unwrap_or(bytes)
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
            [one] => one,
            [] => match lines.iter().flatten().find(|token| token.is(name)) {
                Some(&mention) => bail!(
                    "{file}:{}: {name} is mentioned here, but has no live definition, such as `#define {name} 1`",
                    text.line(mention)
                ),
                None => {
                    bail!("{file}: there is no definition of {name}, such as `#define {name} 1`")
                }
            },
            several => {
                let places: Vec<_> = several
                    .iter()
                    .take(10)
                    .map(|c| format!("{file}:{}", text.line(c.name)))
                    .collect();
                bail!("{name} has {} definitions ({}); keep one", several.len(), places.join(", "));
            }
        };
        let line = text.line(candidate.name);
        let Some(digits) = decimal_digits(&candidate.value) else {
            let value: Vec<_> = candidate.value.iter().map(|token| token.text()).collect();
            bail!(
                "{file}:{line}: the value of {name} is no plain decimal number: `{:.60}`",
                value.join(" ")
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

struct Candidate<'a> {
    name: Token<'a>,
    value: Vec<Token<'a>>,
    max: u64,
}

/// Every live `#define` and constant of this name.
fn candidates<'a>(lines: &[Vec<Token<'a>>], name: &str) -> Vec<Candidate<'a>> {
    let mut found = Vec::new();
    let mut code = Vec::new();
    let mut conditions = Conditions::default();
    for line in lines {
        match &line[..] {
            [hash, word, rest @ ..] if hash.is("#") => match rest {
                [defined, value @ ..]
                    if word.is("define") && defined.is(name) && conditions.live() =>
                {
                    found.push(Candidate {
                        name: *defined,
                        value: value.to_vec(),
                        max: MAX_NUMBER,
                    });
                }
                _ => conditions.follow(&word.text(), rest),
            },
            _ if conditions.live() => code.extend_from_slice(line),
            _ => {}
        }
    }
    found.extend(constants(&code, name));
    found.sort_by_key(|candidate| candidate.name.0[0].offset);
    found
}

/// The open `#if`s. Only a literal 0 or 1 is decided; any other branch may be live.
#[derive(Default)]
struct Conditions(Vec<Branch>);

struct Branch {
    live: bool,
    /// Whether the branches still to come are certainly dead.
    rest_dead: bool,
}

impl Conditions {
    fn live(&self) -> bool {
        self.0.last().is_none_or(|branch| branch.live)
    }

    fn follow(&mut self, directive: &str, condition: &[Token]) {
        let dead = match directive {
            "if" | "ifdef" | "ifndef" => !self.live(),
            "elif" | "elifdef" | "elifndef" | "else" => {
                self.0.pop().is_some_and(|branch| branch.rest_dead)
            }
            "endif" => {
                self.0.pop();
                return;
            }
            _ => return,
        };
        let is = |words: [&str; 2]| matches!(unwrapped(condition), [only] if directive.ends_with("if") && words.iter().any(|word| only.is(word)));
        self.0.push(Branch {
            live: !dead && !is(["0", "false"]),
            rest_dead: dead || is(["1", "true"]),
        });
    }
}

/// `constexpr int NAME = 1;`, `const char NAME[]{"1"};` and enumerators.
fn constants<'a>(code: &[Token<'a>], name: &str) -> Vec<Candidate<'a>> {
    let mut found = Vec::new();
    let (mut constant, mut in_enum, mut saw_enum) = (false, false, false);
    let mut declared = IntegerType::default();
    let mut rest = code;
    while let Some((&token, after)) = rest.split_first() {
        rest = after;
        match token.text().as_str() {
            "const" | "constexpr" | "constinit" => constant = true,
            "enum" => saw_enum = true,
            end @ (";" | "{" | "}") => {
                in_enum = end == "{" && saw_enum;
                (constant, saw_enum, declared) = (false, false, IntegerType::default());
            }
            word if word == name && (constant || in_enum) => {
                let after = match after {
                    [open, close, after @ ..] if open.is("[") && close.is("]") => after,
                    _ => after,
                };
                let braced = after.first().is_some_and(|next| next.is("{"));
                if braced || after.first().is_some_and(|next| next.is("=")) {
                    let start = after
                        .iter()
                        .take(2)
                        .take_while(|next| next.is("=") || next.is("{"))
                        .count();
                    let ends = |token: &Token| [";", ",", "}"].iter().any(|end| token.is(end));
                    let value: Vec<_> =
                        after[start..].iter().copied().take_while(|token| !ends(token)).collect();
                    rest = &after[start + value.len()..];
                    found.push(Candidate { name: token, value, max: declared.max() });
                }
            }
            word => declared.add(word),
        }
    }
    found
}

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

fn unwrapped<'t, 'a>(mut tokens: &'t [Token<'a>]) -> &'t [Token<'a>] {
    while let [open, inner @ .., close] = tokens
        && open.is("(")
        && close.is(")")
    {
        tokens = inner;
    }
    tokens
}

/// The digits of `12`, `12UL`, `(12)` or `"12"`. With a leading zero it would be octal.
fn decimal_digits<'a>(value: &[Token<'a>]) -> Option<&'a [Unit]> {
    let [Token(units)] = unwrapped(value) else {
        return None;
    };
    let digits = match units {
        [open, inner @ .., close] if open.ascii == b'"' && close.ascii == b'"' => inner,
        _ => &units[..units.iter().rposition(|unit| !b"uUlL".contains(&unit.ascii))? + 1],
    };
    let plain = digits.iter().all(|unit| unit.ascii.is_ascii_digit());
    (plain && (digits.first()?.ascii != b'0' || digits.len() == 1)).then_some(digits)
}

#[cfg(test)]
mod tests;
