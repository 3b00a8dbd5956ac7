//! Fuzzes the parser of version files.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| debwright::fuzz::header(input));
