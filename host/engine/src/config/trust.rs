//! A config runs nothing until this user has seen it and said yes. What they agreed to is kept in
//! their own state folder, where no repository can put it.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Config;
use crate::base::{Digest, Error, Result, files, user_dirs};
use crate::policy::{CONFIG_PATH, Name};
use crate::repo::Repo;

const FORMAT: u32 = 1;
/// How many trusted configs are remembered, so that going back and forth between branches doesn't ask each time.
const KEPT: usize = 16;

/// One config that was trusted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TrustRecord {
    /// The parsed config, one `key = value` a line, so that comments and layout don't count.
    settings: Vec<String>,
    /// The digest of each stage that has a `source`. Otherwise one stage could overwrite another's
    /// file and run under that one's grant.
    stages: BTreeMap<Name, Digest>,
}

#[derive(Serialize, Deserialize)]
struct TrustFile {
    format: u32,
    /// Newest first.
    records: Vec<TrustRecord>,
}

impl TrustRecord {
    /// What trusting `config` now would record.
    pub fn of(config: &Config) -> Result<Self> {
        let own_files = config.stages.iter().filter(|(_, table)| table.value.source.is_some());
        // A stage that doesn't load can't run. The person is asked about it once it does load.
        let stages =
            own_files.filter_map(|(name, _)| Some((name.clone(), config.program(name).ok()?.digest)));
        Ok(Self { settings: settings(config)?, stages: stages.collect() })
    }

    pub fn digest(&self) -> Digest {
        Digest::of(self.lines().join("\n"))
    }

    /// The lines that differ from `earlier`, each after `-` or `+`.
    pub fn changes_since(&self, earlier: &Self) -> Vec<String> {
        crate::base::text::changed_lines(&earlier.lines(), &self.lines())
    }

    /// Whether trusting this record covers `other`, leaving aside the bytes of `stage` and of stages that don't load.
    pub(super) fn covers(&self, other: &Self, stage: Option<&Name>) -> bool {
        self.settings == other.settings
            && other
                .stages
                .iter()
                .all(|(name, digest)| Some(name) == stage || self.stages.get(name) == Some(digest))
    }

    pub(super) fn check_stage(&self, name: &Name, digest: Digest) -> Result<()> {
        if self.stages.get(name) == Some(&digest) {
            return Ok(());
        }
        Err(ask_again(format!("the file of stage `{name}` is not the one that you trusted")))
    }

    fn lines(&self) -> Vec<String> {
        let stages =
            self.stages.iter().map(|(name, digest)| format!("the file of stage `{name}` is {digest}"));
        self.settings.iter().cloned().chain(stages).collect()
    }
}

/// The record that covers `config`. An error if this user has trusted none.
pub(super) fn require(repo: &Repo, config: &Config) -> Result<TrustRecord> {
    let settings = settings(config)?;
    let records = read(repo)?;
    let matching: Vec<_> = records.iter().filter(|record| record.settings == settings).collect();
    match (&matching[..], records.first()) {
        ([only], _) => Ok((*only).clone()),
        // The same config was trusted with different stage files.
        ([newest, ..], _) => TrustRecord::of(config).map(|now| if records.contains(&now) { now } else { (*newest).clone() }),
        ([], None) => Err(ask_again(format!("you have not trusted {CONFIG_PATH} yet"))
            .hint("in CI, pass `--config-ref` with the base branch, so that a pull request can't choose its own checks")),
        ([], Some(last)) => {
            let changes = TrustRecord::of(config)?.changes_since(last).into_iter().take(20);
            Err(changes.fold(ask_again(format!("{CONFIG_PATH} has changed since you trusted it")), Error::detail))
        }
    }
}

/// What this user has trusted in `repo`, newest first.
pub fn read(repo: &Repo) -> Result<Vec<TrustRecord>> {
    let remedy = "run `stagekeep trust --revoke` and trust the config again";
    Ok(files::read_versioned(&store_path(repo)?, FORMAT, remedy)?
        .map(|store: TrustFile| store.records)
        .unwrap_or_default())
}

pub fn add(repo: &Repo, record: TrustRecord) -> Result<()> {
    let mut records = read(repo)?;
    records.retain(|earlier| *earlier != record);
    records.insert(0, record);
    records.truncate(KEPT);
    files::write_json(&store_path(repo)?, &TrustFile { format: FORMAT, records })
}

pub fn revoke(repo: &Repo) -> Result<()> {
    set_unconfined(repo, false)?;
    files::remove_tree(&store_path(repo)?)
}

/// Whether this user lets this repository's children run with all of the user's rights. No config can say so.
pub fn is_unconfined(repo: &Repo) -> bool {
    store_path(repo).is_ok_and(|path| path.with_extension("unconfined").exists())
}

pub fn set_unconfined(repo: &Repo, unconfined: bool) -> Result<()> {
    let path = store_path(repo)?.with_extension("unconfined");
    if unconfined { files::write_whole(&path, b"") } else { files::remove_tree(&path) }
}

fn store_path(repo: &Repo) -> Result<PathBuf> {
    let folder = user_dirs::state()?.join("trust");
    if user_dirs::is_inside(&folder, &repo.root) {
        return Err(Error::input(format!(
            "`{}` is inside this repository, which could then trust itself",
            folder.display()
        ))
        .hint("set XDG_STATE_HOME to a folder outside the repository"));
    }
    Ok(folder.join(format!("{}.json", Digest::of(repo.common_dir.as_os_str().as_bytes()).hex())))
}

fn ask_again(message: String) -> Error {
    Error::needs_person(message)
        .hint("run `stagekeep trust` to see what it may do, and agree to it")
        .next("stagekeep trust")
}

fn settings(config: &Config) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    if let Some(file) = &config.file {
        flatten("", &file.parse()?, &mut lines);
    }
    Ok(lines)
}

fn flatten(prefix: &str, table: &toml::Table, lines: &mut Vec<String>) {
    for (key, value) in table {
        let key =
            if Name::parse(key).is_ok() { format!("{prefix}{key}") } else { format!("{prefix}{key:?}") };
        match value {
            toml::Value::Table(inner) if !inner.is_empty() => flatten(&format!("{key}."), inner, lines),
            _ => lines.push(format!("{key} = {}", super::stage::to_json(value))),
        }
    }
}
