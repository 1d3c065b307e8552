//! Sizes of memory, as people and linker scripts write them.

const KIB: f64 = 1024.0;
/// In lower case. A bare letter is binary, as in a linker script.
const UNITS: [(&[&str], f64); 5] = [
    (&["", "b", "bytes"], 1.0),
    (&["k", "ki", "kib"], KIB),
    (&["m", "mi", "mib"], KIB * KIB),
    (&["kb"], 1e3),
    (&["mb"], 1e6),
];

/// From `65536`, `0x10000`, `64k`, `64KiB` or `1.5 MB`.
pub fn parse(text: &str) -> Result<u64, &'static str> {
    let text = text.trim().to_lowercase().replace('_', "");
    let bytes = match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => with_unit(&text),
    };
    bytes.filter(|&bytes| bytes > 0).ok_or("expected a number of bytes above 0, such as 65536, 64k or 64KiB")
}

fn with_unit(text: &str) -> Option<u64> {
    let (number, unit) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let (_, factor) = UNITS.iter().find(|(names, _)| names.contains(&unit))?;
    let bytes = number.trim().parse::<f64>().ok()? * factor;
    bytes.is_finite().then_some(bytes as u64)
}
