//! The flags of `translate`, which take one dash or two, as in LLVM's tools.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::PathBuf;

use litesmith_ir::{Result, bail, error};

use crate::opt::words::{self, Word};

pub struct Flag {
    pub name: &'static str,
    /// What `--help` calls its value. A switch has none.
    pub value: &'static str,
    pub about: &'static str,
}

pub const fn switch(name: &'static str, about: &'static str) -> Flag {
    Flag { name, value: "", about }
}

pub const fn valued(name: &'static str, value: &'static str, about: &'static str) -> Flag {
    Flag { name, value, about }
}

#[derive(Default)]
pub struct Flags {
    /// `None` for standard input.
    pub input: Option<PathBuf>,
    /// `None` for standard output.
    pub output: Option<PathBuf>,
    given: HashMap<&'static str, String>,
}

impl Flags {
    pub fn parse(arguments: &[impl AsRef<OsStr>], known: &[&Flag]) -> Result<Self> {
        let (mut flags, mut inputs) = (Self::default(), Vec::new());
        let mut rest = arguments.iter().map(AsRef::as_ref);
        while let Some(argument) = rest.next() {
            let Word::Option { name, value } = Word::of(argument)? else {
                inputs.push(argument);
                continue;
            };
            let unknown =
                || error!("there is no option `{name}`").suggest(name, known.iter().map(|flag| flag.name));
            let flag = known.iter().find(|flag| flag.name == name);
            let flag = flag.ok_or_else(|| unknown().help("`litesmith translate --help` lists them"))?;
            if flag.value.is_empty() {
                match value.map(words::text).transpose()? {
                    None | Some("true" | "1") => flags.given.insert(flag.name, String::new()),
                    Some("false" | "0") => flags.given.remove(flag.name),
                    Some(value) => bail!("`--{name}` takes true or false, not `{value}`"),
                };
                continue;
            }
            let value =
                value.or_else(|| rest.next()).ok_or_else(|| error!("`--{name}` needs a {}", flag.value))?;
            match name {
                "o" => flags.output = words::file(value),
                _ => _ = flags.given.insert(flag.name, words::text(value)?.into()),
            }
        }
        flags.input = words::only_input("translate", &inputs)?;
        Ok(flags)
    }

    pub fn has(&self, name: &str) -> bool {
        self.given.contains_key(name)
    }

    pub fn text(&self, name: &str) -> &str {
        self.given.get(name).map_or("", String::as_str)
    }

    /// A value's items between commas.
    pub fn list(&self, name: &str) -> Vec<String> {
        self.text(name).split(',').map(str::trim).filter(|item| !item.is_empty()).map(String::from).collect()
    }
}
