//! Splits C and C++ text into tokens, each of which remembers the bytes that it came from.

/// One code unit of the file, with its byte offset. Anything outside ASCII becomes `OTHER`.
#[derive(Clone, Copy)]
pub(crate) struct Unit {
    pub ascii: u8,
    pub offset: u32,
}

const OTHER: u8 = 0x80;
const VERTICAL_TAB: u8 = 0x0b;

/// How the file stores an ASCII character: in `width` bytes, with the value in the byte at `low`.
#[derive(Clone, Copy)]
pub(crate) struct Encoding {
    pub width: usize,
    pub low: usize,
}

/// A decoded source file.
pub(crate) struct Text {
    pub encoding: Encoding,
    /// The code units, without the BOM and without backslash-newline pairs.
    pub units: Vec<Unit>,
    line_starts: Vec<u32>,
}

#[derive(Clone, Copy)]
pub(crate) struct Token<'a>(pub &'a [Unit]);

impl Token<'_> {
    pub(crate) fn is(self, text: &str) -> bool {
        self.0.iter().map(|unit| unit.ascii).eq(text.bytes())
    }

    /// Returns the token's text. Error messages quote it, so anything but printable ASCII becomes
    /// `?`.
    pub(crate) fn text(self) -> String {
        let shown = |ascii| if matches!(ascii, b' '..=b'~') { char::from(ascii) } else { '?' };
        self.0.iter().map(|unit| shown(unit.ascii)).collect()
    }
}

impl Text {
    /// Decodes a file according to its BOM. `bytes` must be shorter than 4 GiB.
    pub(crate) fn decode(bytes: &[u8]) -> Self {
        let (bom, width, low) = match bytes {
            [0xef, 0xbb, 0xbf, ..] => (3, 1, 0),
            [0xff, 0xfe, 0, 0, ..] => (4, 4, 0),
            [0, 0, 0xfe, 0xff, ..] => (4, 4, 3),
            [0xff, 0xfe, ..] => (2, 2, 0),
            [0xfe, 0xff, ..] => (2, 2, 1),
            _ => (0, 1, 0),
        };
        let mut units: Vec<Unit> = Vec::with_capacity(bytes.len() / width);
        let mut line_starts = vec![0];
        let mut after_return = false;
        for (index, chunk) in bytes[bom..].chunks_exact(width).enumerate() {
            let fits_one_byte =
                chunk.iter().enumerate().all(|(position, &byte)| position == low || byte == 0);
            let ascii = if fits_one_byte { chunk[low].min(OTHER) } else { OTHER };
            let offset = (bom + index * width) as u32;
            let ends_crlf = after_return && ascii == b'\n';
            after_return = ascii == b'\r';
            if ends_crlf {
                continue;
            }
            match ascii {
                b'\r' | b'\n' => {
                    let start = line_starts.last().copied().unwrap_or(0);
                    line_starts.push(offset + 1);
                    // Compilers allow spaces between the backslash and the end of the line.
                    let mut line =
                        units.iter().enumerate().rev().take_while(|(_, unit)| unit.offset >= start);
                    match line.find(|(_, unit)| !b" \t".contains(&unit.ascii)) {
                        Some((position, unit)) if unit.ascii == b'\\' => units.truncate(position),
                        _ => units.push(Unit { ascii: b'\n', offset }),
                    }
                }
                _ => units.push(Unit { ascii, offset }),
            }
        }
        Self { encoding: Encoding { width, low }, units, line_starts }
    }

    /// Returns the number of the line on which a token starts, counted from 1.
    pub(crate) fn line(&self, token: Token) -> usize {
        let offset = token.0.first().map_or(0, |unit| unit.offset);
        self.line_starts.partition_point(|&start| start <= offset)
    }

    /// Returns the tokens of each logical line, without comments.
    pub(crate) fn lines(&self) -> Vec<Vec<Token<'_>>> {
        let mut lines = Vec::new();
        let mut line = Vec::new();
        let mut rest = &self.units[..];
        while let Some(first) = rest.first() {
            let (length, is_token) = measure(rest);
            if is_token {
                line.push(Token(&rest[..length]));
            } else if first.ascii == b'\n' && !line.is_empty() {
                lines.push(std::mem::take(&mut line));
            }
            rest = &rest[length..];
        }
        lines.push(line);
        lines
    }
}

/// Returns the length of the first element of `units`, and whether that element is a token rather
/// than a comment or white space.
fn measure(units: &[Unit]) -> (usize, bool) {
    let at = |index| ascii_at(units, index);
    match (at(0), at(1)) {
        (b'/', b'/') => (find_from(units, 2, |index| at(index) == b'\n'), false),
        (b'/', b'*') => (find_past(units, 2, b"*/"), false),
        (quote @ (b'"' | b'\''), _) => (quoted_length(units, quote), true),
        (b'0'..=b'9', _) => (number_length(units), true),
        (first, _) if is_word_byte(first) => (word_length(units), true),
        (b'=', b'=') => (2, true),
        (first, _) => (1, !(first.is_ascii_whitespace() || first == VERTICAL_TAB)),
    }
}

/// Returns the length of the string or character literal at the start of `units`.
fn quoted_length(units: &[Unit], quote: u8) -> usize {
    let at = |index| ascii_at(units, index);
    let mut end = 1;
    // An unclosed quote, as in `#error don't`, ends with its line.
    while end < units.len() && at(end) != quote && at(end) != b'\n' {
        end += if at(end) == b'\\' { 2 } else { 1 };
    }
    units.len().min(end + usize::from(at(end) == quote))
}

/// Returns the length of the number at the start of `units`, with its suffix and digit separators.
fn number_length(units: &[Unit]) -> usize {
    let at = |index| ascii_at(units, index);
    let continues_number = |index| match at(index) {
        b'.' => true,
        b'\'' => is_word_byte(at(index + 1)),
        byte => is_word_byte(byte),
    };
    find_from(units, 1, |index| !continues_number(index))
}

/// Returns the length of the identifier or the raw string literal at the start of `units`.
fn word_length(units: &[Unit]) -> usize {
    let at = |index| ascii_at(units, index);
    let end = find_from(units, 1, |index| !is_word_byte(at(index)));
    let word = Token(&units[..end]);
    let is_raw_string =
        at(end) == b'"' && ["R", "LR", "uR", "UR", "u8R"].iter().any(|prefix| word.is(prefix));
    // The delimiter of a raw string has at most 16 characters.
    if is_raw_string && let Some(open) = (end + 1..end + 18).find(|&index| at(index) == b'(') {
        let delimiter: Vec<u8> = (end + 1..open).map(at).collect();
        return find_past(units, open, &[b")", &delimiter[..], b"\""].concat());
    }
    end
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_$".contains(&byte) || byte == OTHER
}

/// Returns the character at an index, or 0 beyond the end.
fn ascii_at(units: &[Unit], index: usize) -> u8 {
    units.get(index).map_or(0, |unit| unit.ascii)
}

/// Returns the first index from `start` on that satisfies `is_match`, or else the length.
fn find_from(units: &[Unit], start: usize, is_match: impl Fn(usize) -> bool) -> usize {
    (start..units.len()).find(|&index| is_match(index)).unwrap_or(units.len())
}

/// Returns the index just past the first `terminator` from `start` on, or else the length.
fn find_past(units: &[Unit], start: usize, terminator: &[u8]) -> usize {
    let found = find_from(units, start, |index| {
        (index..).zip(terminator).all(|(position, &byte)| ascii_at(units, position) == byte)
    });
    units.len().min(found + terminator.len())
}
