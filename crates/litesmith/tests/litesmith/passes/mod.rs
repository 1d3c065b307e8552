//! Runs the cases under `tests/passes`, whose README describes them.

mod case;
pub mod results;
mod short_form;

use std::path::{Path, PathBuf};

pub use case::Case;
use libtest_mimic::Trial;
use litesmith::opt::{self, Options};
use litesmith_ir::def::traits;
use litesmith_ir::text::{self, Source};
use litesmith_ir::{Module, Result, Session, bail, ensure, error};
use walkdir::WalkDir;

/// One test for each case.
pub fn trials() -> Vec<Trial> {
    let trial =
        |(name, path, case): (String, PathBuf, Case)| Trial::test(name, move || Ok(check(&case, &path)?));
    cases().into_iter().map(trial).collect()
}

/// Each case with its file, and its name, as in `passes/optimize/layout.test:12`.
pub fn cases() -> Vec<(String, PathBuf, Case)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/passes");
    let mut cases = Vec::new();
    for entry in WalkDir::new(&root).sort_by_file_name() {
        let path = entry.unwrap().into_path();
        if path.extension().is_none_or(|extension| extension != "test") {
            continue;
        }
        let file = path.strip_prefix(&root).unwrap().to_string_lossy().replace('\\', "/");
        for case in Case::all(&std::fs::read_to_string(&path).unwrap()) {
            cases.push((format!("passes/{file}:{}", case.line), path.clone(), case));
        }
    }
    cases
}

fn check(case: &Case, path: &Path) -> Result<()> {
    case.check_directive_names()?;
    let options = Options::parse(&case.arguments())?;
    let mut session = options.session();
    session.explain();
    let (before, after) = match (transform(case, &options, &mut session), case.get("error")) {
        (Ok(modules), None) => modules,
        (Ok(_), Some(expected)) => bail!("there is no error `{expected}`"),
        (Err(error), Some(_)) if case.each("error").all(|expected| error.to_string().contains(expected)) => {
            return Ok(());
        }
        (Err(error), _) => return Err(error),
    };
    let printed = text::print(&after, opt::registry(), options.print)?;
    check_rewrites(case, &after, &session)
        .and_then(|()| check_ops(case, &after))
        .and_then(|()| check_text(case, &printed, path))
        .and_then(|()| results::compare(case, &before, &after))
        .map_err(|error| {
            let explanations =
                session.explanations(&after).into_iter().map(|explanation| format!("\n{explanation}"));
            error.note(format!("the passes gave\n{printed}{}", explanations.collect::<String>()))
        })
}

pub fn parse(case: &Case, options: &Options) -> Result<Module> {
    let source = Source { first_line: case.line, ..Source::new("case", &case.text) };
    match case.text.contains("func.func") {
        true => text::parse(source, opt::registry(), options.parse),
        false => short_form::parse(source, case.get("dialect").unwrap_or("tfl")),
    }
}

fn transform(case: &Case, options: &Options, session: &mut Session) -> Result<(Module, Module)> {
    let before = parse(case, options)?;
    let mut after = before.clone();
    options.transform(&mut after, session, &mut |_, _| {})?;
    Ok((before, after))
}

fn check_rewrites(case: &Case, module: &Module, session: &Session) -> Result<()> {
    let explanations = session.explanations(module);
    let fired = |name| {
        explanations.iter().any(|explanation| explanation.rewrite == name && explanation.reason.is_none())
    };
    for name in case.words("fires") {
        ensure!(fired(name), "`{name}` did not fire");
    }
    for name in case.words("misses") {
        ensure!(opt::has_rewrite(name), "there is no rewrite `{name}`");
        ensure!(!fired(name), "`{name}` fired");
    }
    Ok(())
}

fn check_ops(case: &Case, module: &Module) -> Result<()> {
    let defs = module.all_ops().into_iter().map(|op| module.def(op));
    let shown = defs.filter(|def| {
        !def.has(traits::CONSTANT | traits::TERMINATOR) && !matches!(def.name, "func.func" | "tfl.no_value")
    });
    let (names, expected): (Vec<_>, Vec<_>) =
        (shown.map(|def| def.name).collect(), case.words("ops").collect());
    let is = |(name, expected): (&&str, &&str)| name == expected || name.ends_with(&format!(".{expected}"));
    let agree = names.len() == expected.len() && names.iter().zip(&expected).all(is);
    ensure!(agree || case.get("ops").is_none(), "the ops are {}", names.join(" "));
    Ok(())
}

fn check_text(case: &Case, printed: &str, path: &Path) -> Result<()> {
    for text in case.each("has") {
        ensure!(printed.contains(text), "the module lacks `{text}`");
    }
    for text in case.each("lacks") {
        ensure!(!printed.contains(text), "the module has `{text}`");
    }
    let Some(file) = case.get("prints").map(|name| path.with_file_name(name)) else { return Ok(()) };
    if std::env::var_os("BLESS").is_some() {
        std::fs::write(&file, printed).unwrap();
    }
    let expected = std::fs::read_to_string(&file).map_err(|cause| error!("{}: {cause}", file.display()))?;
    ensure!(
        printed.lines().eq(expected.lines()),
        "the module differs from {}; BLESS=1 writes it",
        file.display()
    );
    Ok(())
}
