//! Tests of reading and rewriting a number in a header.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use super::*;

fn file(bytes: &[u8]) -> VersionFile<'_> {
    VersionFile { path: Path::new("v.h"), bytes }
}

/// Definitions of `N`, with `@` for the digits.
const FORMS: &[&str] = &[
    "#define N @",
    "# define N @",
    " \t#\tdefine\tN\t@\t",
    "#define N @U",
    "#define N @ull // was 1917",
    "#define N (@)",
    "#define N (( @UL ))",
    "#define N \"@\"",
    "#define N /* 1917 */ @ /* and\n on */",
    "#define N \\\n    @",
    "#define \\ \n N \\\n @",
    "/* lead */ #define N @",
    "#ifndef N\n# define N @\n#endif // N",
    "#if 0\n#define N 1\n#else\n#define N @\n#endif",
    "#if 1\n#define N @\n#elif X\n#define N 2\n#else\n#define N 1\n#endif",
    "constexpr int N = @;",
    "static const unsigned long\n N\n = @UL;",
    "inline constexpr std::uint32_t N{@};",
    "constexpr int M = 1, N = @, O = N;",
    "constexpr char N[] = \"@\";",
    "enum { M = 1, N = @ };",
];

/// Lines that look like a definition of `N`, but are not.
const DECOYS: &[&str] = &[
    "",
    "// #define N 1917",
    "// continued \\\n#define N 1917",
    "/*\n#define N 1917\n*/",
    "#define N_OLD 1917",
    "#define OLD_N 11917",
    "#define M N",
    "#if N > 1917\n#endif",
    "#if 0\n#define N 1917\n#ifdef X\n#else\n#define N 3\n#endif\n#endif",
    "#error don't",
    "const char *s = \"const int N = 1917; /*\";",
    "const char *r = R\"x(\n#define N 1917\n)\" )x\";",
    "constexpr bool b = N == 1917;",
    "constexpr char q = '\"'; int big = 1'000;",
    "// Grüße, ©",
];

fn encode(text: &str, encoding: u8) -> Vec<u8> {
    let marked = format!("\u{feff}{text}");
    match encoding {
        0 => text.into(),
        1 => marked.into(),
        2 => text.chars().map(|c| c as u8).collect(),
        3 => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        4 => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        _ => marked.chars().flat_map(|c| u32::from(c).to_le_bytes()).collect(),
    }
}

proptest! {
    #![proptest_config(Config {
        cases: 1500,
        rng_seed: RngSeed::Fixed(1917),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn a_bump_changes_only_the_number(
        before in prop::collection::vec(select(DECOYS), 0..5),
        form in select(FORMS),
        after in prop::collection::vec(select(DECOYS), 0..5),
        endings in prop::collection::vec(select(&["\n", "\r\n"][..]), 1..4),
        encoding in 0..6u8,
        old in prop_oneof![Just(1917u64), Just(999), 0..1u64 << 30],
        step in 1..2000u64,
    ) {
        let text = [&before[..], &[form], &after[..]].concat().join("\n");
        let mut endings = endings.iter().cycle();
        let text: String = text
            .chars()
            .map(|c| if c == '\n' { endings.next().unwrap().to_string() } else { c.into() })
            .collect();
        let with = |number: u64| encode(&text.replace('@', &number.to_string()), encoding);
        prop_assert_eq!(file(&with(old)).read("N").unwrap(), old);
        prop_assert_eq!(file(&with(old)).with("N", old + step).unwrap(), with(old + step));
    }

    #[test]
    fn any_text_is_refused_or_reads_back(pieces in prop::collection::vec(select(&[
        "#", "define", " ", "N", "7", "\n", "\r", "\\", "\"", "'", "/", "*", "(", ")", "R",
        "const", "=", "{", ";", "if", "0", "\n#define N 5\n",
    ][..]), 0..24)) {
        if let Ok(changed) = file(pieces.concat().as_bytes()).with("N", 41) {
            prop_assert_eq!(file(&changed).read("N").unwrap(), 41);
        }
    }
}

#[test]
fn old_mac_line_endings_end_a_line() {
    assert_eq!(
        file(b"// a\r#define N 9\r// b").with("N", 10).unwrap(),
        b"// a\r#define N 10\r// b"
    );
}

#[test]
fn bumping_a_number_with_a_line_continuation_keeps_the_next_line() {
    let bumped = file(b"#define N 1\\\r2\n#define M 3\n").with("N", 13).unwrap();
    assert_eq!((file(&bumped).read("N").unwrap(), file(&bumped).read("M").unwrap()), (13, 3));
}

#[test]
fn a_refusal_quotes_no_control_character() {
    let error = file(b"#define N \"\x1b[2J\" R\"(\n)\"").read("N").unwrap_err().to_string();
    assert!(error.ends_with("`\"?[2J\" R\"(?)\"`"), "{error:?}");
}

#[test]
fn anything_but_a_single_plain_number_is_refused_with_file_and_line() {
    let cases = [
        ("// N\n#define NN 1", "v.h: there is no definition of N"),
        ("\n#ifndef N\n#endif", "v.h:2: N is mentioned here"),
        (
            "#ifdef A\r\n#define N 1\r\n#else\r\n#define N 2\r\n#endif",
            "2 definitions (v.h:2, v.h:4)",
        ),
        ("const int N = 1;\n#define N 1", "2 definitions (v.h:1, v.h:2)"),
        ("#define N 18446744073709551616", "v.h:1: the value of N overflows"),
        ("#define N 9223372036854775807", "v.h:1: N would overflow"),
        ("constexpr int N = 2147483647;", "v.h:1: N would overflow"),
        ("const uint16_t N = 65535;", "v.h:1: N would overflow"),
    ];
    let values = [
        "", "0x77D", "01917", "-1", "1917 + 1", "M", "19.17", "1e3", "1'917", "\"\"", "\"1.2\"",
        "(1", "U",
    ];
    let plain = values.map(|value| {
        (format!("\n\n#define N {value}"), "v.h:3: the value of N is not a plain decimal")
    });
    for (text, expected) in
        cases.map(|(text, expected)| (text.to_owned(), expected)).into_iter().chain(plain)
    {
        let header = file(text.as_bytes());
        let error =
            header.read("N").and_then(|old| header.with("N", old + 1)).unwrap_err().to_string();
        assert!(error.contains(expected), "{text:?} gave {error:?}");
    }
}
