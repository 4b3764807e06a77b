//! The built-in math library.
