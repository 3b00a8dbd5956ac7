//! Fuzzes the reader of .deb files.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| debwright::fuzz::deb(input));
