//! A piece of MLIR text, and messages that quote it.

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::{Diagnostic, Error};

/// Constants make lines of megabytes, so the renderer is given only this many bytes on each side.
const QUOTED_BYTES: usize = 100;

#[derive(Clone, Copy)]
pub struct Source<'a> {
    /// The file's name, for locations.
    pub name: &'a str,
    pub text: &'a str,
    /// The line of the file at which `text` starts.
    pub first_line: u32,
}

impl<'a> Source<'a> {
    pub fn new(name: &'a str, text: &'a str) -> Self {
        Self { name, text: text.strip_prefix('\u{feff}').unwrap_or(text), first_line: 1 }
    }

    /// The pieces between `// -----` lines.
    pub fn split(self) -> Vec<Self> {
        let (mut pieces, mut start, mut first_line, mut end) = (Vec::new(), 0, self.first_line, 0);
        for (number, line) in (self.first_line..).zip(self.text.split_inclusive('\n')) {
            if line.trim() == "// -----" {
                pieces.push(Self { text: &self.text[start..end], first_line, ..self });
                (start, first_line) = (end + line.len(), number + 1);
            }
            end += line.len();
        }
        pieces.push(Self { text: &self.text[start..], first_line, ..self });
        pieces
    }

    /// Shows the source line under each fault that lies in this text.
    pub fn quote_all(self, mut error: Error) -> Error {
        let lines: Vec<_> = self.text.lines().collect();
        error.diagnostics.iter_mut().for_each(|diagnostic| _ = self.quote(&lines, diagnostic));
        error
    }

    fn quote(self, lines: &[&str], diagnostic: &mut Diagnostic) -> Option<()> {
        let (_, number, column) = diagnostic.location.position().filter(|(file, ..)| *file == self.name)?;
        let line = lines.get(number.checked_sub(self.first_line)? as usize)?;
        let (before, after) = line.split_at_checked((column as usize).checked_sub(1)?)?;
        let before = &before[before.ceil_char_boundary(before.len().saturating_sub(QUOTED_BYTES))..];
        let after = &after[..after.floor_char_boundary(QUOTED_BYTES)];
        let quoted = format!("{before}{after}");
        let caret = AnnotationKind::Primary.span(before.len()..before.len());
        let snippet = Snippet::source(&quoted).line_start(number as usize).annotation(caret);
        // The group has no title, as the diagnostic writes its own first line.
        let excerpt = Group::with_level(Level::ERROR).element(snippet);
        diagnostic.message.push('\n');
        diagnostic.message += &Renderer::plain().render(&[excerpt]);
        Some(())
    }
}
