#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| wavelift::fuzz::targets::differential(bytes));
