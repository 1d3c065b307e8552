//! What an app needs besides the graph: labels, and the scale of its images.

mod metadata;

use std::path::Path;

use litesmith_ir::{Result, ensure, error};
pub(crate) use metadata::{describe, labels_of, pixel_scale_of};

/// Far more than the 21,843 classes of all ImageNet take.
const MAX_LABEL_BYTES: u64 = 64 << 20;

/// One a line. Empty lines are left out.
pub(crate) fn read_labels(path: &Path) -> Result<Vec<String>> {
    let read = || -> Result<_> {
        let size = path.metadata().map_err(|cause| error!("{cause}"))?.len();
        ensure!(size <= MAX_LABEL_BYTES, "it is larger than 64 MiB");
        let bytes = std::fs::read(path).map_err(|cause| error!("{cause}"))?;
        let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
        let text = text.ok_or_else(|| error!("it is not text in UTF-8").help("save it as UTF-8"))?;
        let lines = text.trim_start_matches('\u{feff}').split(['\r', '\n']).map(str::trim);
        let labels: Vec<String> = lines.filter(|line| !line.is_empty()).map(str::to_owned).collect();
        ensure!(!labels.is_empty(), "it is empty");
        Ok(labels)
    };
    read().map_err(|error| error.context(format!("cannot use the labels in `{}`", path.display())))
}
