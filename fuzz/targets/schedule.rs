//! Fuzzes the parser of schedules.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| debwright::fuzz::schedule(input));
