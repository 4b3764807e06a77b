//! Turns allocated code into bytes.
