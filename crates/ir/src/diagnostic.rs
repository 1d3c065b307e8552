//! Errors that name the place, the cause and the way out.

use std::fmt::{self, Write};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::Location;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    Note,
}

#[derive(Clone, Debug)]
pub struct Diagnostic {
    pub severity: Severity,
    pub message: String,
    pub location: Location,
    pub notes: Vec<String>,
    pub help: Option<String>,
}

impl Diagnostic {
    pub fn new(severity: Severity, message: impl Into<String>) -> Self {
        Self { severity, message: message.into(), location: Location::UNKNOWN, notes: Vec::new(), help: None }
    }

    pub fn warning(message: impl Into<String>) -> Self {
        Self::new(Severity::Warning, message)
    }
}

/// Writes control characters as escapes, since those in a model's names would drive the terminal.
struct Inert<'a, 'f>(&'a mut fmt::Formatter<'f>);

impl Write for Inert<'_, '_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.chars().try_for_each(|letter| match letter.is_control() && letter != '\n' {
            true => write!(self.0, "{}", letter.escape_debug()),
            false => self.0.write_char(letter),
        })
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut f = Inert(f);
        if let Some((file, line, column)) = self.location.position() {
            write!(f, "{file}:{line}:{column}: ")?;
        }
        write!(f, "{}: {}", self.severity, self.message)?;
        for note in &self.notes {
            write!(f, "\n  = note: {note}")?;
        }
        self.help.iter().try_for_each(|help| write!(f, "\n  = help: {help}"))
    }
}

/// One or more faults, so that a run can list all that blocks it.
#[derive(Clone)]
pub struct Error {
    pub diagnostics: Vec<Diagnostic>,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Self { diagnostics: vec![Diagnostic::new(Severity::Error, message)] }
    }

    /// Fails with all of `errors`, if there are any.
    pub fn collect(errors: impl IntoIterator<Item = Self>) -> Result<()> {
        let diagnostics: Vec<_> = errors.into_iter().flat_map(|error| error.diagnostics).collect();
        if diagnostics.is_empty() { Ok(()) } else { Err(Self { diagnostics }) }
    }

    /// Places the faults that have no place yet.
    pub fn at(self, location: &Location) -> Self {
        self.each(|diagnostic| {
            if diagnostic.location.is_unknown() {
                diagnostic.location = location.clone();
            }
        })
    }

    /// Puts `subject: ` before each message.
    pub fn context(self, subject: impl fmt::Display) -> Self {
        self.each(|diagnostic| diagnostic.message = format!("{subject}: {}", diagnostic.message))
    }

    pub fn note(self, note: impl fmt::Display) -> Self {
        self.each(|diagnostic| diagnostic.notes.push(note.to_string()))
    }

    /// Gives a way out to the faults that have none yet.
    pub fn help(self, help: impl fmt::Display) -> Self {
        self.each(|diagnostic| _ = diagnostic.help.get_or_insert_with(|| help.to_string()))
    }

    /// Offers the nearest of `names` as the way out, if one is near `wrong`.
    pub fn suggest<'a>(self, wrong: &str, names: impl IntoIterator<Item = &'a str>) -> Self {
        match nearest(wrong, names) {
            Some(name) => self.help(format!("did you mean `{name}`?")),
            None => self,
        }
    }

    /// With each fault once, and one fault for all the layers that fail alike.
    pub fn grouped(self) -> Self {
        const MAX_LISTED: usize = 8;
        let (mut groups, mut positions) = (Vec::<(Diagnostic, Vec<String>)>::new(), FxHashMap::default());
        for fault in self.diagnostics {
            // A message about an op starts with its layer, and then the kind of op.
            let split = fault.message.strip_prefix('`').and_then(|rest| rest.split_once("` ("));
            let (layer, cause) = split.unwrap_or(("", &fault.message));
            let place =
                fault.location.position().filter(|_| split.is_none()).map(|(_, line, column)| (line, column));
            let key = (cause.to_owned(), fault.notes.clone(), fault.help.clone(), place);
            let (position, layer) = (*positions.entry(key).or_insert(groups.len()), format!("`{layer}`"));
            match groups.get_mut(position) {
                None => groups.push((fault, vec![layer])),
                Some((_, layers)) => layers.push(layer),
            }
        }
        let summarize = |(mut fault, mut layers): (Diagnostic, Vec<String>)| {
            let mut seen = FxHashSet::default();
            layers.retain(|layer| seen.insert(layer.clone()));
            let (listed, more) = layers[1..].split_at(MAX_LISTED.min(layers.len() - 1));
            let rest = if more.is_empty() { String::new() } else { format!(" and {} more", more.len()) };
            fault.notes.extend(
                (!listed.is_empty()).then(|| format!("the same goes for {}{rest}", listed.join(", "))),
            );
            fault
        };
        Self { diagnostics: groups.into_iter().map(summarize).collect() }
    }

    /// The first fault's message.
    pub fn message(&self) -> &str {
        self.diagnostics.first().map_or("", |first| &first.message)
    }

    fn each(mut self, change: impl FnMut(&mut Diagnostic)) -> Self {
        self.diagnostics.iter_mut().for_each(change);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all: Vec<_> = self.diagnostics.iter().map(Diagnostic::to_string).collect();
        f.write_str(&all.join("\n"))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

impl From<litesmith_tensor::Error> for Error {
    fn from(error: litesmith_tensor::Error) -> Self {
        Self::new(error.0)
    }
}

/// The name that a user most likely meant by `wrong`.
pub fn nearest<'a>(wrong: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let wrong = wrong.to_lowercase();
    let likeness = |name: &str| strsim::normalized_damerau_levenshtein(&wrong, &name.to_lowercase());
    let best = names.into_iter().map(|name| (likeness(name), name)).max_by(|a, b| a.0.total_cmp(&b.0))?;
    (best.0 >= 0.5).then_some(best.1)
}

/// An [`Error`] from a format string.
#[macro_export]
macro_rules! error {
    ($($format:tt)*) => { $crate::Error::new(format!($($format)*)) };
}

/// Returns an [`Error`] from a format string.
#[macro_export]
macro_rules! bail {
    ($($format:tt)*) => { return Err($crate::error!($($format)*).into()) };
}

/// Returns an [`Error`] unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($format:tt)*) => {{
        let holds: bool = $condition;
        if !holds {
            $crate::bail!($($format)*);
        }
    }};
}
