//! Fuzzes the parsers of symbols and shlibs files.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| debwright::fuzz::symbols(input));
