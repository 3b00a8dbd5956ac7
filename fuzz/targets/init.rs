//! Fuzzes the parsers that `init` has for build files.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| debwright::fuzz::init(input));
