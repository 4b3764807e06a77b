//! Runs filetests.
