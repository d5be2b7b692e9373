//! Needs no repository: the relayed question holds all that is signed.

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
    // A title in the question could carry the token of another.
    let Ok([(token, [name, whose])]) = <[_; 1]>::try_from(Vec::from_iter(found)) else {
        return Err(Error::input("that does not hold exactly one `gate:…` token")
            .hint("pass the one at the end of the NEEDS-OPERATOR line"));
    };
    let usual = ["id_ed25519", "id_ecdsa", "id_rsa"]
        .map(|name| std::env::home_dir().unwrap_or_default().join(".ssh").join(name));
    let key = args.key.map(|key| context.folder.join(key)).or(usual.into_iter().find(|key| key.exists()));
    let key = key.ok_or_else(|| Error::input("there is no key in ~/.ssh").hint("name one with `--key`"))?;
    context.console.note(format!("signing a yes to {} for {whose}", gate::title(name)));
    let signed = signature::sign(token, &key)?;
    let is_a_runs = whose.starts_with(|c: char| c.is_ascii_digit());
    let answer = if is_a_runs {
        format!("stagekeep resume {whose} --answer {signed}")
    } else {
        format!("{} --signature {signed}", gate::answer_command(name, whose, true))
    };
    context.console.line(&answer);
    Ok(Ending::success(json!({"token": token, "signature": signed})).next(answer))
}
