//! Splits C and C++ text into tokens, each of which remembers the bytes that it came from.

/// One code unit of the file. Anything outside ASCII reads as `OTHER`.
#[derive(Clone, Copy)]
pub struct Unit {
    pub ascii: u8,
    pub offset: u32,
}

const OTHER: u8 = 0x80;

/// How the file stores an ASCII character: in `width` bytes, of which the one at `low` counts.
#[derive(Clone, Copy)]
pub struct Encoding {
    pub width: usize,
    pub low: usize,
}

pub struct Text {
    pub encoding: Encoding,
    /// Without the BOM and without backslash-newline pairs.
    pub units: Vec<Unit>,
    line_starts: Vec<u32>,
}

#[derive(Clone, Copy)]
pub struct Token<'a>(pub &'a [Unit]);

impl Token<'_> {
    pub fn is(self, text: &str) -> bool {
        self.0.iter().map(|unit| unit.ascii).eq(text.bytes())
    }

    /// Messages quote it, so all but printable ASCII reads as `?`.
    pub fn text(self) -> String {
        let shown = |ascii| if matches!(ascii, b' '..=b'~') { char::from(ascii) } else { '?' };
        self.0.iter().map(|unit| shown(unit.ascii)).collect()
    }
}

impl Text {
    /// `bytes` must be shorter than 4 GiB.
    pub fn decode(bytes: &[u8]) -> Self {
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
            let plain = chunk.iter().enumerate().all(|(at, &byte)| at == low || byte == 0);
            let ascii = if plain { chunk[low].min(OTHER) } else { OTHER };
            let offset = (bom + index * width) as u32;
            let second_half =
                std::mem::replace(&mut after_return, ascii == b'\r') && ascii == b'\n';
            match ascii {
                _ if second_half => {}
                b'\r' | b'\n' => {
                    let start = line_starts.last().copied().unwrap_or(0);
                    line_starts.push(offset + 1);
                    // Compilers forgive blanks between the backslash and the line's end.
                    let mut line =
                        units.iter().enumerate().rev().take_while(|(_, unit)| unit.offset >= start);
                    match line.find(|(_, unit)| !b" \t".contains(&unit.ascii)) {
                        Some((at, unit)) if unit.ascii == b'\\' => units.truncate(at),
                        _ => units.push(Unit { ascii: b'\n', offset }),
                    }
                }
                _ => units.push(Unit { ascii, offset }),
            }
        }
        Self { encoding: Encoding { width, low }, units, line_starts }
    }

    pub fn line(&self, token: Token) -> usize {
        let offset = token.0.first().map_or(0, |unit| unit.offset);
        self.line_starts.partition_point(|&start| start <= offset)
    }

    /// The tokens of each logical line, without comments.
    pub fn lines(&self) -> Vec<Vec<Token<'_>>> {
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

/// The length of what `units` begins with, and whether that is a token.
fn measure(units: &[Unit]) -> (usize, bool) {
    let at = |index: usize| units.get(index).map_or(0, |unit| unit.ascii);
    let word = |byte: u8| byte.is_ascii_alphanumeric() || b"_$".contains(&byte) || byte == OTHER;
    let until = |from: usize, end: &dyn Fn(usize) -> bool| {
        (from..units.len()).find(|&i| end(i)).unwrap_or(units.len())
    };
    let past = |from: usize, end: &[u8]| {
        let found = until(from, &|i| end.iter().enumerate().all(|(k, &byte)| at(i + k) == byte));
        units.len().min(found + end.len())
    };
    match (at(0), at(1)) {
        (b'/', b'/') => (until(2, &|i| at(i) == b'\n'), false),
        (b'/', b'*') => (past(2, b"*/"), false),
        (quote @ (b'"' | b'\''), _) => {
            let mut end = 1;
            // An unclosed quote, as in `#error don't`, ends with its line.
            while end < units.len() && at(end) != quote && at(end) != b'\n' {
                end += if at(end) == b'\\' { 2 } else { 1 };
            }
            (units.len().min(end + usize::from(at(end) == quote)), true)
        }
        (b'0'..=b'9', _) => (
            until(1, &|i| !(word(at(i)) || at(i) == b'.' || (at(i) == b'\'' && word(at(i + 1))))),
            true,
        ),
        (first, _) if word(first) => {
            let end = until(1, &|i| !word(at(i)));
            let raw = at(end) == b'"'
                && ["R", "LR", "uR", "UR", "u8R"]
                    .iter()
                    .any(|prefix| Token(&units[..end]).is(prefix));
            match (end + 1..end + 18).find(|&i| raw && at(i) == b'(') {
                Some(open) => (
                    past(
                        open,
                        &[b")", &(end + 1..open).map(at).collect::<Vec<_>>()[..], b"\""].concat(),
                    ),
                    true,
                ),
                None => (end, true),
            }
        }
        (b'=', b'=') => (2, true),
        (first, _) => (1, !(first.is_ascii_whitespace() || first == 0x0b)),
    }
}
