mod changelog;
mod number;

use number::Version;
use stagekeep_sdk::serde_json::{self, Value};
use stagekeep_sdk::{Input, Outcome, Result, repo};

stagekeep_sdk::stage!(run);

const FILES: [&str; 4] = ["Cargo.toml", "package.json", "pyproject.toml", "VERSION"];
const PLACES: [&str; 5] = [
    "/version",
    "/package/version",
    "/workspace/package/version",
    "/project/version",
    "/tool/poetry/version",
];

fn run(input: Input) -> Result<Outcome> {
    let (config, variables): (Value, Value) = (input.config()?, input.variables()?);
    let present = repo::list_files("*")?;
    let read = |name: &str| -> Result<Option<String>> {
        let text = present.iter().any(|path| path == name).then(|| repo::read_to_string(name)).transpose()?;
        Ok(text.map(|text| text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")))
    };
    let log_name = config["changelog"].as_str().unwrap_or("CHANGELOG.md");
    let found_log = read(log_name)?;
    let absent = format!(
        "there is no {log_name} among the root's Markdown files; write one, or set `config.changelog = false` under [stages.version]"
    );
    let notes_under = |heading: &str| match &found_log {
        _ if config["changelog"] == false => Ok("No changelog is kept.".into()),
        None => Err(absent.clone()),
        Some(log) => {
            changelog::section(log, heading).ok_or(format!("{log_name} has no heading for {heading}"))
        }
    };
    if variables["no_version"] == true {
        return Ok(match notes_under("unreleased") {
            Ok(notes) if changelog::has_entry(&notes) => {
                Outcome::pass().because("with no new version").with("tag", Value::Null)
            }
            _ if found_log.is_none() => Outcome::fail(absent),
            _ => Outcome::fail(format!("{log_name} has no line under a heading `Unreleased`")),
        });
    }

    let mut found = Vec::new();
    for name in FILES.into_iter().filter(|name| config["file"].as_str().is_none_or(|only| only == *name)) {
        let declared = read(name)?
            .map(|text| declared(name, &text).map_err(|error| format!("cannot parse {name}: {error}")));
        found.extend(declared.transpose()?.flatten().map(|text| (name, text)));
    }
    let Some((name, text)) = found.first() else {
        return Ok(Outcome::fail(format!(
            "none of {} has a version; `--no-version` releases without one",
            FILES.join(", ")
        )));
    };
    if let Some((other, differing)) = found.iter().find(|(_, other)| other != text) {
        return Ok(Outcome::fail(format!(
            "{name} says {text}, and {other} says {differing}; make them agree, or set `config.file` under [stages.version]"
        )));
    }
    let Some(version) = Version::parse(text) else {
        return Ok(Outcome::fail(format!("`{text}` in {name} is not a version such as 1.2.0")));
    };

    let prefixes = config["tag_prefix"].as_str().map_or(vec!["v", ""], |prefix| vec![prefix]);
    let tags = repo::tags()?;
    let numbered = |tag: &repo::Tag| {
        prefixes.iter().find_map(|&prefix| {
            Some((Version::parse(tag.name.strip_prefix(prefix)?)?, prefix, tag.name.clone()))
        })
    };
    let latest = tags.iter().filter_map(numbered).max();
    if let Some((.., tag)) = latest.as_ref().filter(|(tagged, ..)| *tagged >= version) {
        // Each edit shuts `Verified?`, so say all that is needed at once.
        let also = if found_log.is_none() && config["changelog"] != false {
            format!(". Also, {absent}")
        } else {
            String::new()
        };
        return Ok(Outcome::fail(format!(
            "the version {text} in {name} is not ahead of the tag {tag}; raise it, or pass `--no-version`{also}"
        )));
    }
    let tag = format!("{}{text}", latest.map_or(prefixes[0], |(_, prefix, _)| prefix));
    Ok(match notes_under(text) {
        Ok(notes) => Outcome::pass()
            .because(format!("as {tag}"))
            .with("tag", tag)
            .with("notes", &notes[..notes.floor_char_boundary(20_000)]),
        Err(why) => Outcome::fail(why),
    })
}

fn declared(name: &str, text: &str) -> Result<Option<String>> {
    let document: Value = match name {
        "VERSION" => {
            return Ok(Some(text.trim().trim_start_matches('v').to_owned()).filter(|text| !text.is_empty()));
        }
        "package.json" => serde_json::from_str(text)?,
        _ => toml::from_str(text)?,
    };
    Ok(PLACES.iter().find_map(|place| document.pointer(place)?.as_str()).map(String::from))
}
