//! `litesmith._native`: runs the commands inside Python. The package turns keywords into their flags.

use std::ffi::OsString;
use std::sync::Mutex;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use litesmith_cli::Request;
use litesmith_ir::Interrupt;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

pyo3::import_exception!(litesmith._errors, Error);
pyo3::import_exception!(litesmith._errors, UsageError);

/// How often Python's signal handlers get to run.
const POLL: Duration = Duration::from_millis(50);
/// How long an interrupted job gets to remove its files, before it is left to end by itself.
const GRACE: Duration = Duration::from_secs(1);
/// As much as the main thread of the command has.
const STACK_BYTES: usize = 8 << 20;

/// Runs a command without the GIL, and returns its outcome as JSON.
#[pyfunction]
fn call(py: Python, arguments: Vec<OsString>) -> PyResult<String> {
    let request = Request::parse(arguments).map_err(UsageError::new_err)?;
    let threads = request.threads.map_or(0, |count| count.get().into());
    match interruptibly(py, threads, move || request.run())? {
        Ok(outcome) => Ok(serde_json::json!(outcome).to_string()),
        Err(error) if error.is_usage() => Err(UsageError::new_err(error.to_string())),
        Err(error) => Err(Error::new_err(error.to_string())),
    }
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
    module.add_function(wrap_pyfunction!(call, module)?)?;
    module.add_function(wrap_pyfunction!(flags, module)?)?;
    module.add_function(wrap_pyfunction!(fingerprint, module)?)?;
    module.add_function(wrap_pyfunction!(main, module)?)?;
    module.add_function(wrap_pyfunction!(abandon_outputs, module)?)
}
