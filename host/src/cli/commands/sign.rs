//! `sign`: signs a yes to a gate's question. It needs no repository, since the question's token is all that is signed.

use std::path::PathBuf;

use serde_json::json;

use crate::base::{Error, Result};
use crate::cli::Context;
use crate::cli::ending::Ending;
use crate::gate::{self, signature};

#[derive(clap::Args)]
pub struct Args {
    /// The question's `gate:…` token, or its whole line. `-` reads stdin
    question: String,
    /// Your private key, or the public one of a key that your SSH agent holds [default: ~/.ssh/id_ed25519, id_ecdsa or id_rsa]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
}

pub fn run(args: Args, context: &Context) -> Result<Ending> {
    super::flow::refuse_nesting()?;
    let text = if args.question == "-" {
        super::spec::read_body(&context.folder, "-".as_ref())?
    } else {
        args.question
    };
    let pattern =
        regex::Regex::new(r"gate:([a-z][a-z0-9_-]*):([a-z0-9-]+):[0-9a-f]{32}").expect("it is a constant");
    let found: std::collections::BTreeSet<_> =
        pattern.captures_iter(&text).map(|parts| parts.extract()).collect();
    // Insist on one token, since a spec's title in the question could smuggle in the token of another question.
    let Ok([(token, [name, spec_or_run])]) = <[_; 1]>::try_from(Vec::from_iter(found)) else {
        return Err(Error::input("that does not hold exactly one `gate:…` token")
            .hint("pass the one at the end of the NEEDS-OPERATOR line"));
    };
    let default_keys = ["id_ed25519", "id_ecdsa", "id_rsa"]
        .map(|name| std::env::home_dir().unwrap_or_default().join(".ssh").join(name));
    let key =
        args.key.map(|key| context.folder.join(key)).or(default_keys.into_iter().find(|key| key.exists()));
    let key = key.ok_or_else(|| Error::input("there is no key in ~/.ssh").hint("name one with `--key`"))?;
    context.console.note(format!("signing a yes to {} for {spec_or_run}", gate::title(name)));
    let signed = signature::sign(token, &key)?;
    // A run's id starts with a digit, and a spec's id doesn't.
    let is_run = spec_or_run.starts_with(|c: char| c.is_ascii_digit());
    let answer = if is_run {
        format!("stagekeep resume {spec_or_run} --answer {signed}")
    } else {
        format!("{} --signature {signed}", gate::answer_command(name, spec_or_run, true))
    };
    context.console.line(&answer);
    Ok(Ending::success(json!({"token": token, "signature": signed})).next(answer))
}
