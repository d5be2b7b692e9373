//! When a confined command fails, guesses from its output which opening it lacked.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;

use crate::base::files;
use crate::config::Openings;
use crate::policy::{CONFIG_PATH, Name};
use crate::repo::{Listing, RepoPath};

const NO_NETWORK: [&str; 10] = [
    "could not resolve",
    "couldn't resolve",
    "name resolution",
    "name or service not known",
    "eai_again",
    "enotfound",
    "enetunreach",
    "network is unreachable",
    "dns error",
    "dial tcp: lookup",
];
const REFUSED: [&str; 3] = ["connection refused", "econnrefused", "couldn't connect"];
const MOST_OF_A_KIND: usize = 3;

pub fn hints(name: &Name, openings: &Openings, output: &str, checkout: &Path, tree: &Listing) -> Vec<String> {
    let lower = output.to_lowercase();
    let mentions = |signs: &[&str]| signs.iter().any(|sign| lower.contains(sign));
    let words: BTreeSet<_> = output.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
    let mut needs = Vec::new();

    if !openings.network && mentions(&NO_NETWORK) {
        needs.push(("the network", "network = true".to_owned()));
    }
    if !openings.network && mentions(&REFUSED) {
        let marks = lower
            .match_indices([':', '/', ' ', '='])
            .filter(|(at, mark)| matches!(*mark, ":" | "/") || lower[..*at].ends_with("port"));
        let digits =
            |at: usize| lower[at + 1..].split(|c: char| !c.is_ascii_digit()).next()?.parse::<u16>().ok();
        let port = marks.filter_map(|(at, _)| digits(at)).find(|port| *port >= 1024 && is_served_here(*port));
        needs.push((
            "a server on this machine",
            format!("host_ports = [{}]", port.map_or("PORT".into(), |port| port.to_string())),
        ));
    }
    let is_withheld = |variable: &&String| {
        let is_own = variable.contains('_')
            && !variable.starts_with(['_'])
            && !["RUST", "CARGO", "PYENV", "NO_COLOR", "XDG"].iter().any(|ours| variable.starts_with(ours));
        is_own && words.contains(variable.as_str()) && !openings.env.contains(variable)
    };
    let variables: Vec<_> = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()).collect();
    needs.extend(
        variables
            .iter()
            .filter(is_withheld)
            .take(MOST_OF_A_KIND)
            .map(|variable| ("this variable", format!("env = [{variable:?}]"))),
    );

    let is_absent = |file: &String| {
        let is_in_the_tree = RepoPath::parse(file).is_ok_and(|path| tree.find(&path).is_some());
        let is_wanted = file == ".env" || (file.contains('.') && output.contains(file.as_str()));
        is_wanted
            && !is_in_the_tree
            && checkout.join(file).is_file()
            && file != ".git"
            && !openings.files.contains(file)
    };
    let ignored = files::names_in(checkout).unwrap_or_default().into_iter().filter(is_absent);
    needs.extend(
        ignored.take(MOST_OF_A_KIND).map(|file| ("this ignored file", format!("files = [{file:?}]"))),
    );
    needs.extend(
        missing_from_home(output)
            .into_iter()
            .map(|file| ("this file of yours", format!("files = [\"~/{file}\"]"))),
    );

    let hint = |(what, setting)| {
        format!(
            "if it needs {what}, set `{setting}` for `{name}` under [commands] in {CONFIG_PATH}, then run `stagekeep trust`"
        )
    };
    needs.into_iter().map(hint).collect()
}

/// Binding fails where a server listens, and tells that server nothing.
fn is_served_here(port: u16) -> bool {
    std::net::TcpListener::bind(SocketAddr::from((Ipv4Addr::LOCALHOST, port))).is_err()
}

/// Files that are in the user's home folder, and that a line of `output` says are not.
fn missing_from_home(output: &str) -> Vec<String> {
    let Some(home) = std::env::home_dir() else { return Vec::new() };
    let prefix = format!("{}/", home.display());
    let complaints = output.lines().filter(|line| line.contains("No such file") || line.contains("ENOENT"));
    let named =
        complaints.filter_map(|line| line.split_once(&prefix)?.1.split([' ', '\'', '"', ':', '`']).next());
    let real: BTreeSet<_> =
        named.filter(|file| !file.contains("stagekeep/worktrees") && home.join(file).exists()).collect();
    real.into_iter().take(MOST_OF_A_KIND).map(String::from).collect()
}
