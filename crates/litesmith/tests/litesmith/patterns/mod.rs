//! Random programs from each rewrite's own pattern: the pass tests, each changed in a few small ways.
//!
//! After a change, a rewrite must either miss or still be right. docs/testing.md has the command of the long run.

mod changes;
mod constants;
mod judge;
mod settings;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use fastrand::Rng;
use judge::Verdict;
use libtest_mimic::{Failed, Trial};
use litesmith::opt;
use litesmith_ir::text::{self, PrintOptions};

use crate::passes::{self, Case};

const SHORT_RUN: Range<u64> = 0..2;
const LONG_RUN: Range<u64> = 0..30;
/// Most changes break a program, so each seed has several tries.
const MAX_TRIES: usize = 12;
const MAX_PRINTED_ELEMENTS: usize = 64;

pub fn trials() -> Vec<Trial> {
    vec![
        Trial::test("patterns/short", || run(SHORT_RUN).verdict()),
        Trial::test("patterns/long", long_run).with_ignored_flag(true),
        Trial::test("patterns/a_wrong_result_is_caught", judge::catches_a_wrong_result),
    ]
}

/// `SEEDS=first:end` chooses the seeds, `CASES` a part of the names of the pass tests, and `REWRITES=a,b` those in which
/// one of these fires.
fn long_run() -> Result<(), Failed> {
    let seeds = match std::env::var("SEEDS") {
        Ok(text) => {
            let (first, end) = text.split_once(':').ok_or("SEEDS is as in 0:100")?;
            first.parse()?..end.parse()?
        }
        Err(_) => LONG_RUN,
    };
    let tally = run(seeds);
    tally.report();
    tally.verdict()
}

#[derive(Default)]
struct Tally {
    /// The programs with each verdict.
    counts: BTreeMap<&'static str, usize>,
    /// The rewrites that fired in a program whose results were compared, and in one whose results cannot be.
    checked: BTreeSet<&'static str>,
    unchecked: BTreeSet<&'static str>,
    /// The rewrites that fire in a case, and that a change to it made miss.
    nearly_missed: BTreeSet<&'static str>,
    /// The first of each case.
    faults: Vec<String>,
}

fn run(seeds: Range<u64>) -> Tally {
    let (mut tally, wanted) = (Tally::default(), std::env::var("CASES").unwrap_or_default());
    for (name, _, case) in passes::cases() {
        if name.contains(&wanted) && case.get("error").is_none() {
            tally.vary(&name, &case, seeds.clone());
        }
    }
    tally
}

/// Whether the case states what its passes take on trust, and what other numbers would make false: the ranges of its
/// values, or that a function is the op that it is named after.
fn makes_promises(case: &Case) -> bool {
    let arguments = case.get("opt").unwrap_or_default();
    arguments.contains("default-range")
        || ["stats", "composite", "_implements"].iter().any(|word| case.text.contains(word))
}

impl Tally {
    fn vary(&mut self, name: &str, case: &Case, seeds: Range<u64>) {
        // The pass tests themselves tell of a case that is broken as it is.
        let Ok(options) = opt::Options::parse(&case.arguments()) else { return };
        let Ok(original) = passes::parse(case, &options) else { return };
        let usual = judge::judge(case, &options, &original).fired;
        if std::env::var("REWRITES").is_ok_and(|wanted| !wanted.split(',').any(|name| usual.contains(name))) {
            return;
        }
        for seed in seeds {
            // By the text, so that a case keeps its programs when others are added.
            let mut random =
                Rng::with_seed(u64::from(crc32c::crc32c(case.text.trim().as_bytes())) << 32 | seed);
            let attempt = |_| {
                let module = changes::changed(&original, makes_promises(case), &mut random)?;
                let outcome = judge::judge(case, &options, &module);
                (outcome.verdict != Verdict::Invalid).then_some((module, outcome))
            };
            let Some((module, outcome)) = (0..MAX_TRIES).find_map(attempt) else { continue };
            *self.counts.entry(outcome.verdict.name()).or_default() += 1;
            match outcome.verdict {
                Verdict::Right => {
                    self.nearly_missed.extend(usual.difference(&outcome.fired));
                    self.checked.extend(outcome.fired);
                }
                Verdict::Unchecked => self.unchecked.extend(outcome.fired),
                Verdict::Refused => self.nearly_missed.extend(usual.difference(&outcome.fired)),
                Verdict::Wrong(fault) => {
                    let print = PrintOptions { elide_above: Some(MAX_PRINTED_ELEMENTS), ..options.print };
                    let program = text::print(&module, opt::registry(), print).unwrap_or_default();
                    let fired = Vec::from_iter(outcome.fired).join(" ");
                    self.faults.push(format!("{name}, seed {seed}: {fault}\nfired: {fired}\n{program}"));
                    return;
                }
                Verdict::Invalid | Verdict::Rounding => {}
            }
        }
    }

    fn report(&self) {
        let all = BTreeSet::from_iter(opt::rewrite_names());
        let list = |names: &BTreeSet<&str>| Vec::from_iter(names.iter().copied()).join(" ");
        let unchecked = &self.unchecked - &self.checked;
        let idle = &(&all - &self.checked) - &unchecked;
        self.counts.iter().for_each(|(verdict, count)| println!("{count:8} {verdict}"));
        println!("{} of {} rewrites fired", all.len() - idle.len(), all.len());
        println!("{} also missed narrowly", self.nearly_missed.intersection(&all).count());
        println!("{} fired only where results cannot be compared: {}", unchecked.len(), list(&unchecked));
        println!("{} never fired: {}", idle.len(), list(&idle));
    }

    fn verdict(self) -> Result<(), Failed> {
        if self.faults.is_empty() { Ok(()) } else { Err(self.faults.join("\n").into()) }
    }
}
