//! Python's keywords, which are the flags of each command: their description, and their values.

use std::ffi::OsString;
use std::num::NonZeroU16;

use clap::{ArgAction, CommandFactory, Parser};
use serde::Serialize;

use crate::{Request, Threads};

/// The options of a call, which take the values that their flags take.
#[derive(Parser)]
#[command(no_binary_name = true)]
pub struct Keywords<Flags: clap::Args> {
    #[command(flatten)]
    pub flags: Flags,
    #[command(flatten)]
    threads: Threads,
}

impl<Flags: clap::Args> Keywords<Flags> {
    /// The error leaves out the hints on usage.
    pub fn from_words(words: Vec<OsString>) -> Result<Self, String> {
        let cause =
            |error: clap::Error| error.to_string().split("\n\n").next().unwrap_or_default().trim_end().into();
        Self::try_parse_from(words).map_err(cause)
    }

    pub fn threads(&self) -> Option<NonZeroU16> {
        self.threads.count
    }
}

#[derive(Serialize)]
pub struct Flag {
    name: String,
    is_switch: bool,
    /// Whether it may be given several times.
    repeats: bool,
    help: String,
}

pub fn flags(command: &str) -> Vec<Flag> {
    let mut all = Request::command();
    all.build();
    let arguments = all.find_subcommand(command).into_iter().flat_map(|command| command.get_arguments());
    let describe = |flag: &clap::Arg| {
        Some(Flag {
            name: flag.get_long().filter(|&name| name != "help" && !flag.is_hide_set())?.into(),
            is_switch: !flag.get_action().takes_values(),
            repeats: matches!(flag.get_action(), ArgAction::Append),
            help: flag.get_help().map(ToString::to_string).unwrap_or_default(),
        })
    };
    arguments.filter_map(describe).collect()
}
