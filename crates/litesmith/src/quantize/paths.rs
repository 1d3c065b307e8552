//! Paths in the options of passes, which are text. What text cannot hold, or would misread, is written as `%XX`.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use os_str_bytes::{OsStrBytes, OsStrBytesExt, OsStringBytes};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};

const SEPARATOR: &str = "|";
const ESCAPED: &AsciiSet = &CONTROLS.add(b'|').add(b'%').add(b'"').add(b'\'').add(b'\\');

pub(super) fn join(paths: &[PathBuf]) -> String {
    let escape = |path: &PathBuf| percent_encode(&path.to_io_bytes_lossy(), ESCAPED).to_string();
    paths.iter().map(escape).collect::<Vec<_>>().join(SEPARATOR)
}

pub(super) fn split(text: &str) -> Vec<PathBuf> {
    let unescape =
        |item: &str| PathBuf::from_io_vec(percent_decode_str(item).collect()).unwrap_or_else(|| item.into());
    text.split_terminator(SEPARATOR).map(unescape).collect()
}

/// The signature, if there is one, and the path in `SIGNATURE=PATH`.
pub(super) fn with_signature(source: &Path) -> (Option<&str>, &Path) {
    let parts = source.as_os_str().split_once('=').filter(|_| !source.exists());
    let named = parts.and_then(|(key, path): (&OsStr, _)| Some((Some(key.to_str()?), Path::new(path))));
    named.unwrap_or((None, source))
}
