//! Tests of the library.

mod passes;
mod patterns;

fn main() -> std::process::ExitCode {
    let arguments = libtest_mimic::Arguments::from_args();
    let trials = passes::trials().into_iter().chain(patterns::trials()).collect();
    libtest_mimic::run(&arguments, trials).exit_code()
}
