//! No input is known to cause a panic, so this calls the guard that every export goes through.
#![expect(dead_code)]

#[path = "../src/boundary.rs"]
mod boundary;
#[path = "../src/error.rs"]
mod error;

#[test]
fn a_panic_becomes_an_error() {
    let error = boundary::guard(|| panic!("index {} is out of range", 7));
    let message = unsafe { boundary::string((*error).message, "message") };
    assert_eq!(message.unwrap(), "internal error: index 7 is out of range");
    unsafe { error::wavelift_error_free(error) };
}
