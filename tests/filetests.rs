//! Runs everything under `filetests/`. `wavelift test --bless filetests` rewrites the listings.

fn main() -> std::process::ExitCode {
    let trials = wavelift::filetest::trials(&["filetests".into()], false, None).unwrap();
    libtest_mimic::run(&libtest_mimic::Arguments::from_args(), trials).exit_code()
}
