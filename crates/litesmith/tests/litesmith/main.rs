//! Tests of the library.

mod passes;

fn main() -> std::process::ExitCode {
    let arguments = libtest_mimic::Arguments::from_args();
    libtest_mimic::run(&arguments, passes::trials()).exit_code()
}
