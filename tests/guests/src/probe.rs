//! A stage with no manifest of its own. Tests append the one that they need.
#![cfg(target_family = "wasm")]

mod script;
mod tally;

use std::sync::atomic::{AtomicU32, Ordering};

use script::Done;
use stagekeep_sdk::agent::Prompt;
use stagekeep_sdk::serde_json::{self, Value};
use stagekeep_sdk::{
    Finding, Input, Outcome, bindings, commands, forge, http, operator, repo, report, specs,
};

static CALLS: AtomicU32 = AtomicU32::new(0);

struct Probe;

impl bindings::Guest for Probe {
    fn run(input: bindings::Input) -> Result<bindings::Outcome, bindings::Failure> {
        let input = Input::from(input);
        let mut ending = Ok(Outcome::pass());
        script::run(&input.args, |words| {
            end(words, &input, &mut ending).or_else(|| contract(words, &input).transpose())
        });
        ending.map(Into::into).map_err(|message| bindings::Failure { message })
    }
}

bindings::export!(Probe with_types_in bindings);

fn variable(input: &Input, name: &str) -> Value {
    input.variables::<Value>().unwrap_or_default()[name].clone()
}

fn end(words: &[&str], input: &Input, ending: &mut Result<Outcome, String>) -> Option<Done> {
    *ending = match *words {
        ["fail", reason] => Ok(Outcome::fail(reason)),
        ["fail-unless", name, json]
            if serde_json::from_str::<Value>(json).ok() == Some(variable(input, name)) =>
        {
            ending.clone()
        }
        ["fail-unless", name, _] => Ok(Outcome::fail(format!("{name} is {}", variable(input, name)))),
        ["fail-without", path] if repo::stat(path).is_ok() => ending.clone(),
        ["fail-without", path] => Ok(Outcome::fail(format!("no {path}"))),
        ["fail-if-given", path] if input.files.iter().any(|file| file == path) => Ok(Outcome::fail(path)),
        ["fail-if-given", _] => ending.clone(),
        ["skip"] => Ok(Outcome::skipped("not today")),
        ["needs-human", reason] => Ok(Outcome::needs_human(reason)),
        ["give-up", message] => Err(message.into()),
        ["result", name, json] => ending
            .clone()
            .map(|outcome| outcome.with(name, serde_json::from_str::<Value>(json).unwrap_or_default())),
        ["count-files"] => {
            ending.clone().map(|outcome| outcome.with("seen", input.files.len()).with("instances", 1))
        }
        _ => return None,
    };
    Some(Ok(String::new()))
}

fn contract(words: &[&str], input: &Input) -> stagekeep_sdk::Result<Option<String>> {
    match *words {
        ["input"] => return Ok(Some(format!("{input:?}"))),
        ["variables"] => return Ok(Some(input.variables::<Value>()?.to_string())),
        ["config"] => return Ok(Some(input.config::<Value>()?.to_string())),
        ["calls"] => return Ok(Some((CALLS.fetch_add(1, Ordering::Relaxed) + 1).to_string())),
        ["scan"] => {
            let mut tally = tally::Tally::default();
            input.files.iter().try_for_each(|path| repo::read(path).map(|bytes| tally.add(&bytes)))?;
            return Ok(Some(tally.to_string()));
        }
        ["repo-read", path] => return Ok(Some(repo::read_to_string(path)?)),
        ["repo-read-at", path, offset] => {
            return Ok(Some(format!("{:?}", repo::read_at(path, offset.parse()?, u32::MAX)?)));
        }
        ["repo-stat", path] => return Ok(Some(format!("{:?}", repo::stat(path)?))),
        ["list", glob] => return Ok(Some(repo::list_files(glob)?.join(" "))),
        ["search", pattern] => return Ok(Some(format!("{:?}", repo::search(pattern, "**", u32::MAX)?))),
        ["search-in", glob, most] => {
            return Ok(Some(format!("{:?}", repo::search("e", glob, most.parse()?)?)));
        }
        ["diff", glob] => return Ok(Some(repo::diff(glob)?)),
        ["history", glob, depth] => return Ok(Some(format!("{:?}", repo::history(glob, depth.parse()?)?))),
        ["ask-raw", name, context, schema] => {
            use bindings::stagekeep::stage::agent::{self, Request, ResultType};
            let (name, context, schema) = (Some(name.into()), context.into(), Some(schema.into()));
            return Ok(Some(agent::ask(&Request {
                name,
                prompt: "?".into(),
                context,
                result_type: ResultType::Json,
                schema,
            })?));
        }
        ["changes"] => return Ok(Some(format!("{:?}", repo::changes()?))),
        ["diff"] => return Ok(Some(repo::diff("**")?)),
        ["history"] => return Ok(Some(format!("{:?}", repo::history("**", u32::MAX)?))),
        ["tags"] => return Ok(Some(format!("{:?}", repo::tags()?))),
        ["attribute", path, name] => return Ok(Some(format!("{:?}", repo::attribute(path, name)?))),
        ["base-size", path] => return Ok(Some(format!("{:?}", repo::base_size(path)?))),
        ["wait-until-unreadable", path] => {
            report::log("waiting");
            // The host keeps the last file open, so another is read in between.
            while repo::read("README.md").is_ok() && input.files.iter().any(|file| file == path) {
                repo::read(path)?;
                std::thread::sleep(std::time::Duration::from_millis(1));
            }
        }
        ["may-write", path] => return Ok(Some(repo::may_write(path).to_string())),
        ["empty-given"] => input.files.iter().try_for_each(|path| repo::write(path, ""))?,
        ["repo-write", path, text] => repo::write(path, text)?,
        ["repo-rename", from, to] => repo::rename(from, to)?,
        ["repo-rm", path] => repo::remove(path)?,
        ["chmod", path, bit] => repo::set_executable(path, bit.parse()?)?,
        ["finding", path, message] => {
            Finding::error(message).rule(message).file(path).line(usize::MAX).column(0).report()
        }
        ["warning", message] => Finding::warning(message).report(),
        ["findings", n] => (0..n.parse()?).for_each(|_: u32| Finding::error("again").report()),
        ["command", name, ref args @ ..] => {
            let ran = commands::run_with(name, args)?;
            return Ok(Some(format!("{:?} {}", ran.exit_code, ran.output)));
        }
        ["ask", prompt] => return Prompt::new(prompt).ask().map(Some),
        ["edit", prompt] => return Prompt::new(prompt).edit().map(Some),
        ["ask-by-chance"] => {
            let chance = (std::time::SystemTime::now(), wasip2::random::random::get_random_u64());
            let order: std::collections::HashSet<_> = (0..20).collect();
            return Prompt::new(format!("{chance:?} {order:?}")).ask().map(Some);
        }
        ["question", text, ref options @ ..] => return operator::pick(text, options).map(Some),
        ["across", path, name] => {
            let mut file = std::fs::File::create(path)?;
            commands::run(name)?;
            std::io::Write::write_all(&mut file, b"late")?;
        }
        ["push"] => forge::push()?,
        ["open-pr", summary] => return Ok(Some(forge::open("A title", summary)?.url)),
        ["merge"] => return Ok(Some(format!("{:?}", forge::merge()?.state))),
        ["release", tag] => return forge::release(tag, "Notes").map(Some),
        ["ticket", id] => return Ok(Some(format!("{:?}", forge::ticket(id)?))),
        ["comment", text] => forge::comment(text)?,
        ["http", method, url, ref extras @ ..] => {
            let add = |request: http::Request, extra: &&str| match extra.split_once(':') {
                Some((name, value)) => request.header(name, value),
                None => request.secret(extra),
            };
            let request = http::Request::new(method, url).body(if method == "POST" { "data" } else { "" });
            let http::Response { status, headers, body } = extras.iter().fold(request, add).send()?;
            return Ok(Some(format!("{status} {headers:?} {}", String::from_utf8_lossy(&body))));
        }
        ["draft", title] => return specs::draft(title, "A body").map(Some),
        ["spec-ids"] => return Ok(Some(specs::ids()?.join(" "))),
        ["plan", title] => {
            let task = specs::NewTask {
                title: title.into(),
                description: String::new(),
                acceptance: String::new(),
                after: vec![],
            };
            specs::set_plan(&[task])?;
        }
        ["resolve", id, reply] => forge::resolve_thread(id, reply)?,
        ["pull"] => return Ok(Some(format!("{:?}", forge::current()?))),
        ["tickets", limit] => return Ok(Some(format!("{:?}", forge::tickets(limit.parse()?)?))),
        ["spec", id] => return Ok(Some(format!("{:?}", specs::get(id)?))),
        ["add-question", text] => specs::add_question(text)?,
        ["questions"] => return Ok(Some(format!("{:?}", specs::open_questions()?))),
        ["settle", id] => return specs::settle_question(id).map(Some),
        ["may"] => return Ok(Some(format!("{} {:?}", stagekeep_sdk::agent::may_edit(), commands::names()))),
        ["log", text] => report::log(text),
        ["progress", text] => report::progress(text),
        ["decide", text] => report::decision(text, text),
        _ => return Ok(None),
    }
    Ok(Some(String::new()))
}
