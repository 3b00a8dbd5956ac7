//! Fuzzes the parser of commit messages.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| debwright::fuzz::message(input));
