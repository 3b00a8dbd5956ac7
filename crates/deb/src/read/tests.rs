//! Tests of reading packages that the system's own tools have made.

use std::process::Command;

use super::*;

const CONTROL: &str = "Package: sample\nVersion: 1:1.0-1\nArchitecture: all\n";

/// Makes a package with the system's own tools. The names of its members end in `suffix`.
fn make(directory: &Path, control: &str, compressor: &str, suffix: &str) -> PathBuf {
    std::fs::write(directory.join("control"), control).unwrap();
    // An ar member's name has no room for `control.tar.lzma`.
    let (control_compressor, control_suffix) =
        if suffix == ".lzma" { ("gzip", ".gz") } else { (compressor, suffix) };
    let script = format!(
        "echo 2.0 >debian-binary; echo 'activate-noawait ldconfig' >triggers; seq 500 >payload
         tar -c ./control ./triggers | {control_compressor} >control.tar{control_suffix}
         tar -c ./payload | {compressor} >data.tar{suffix}
         rm -f sample.deb
         ar rc sample.deb debian-binary control.tar{control_suffix} data.tar{suffix}"
    );
    let mut shell = Command::new("bash");
    shell.args(["-eo", "pipefail", "-c", &script]).current_dir(directory);
    assert!(shell.status().unwrap().success());
    directory.join("sample.deb")
}

fn payload(path: &Path) -> Result<Vec<u8>> {
    let mut content = Vec::new();
    Deb::open(path)?.walk(|entry| Ok(entry.read_to_end(&mut content).map(drop)?))?;
    Ok(content)
}

fn read_error(path: &Path) -> String {
    let message = format!("{:#}", payload(path).unwrap_err());
    assert!(message.contains("sample.deb is not a valid Debian package"), "{message}");
    message
}

#[test]
fn every_usual_compression_is_read_and_a_cut_stream_is_refused() {
    let directory = tempfile::tempdir().unwrap();
    for (compressor, suffix) in [
        ("cat", ""),
        ("gzip", ".gz"),
        ("bzip2", ".bz2"),
        ("xz", ".xz"),
        ("xz --format=lzma", ".lzma"),
        ("zstd", ".zst"),
    ] {
        let path = make(directory.path(), CONTROL, compressor, suffix);
        let deb = Deb::open(&path).unwrap();
        assert_eq!(
            format!("{} {} {}", deb.name, deb.version, deb.architecture),
            "sample 1:1.0-1 all"
        );
        assert_eq!(deb.control_file("triggers").unwrap(), b"activate-noawait ldconfig\n");
        assert_eq!(
            payload(&path).unwrap(),
            std::fs::read(directory.path().join("payload")).unwrap()
        );

        let cut = if suffix.is_empty() { "1000" } else { "-3" };
        let script =
            format!("truncate -s {cut} data.tar{suffix}; ar r sample.deb data.tar{suffix}");
        Command::new("sh").args(["-ec", &script]).current_dir(&directory).status().unwrap();
        assert!(read_error(&path).contains(&format!("data.tar{suffix} is damaged")));
    }
}

#[test]
fn truncation_is_refused_and_corruption_never_changes_the_payload() {
    let directory = tempfile::tempdir().unwrap();
    let path = make(directory.path(), CONTROL, "gzip", ".gz");
    let original = std::fs::read(&path).unwrap();
    let content = payload(&path).unwrap();
    // The last byte may be padding.
    for offset in 0..original.len() - 1 {
        std::fs::write(&path, &original[..offset]).unwrap();
        read_error(&path);
        let mut changed = original.clone();
        changed[offset] ^= 0x41;
        std::fs::write(&path, changed).unwrap();
        if let Ok(read) = payload(&path) {
            assert_eq!(read, content, "byte {offset}");
        }
    }
}

#[test]
fn a_control_file_that_cannot_name_a_pool_file_or_is_too_large_is_refused() {
    let directory = tempfile::tempdir().unwrap();
    for (control, expected) in [
        (CONTROL.replace("sample", "../sample"), "Package is \"../sample\""),
        (CONTROL.replace("all", "a/b"), "Architecture is \"a/b\""),
        (CONTROL.replace("1:1.0-1", "v1"), "not a Debian version"),
        (CONTROL.replace("Version", "Other"), "Version is missing"),
        (format!("{CONTROL}Description: {}\n", "x".repeat(MAX_CONTROL)), "limit of 512 KiB"),
        ("x".repeat(MAX_CONTROL_FILES as usize), "limit of 64 MiB"),
    ] {
        let message = read_error(&make(directory.path(), &control, "zstd -1", ".zst"));
        assert!(message.contains(expected), "{message}");
    }
}
