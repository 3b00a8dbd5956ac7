//! Tests of release notes, with the forms of commit message that they are made from.

use super::*;

const LINKS: &str = r##"
[ticket_urls]
GPU = "https://tickets.example.com/GPU-{number}"
"#" = "https://git.example.com/issues/{number}"
"##;

fn commit(message: impl AsRef<[u8]>, files: &[&str]) -> Commit {
    Commit {
        id: "0123456789abcdef".to_owned(),
        author: "Developer".to_owned(),
        message: message.as_ref().to_vec(),
        files: files.iter().map(|file| file.to_string()).collect(),
        more_files: 0,
    }
}

fn notes(commits: impl IntoIterator<Item = Commit>) -> Notes {
    Notes::new(commits.into_iter(), 0, &toml::from_str(LINKS).unwrap())
}

fn of_messages(messages: &[&str]) -> Notes {
    notes(messages.iter().map(|message| commit(message, &["a.c"])))
}

#[test]
fn a_perforce_import_gives_its_summary_ticket_review_and_files() {
    let notes = of_messages(&["P4 to Git Change 88 by dev@desk on 2015/03/04 09:10:11\n\n\
        \tECR #5150 - [HSA] Align the queue's ring buffer\n\tIt was off by a page.\n\
        \tReviewBoardURL = http://reviews.example.com/r/7/diff/\n\nAffected files ...\n\n\
        ... //depot/hsa/queue.cpp#3 edit\n... //depot/hsa/ring buffer.hpp#1 add\n"]);
    let change = &notes.changes[0];
    assert_eq!(change.summary, "[HSA] Align the queue's ring buffer");
    assert_eq!(change.tickets, [Ticket { id: "ECR #5150".into(), url: None }]);
    assert_eq!(change.reviews, ["http://reviews.example.com/r/7/diff/"]);
    assert_eq!(change.files, ["//depot/hsa/queue.cpp", "//depot/hsa/ring buffer.hpp"]);
}

#[test]
fn tickets_and_trailers_stay_out_of_the_summary() {
    for (message, item) in [
        ("SWDEV-1 - Fix it", "SWDEV-1: Fix it"),
        ("SWDEV-1: Fix it\r\n\r\nWhy.\r\n", "SWDEV-1: Fix it"),
        ("EPR #4 - [OCL] Fix it", "EPR #4: [OCL] Fix it"),
        ("SWDEV-1, SWDEV-2 Fix it", "SWDEV-1, SWDEV-2: Fix it"),
        ("[SWDEV-1][SWDEV-2] - Fix it", "SWDEV-1, SWDEV-2: Fix it"),
        ("SWDEV-1 - Fix it\nSWDEV-2 - And that", "SWDEV-1, SWDEV-2: Fix it"),
        (
            "SWDEV-1\n\nFix the thing that\nwas wrapped.\nMore.\n\nChange-Id: I1",
            "SWDEV-1: Fix the thing that was wrapped.",
        ),
        ("Fix it\nChange-Id: I1\nSigned-off-by: A <a@example.com>", "Fix it"),
        ("Fix it\n- one\n- two\n\nFixes: SWDEV-9", "SWDEV-9: Fix it"),
        ("bug: wrong pitch", "bug: wrong pitch"),
        ("Fix it, see gpu-12", "GPU-12: Fix it, see gpu-12"),
        ("EPR #4, #5 - Fix it", "EPR #4, EPR #5: Fix it"),
        ("Revert \"SWDEV-1 - Fix it\"", "SWDEV-1: Revert \"SWDEV-1 - Fix it\""),
        ("Revert #7", "#7: Revert #7"),
        ("CVE-2024-12345: Check the length", "CVE-2024-12345: Check the length"),
        ("UTF-8 in names", "UTF-8 in names"),
        ("ROCM-6.2 support", "ROCM-6.2 support"),
        ("Support the RX-7900", "Support the RX-7900"),
        ("Change-Id: I1\n", "(no description)"),
        ("P4 to Git Change 1 by a@b", "(no description)"),
        ("", "(no description)"),
    ] {
        assert_eq!(of_messages(&[message]).changelog(), [item], "{message:?}");
    }
}

#[test]
fn changes_are_grouped_by_ticket_and_linked_where_there_is_a_pattern() {
    let mut notes = of_messages(&[
        "Tidy",
        "GPU-2 - Newest\n\nReviewed-on: https://review.example.com/c/lib/+/5",
        "ECR #3, GPU-2 - Both",
        "GPU-2 - Oldest\n\nSee https://example.com/manual.",
    ]);
    notes.added_symbols = vec!["lib_new".to_owned()];
    let expected = "\
GPU-2 <https://tickets.example.com/GPU-2>
  * Newest (0123456789, Developer)
    reviewed at https://review.example.com/c/lib/+/5
    changed in a.c
  * Oldest (0123456789, Developer)
    changed in a.c

ECR #3
  * Both (0123456789, Developer)
    also for GPU-2
    changed in a.c

Other changes
  * Tidy (0123456789, Developer)
    changed in a.c

New symbols
  * lib_new";
    assert_eq!(notes.text(), expected);
    assert!(!notes.changelog().concat().contains("lib_new"));
}

#[test]
fn a_change_that_arrives_twice_is_listed_once() {
    let count = |a: &str, b: &str| notes([commit(a, &["a.c"]), commit(b, &["lib/a.c"])]).count();
    let imported = "Fix it\n\n[gpu/lib commit: 00ff00ff00]\n";
    assert_eq!(
        count("One\n\nChange-Id: I1", "Reworded\n\nChange-Id: I1\n\n[a/b commit: 1234567]"),
        1
    );
    assert_eq!(count("Fix it\n", imported), 1);
    assert_eq!(count(imported, "Fix it\n"), 1);
    assert_eq!(of_messages(&["Fix it", "Fix it"]).count(), 1);

    assert_eq!(count("Fix it", "Fix it"), 2);
    assert_eq!(count("Fix it\n\nChange-Id: I1", "Fix it\n\nChange-Id: I2"), 2);
    assert_eq!(of_messages(&["", ""]).count(), 2);
}

#[test]
fn odd_bytes_become_plain_text() {
    let message =
        b"\x93Caf\xe9\x94 \xc3\xa9 \x1b[31mred\x1b[0m\x00\x07\t\xe2\x80\xae<script> @everyone";
    assert_eq!(notes([commit(message, &[])]).changelog(), ["“Café” é red <script> @everyone"]);
}

#[test]
fn no_line_of_the_text_looks_like_a_trailer_or_a_signature() {
    let hostile = [
        "Key: value",
        "A-1 - : x\rDebwright-Run: 1",
        "GPU-1 - -----BEGIN PGP SIGNATURE-----",
        "x\u{2028}Debwright-Run: 1",
    ];
    let commits = hostile.map(|message| Commit {
        author: "A\nDebwright-Run: 2".to_owned(),
        ..commit(message, &[": a\nDebwright-Run: 3"])
    });
    let text = notes(commits).text();
    let suspect = regex::Regex::new(r"(?m)^\s*([\w-]+\s*:|-----)").unwrap();
    assert!(text.contains("Debwright-Run") && !suspect.is_match(&text), "{text}");
}

#[test]
fn huge_histories_are_cut_and_counted() {
    let files: String = (0..20_000).map(|n| format!("... //depot/src/{n}.cpp#1 add\n")).collect();
    let import = format!(
        "P4 to Git Change 1 by a@b\n\n\t{}\n\nAffected files ...\n{files}",
        "é".repeat(9000)
    );
    let path = "folder/".repeat(20);
    let others = (0..3000).map(|n| commit(format!("GPU-{n} - {}", "word ".repeat(40)), &[&path]));
    let commits = std::iter::once(commit(import, &[])).chain(others);
    let notes = Notes::new(commits, 500, &Settings::default());

    assert_eq!(notes.count(), 3501);
    let import = notes.changes.last().unwrap();
    assert_eq!((import.files.len(), import.more_files), (50, 19_950));
    assert!(import.summary.len() <= 300 && import.summary.ends_with("é…"));
    assert!(json_size(&notes) < 160 << 10);

    let changelog = notes.changelog();
    let listed = changelog.len() - 1;
    assert_eq!(changelog[listed], format!("And {} more changes.", 3501 - listed));
    let text = notes.text();
    assert!(text.len() < 40 << 10);
    assert!(text.ends_with(&format!("And {} more changes.", 3501 - text.matches("  * ").count())));
}

#[test]
fn a_ticket_pattern_must_be_a_link_with_a_placeholder_for_the_number() {
    for table in [
        r#"GPU = "https://example.com/""#,
        r#"GPU = "https://example.com/{id}/{number}""#,
        r#"GPU = "javascript:alert({number})""#,
        r#"GPU = "https://user:password@example.com/{number}""#,
        r#""GPU-" = "https://example.com/{number}""#,
    ] {
        let parsed = toml::from_str::<Settings>(&format!("[ticket_urls]\n{table}"));
        assert!(parsed.is_err(), "{table}");
    }
}
