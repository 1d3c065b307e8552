//! `litesmith._native`: the library's functions for Python.

mod samples;

use std::ffi::OsString;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use litesmith::{CompareOptions, ConvertOptions};
use litesmith_cli::{CalibrateFlags, CompareFlags, ConvertFlags, InspectFlags, Keywords, Outcome, RunFlags};
use litesmith_ir::Interrupt;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use samples::Samples;

pyo3::import_exception!(litesmith._errors, Error);
pyo3::import_exception!(litesmith._errors, UsageError);

/// How often Python's signal handlers get to run.
const POLL: Duration = Duration::from_millis(50);
/// How long an interrupted job gets to remove its files, before it is left to end by itself.
const GRACE: Duration = Duration::from_secs(1);
/// As much as the main thread of the command has.
const STACK_BYTES: usize = 8 << 20;

#[pyfunction]
fn convert(
    py: Python,
    model: PathBuf,
    output: PathBuf,
    samples: &mut Samples,
    words: Vec<OsString>,
) -> PyResult<String> {
    let keywords = Keywords::<ConvertFlags>::from_words(words).map_err(UsageError::new_err)?;
    let threads = keywords.threads();
    let mut options = keywords.flags.options(Some(&output));
    samples.move_into(&mut options.quantize.calibration)?;
    let job = move || Ok(Outcome::wrote(&output, litesmith::convert(&model, &output, &options)?));
    call(py, threads, job).map(to_json)
}

#[pyfunction]
fn calibrate(
    py: Python,
    model: PathBuf,
    output: PathBuf,
    samples: &mut Samples,
    words: Vec<OsString>,
) -> PyResult<String> {
    let keywords = Keywords::<CalibrateFlags>::from_words(words).map_err(UsageError::new_err)?;
    let threads = keywords.threads();
    let mut options = ConvertOptions::from(keywords.flags);
    samples.move_into(&mut options.quantize.calibration)?;
    let job = move || Ok(Outcome::wrote(&output, litesmith::calibrate(&model, &output, &options)?));
    call(py, threads, job).map(to_json)
}

#[pyfunction]
fn compare(
    py: Python,
    source: PathBuf,
    model: PathBuf,
    samples: &mut Samples,
    words: Vec<OsString>,
) -> PyResult<String> {
    let keywords = Keywords::<CompareFlags>::from_words(words).map_err(UsageError::new_err)?;
    let threads = keywords.threads();
    let mut options = CompareOptions::from(keywords.flags);
    samples.move_into(&mut options.samples)?;
    let comparison = call(py, threads, move || litesmith::compare(&source, &model, &options))?;
    Ok(to_json(Outcome::of(&comparison, false)))
}

#[pyfunction]
fn inspect(py: Python, model: PathBuf, words: Vec<OsString>) -> PyResult<String> {
    let keywords = Keywords::<InspectFlags>::from_words(words).map_err(UsageError::new_err)?;
    let threads = keywords.threads();
    let options = keywords.flags.into();
    let inspection = call(py, threads, move || litesmith::inspect_with(&model, &options))?;
    Ok(to_json(Outcome::of(&inspection, false)))
}

/// Returns the outputs as the bytes of an `.npz` file.
#[pyfunction]
fn run(py: Python, model: PathBuf, samples: &mut Samples, words: Vec<OsString>) -> PyResult<Vec<u8>> {
    let keywords = Keywords::<RunFlags>::from_words(words).map_err(UsageError::new_err)?;
    let threads = keywords.threads();
    let options = keywords.flags.into();
    let mut data = litesmith::Calibration::default();
    samples.move_into(&mut data)?;
    call(py, threads, move || litesmith::run_to_bytes(&model, &data, &options))
}

#[pyfunction]
#[pyo3(signature = (model, prompt, max_tokens))]
fn chat(py: Python, model: PathBuf, prompt: String, max_tokens: Option<usize>) -> PyResult<String> {
    let mut options = litesmith::ChatOptions::default();
    options.max_tokens = max_tokens.unwrap_or(options.max_tokens);
    call(py, None, move || litesmith::chat(&model, &prompt, &options, |_| {}))
}

fn to_json(outcome: Outcome) -> String {
    serde_json::json!(outcome).to_string()
}

/// Runs `job` without the GIL.
fn call<T: Send + 'static>(
    py: Python,
    threads: Option<NonZeroU16>,
    job: impl FnOnce() -> litesmith::Result<T> + Send + 'static,
) -> PyResult<T> {
    let threads = threads.map_or(0, |count| count.get().into());
    interruptibly(py, threads, job)?.map_err(|error| match error.is_usage() {
        true => UsageError::new_err(error.to_string()),
        false => Error::new_err(error.to_string()),
    })
}

/// Each job has its own threads, so that it can be interrupted alone, and so that it works after a fork.
fn interruptibly<T: Send + 'static>(
    py: Python,
    threads: usize,
    job: impl FnOnce() -> T + Send + 'static,
) -> PyResult<T> {
    let interrupt = Interrupt::default();
    let watched = interrupt.clone();
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .stack_size(STACK_BYTES)
        .start_handler(move |_| watched.watch())
        .build()
        .map_err(|cause| Error::new_err(format!("error: cannot start threads: {cause}")))?;
    let (sender, receiver) = channel();
    std::thread::Builder::new().spawn(move || sender.send(pool.install(job)))?;
    let receiver = Mutex::new(receiver);
    let wait = |time| py.detach(|| receiver.lock().expect("one thread waits").recv_timeout(time));
    loop {
        match wait(POLL) {
            Ok(result) => return Ok(result),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => {
                return Err(PyRuntimeError::new_err("litesmith has a bug; standard error has the details"));
            }
        }
        if let Err(signal) = py.check_signals() {
            interrupt.raise();
            let _ = wait(GRACE);
            return Err(signal);
        }
    }
}

/// The flags of a command, as JSON.
#[pyfunction]
fn flags(command: &str) -> String {
    serde_json::json!(litesmith_cli::flags(command)).to_string()
}

/// The `litesmith` command. Returns its exit status.
#[pyfunction]
fn main(py: Python, arguments: Vec<OsString>) -> u8 {
    py.detach(|| litesmith_cli::main(arguments))
}

/// Removes the unfinished files of jobs that the process will not wait for.
#[pyfunction]
fn abandon_outputs() {
    litesmith::abandon_outputs(|| {});
}

/// TensorFlow's hash of a name.
#[pyfunction]
fn fingerprint(name: &str) -> u64 {
    farmhash::fingerprint64(name.as_bytes())
}

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<Samples>()?;
    module.add_function(wrap_pyfunction!(convert, module)?)?;
    module.add_function(wrap_pyfunction!(calibrate, module)?)?;
    module.add_function(wrap_pyfunction!(compare, module)?)?;
    module.add_function(wrap_pyfunction!(inspect, module)?)?;
    module.add_function(wrap_pyfunction!(run, module)?)?;
    module.add_function(wrap_pyfunction!(chat, module)?)?;
    module.add_function(wrap_pyfunction!(flags, module)?)?;
    module.add_function(wrap_pyfunction!(fingerprint, module)?)?;
    module.add_function(wrap_pyfunction!(main, module)?)?;
    module.add_function(wrap_pyfunction!(abandon_outputs, module)?)
}
