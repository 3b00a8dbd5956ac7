//! Fuzzes the reader of debug info, and the comparison of what it reads.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| debwright::fuzz::dwarf(input));
