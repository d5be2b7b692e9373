//! The one account of what a change touches. Receipts, the reviewer, guards, the question to the person, the pull
//! request's text and the merge permit all read it. It depends on no stage's grant.

use std::collections::HashMap;

use crate::base::{Digest, Result, now_s};
use crate::config::{Action, Command, Config};
use crate::policy::{Name, Protection, instructs_agents};
use crate::repo::commit::Draft;
use crate::repo::listing::{self, Entry};
use crate::repo::{
    Difference, Listing, MergedTree, ObjectId, Objects, Repo, RepoPath, branches, history, is_in_store,
};
use crate::store::{Spec, Store, belongs_to};
use crate::view::Tree;

/// The changed paths, sorted. The spec's own records are left out.
#[derive(Default)]
pub struct ChangeSet(Vec<ChangedPath>);

pub struct ChangedPath {
    pub path: RepoPath,
    pub kind: Kind,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
    /// The file decides what a check does.
    pub is_pinned: bool,
    /// Agents load the file as instructions, by its name or through a link.
    pub instructs_agents: bool,
    /// Why a person has to agree to the change, in words that follow the path's name.
    protection: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Kind {
    Added,
    Edited,
    Removed,
    /// The file has the bytes of this other path, which is listed as removed.
    Renamed(RepoPath),
    /// Only the executable bit differs.
    Mode,
    Link,
    Submodule,
}

/// What decides the class of a path.
#[derive(Clone, Copy)]
pub struct Classifier<'a> {
    pub repo: &'a Repo,
    pub config: &'a Config,
    pub spec: Option<&'a Spec>,
}

/// Two commits or trees. With no `from`, every file is new.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub struct Span {
    pub from: Option<ObjectId>,
    pub to: ObjectId,
}

impl Span {
    /// From `base` as it is now to the result of merging `head` into it. Where they conflict, what `head` changed.
    pub(crate) fn of_merge(repo: &Repo, base: Option<&ObjectId>, head: &ObjectId) -> Result<Self> {
        let fork = fork_point(repo, base, head)?;
        if let (Some(base), Some(fork)) = (base, &fork)
            && base != fork
            && let MergedTree::Clean(merged) = branches::merged_tree(repo, base, head)?
        {
            return Ok(Self { from: Some(base.clone()), to: merged });
        }
        Ok(Self { from: fork, to: head.clone() })
    }
}

/// The tree's commit or, where it has uncommitted changes, one that holds them. No ref moves.
pub fn as_commit(tree: &Tree) -> Result<ObjectId> {
    let (parent, snapshot) = (tree.head()?, tree.snapshot()?);
    let draft = Draft { parent, snapshot, since: None, store: &[], message: "Uncommitted", time: now_s() };
    Ok(tree.snapshots.commit_to_keep(&draft)?.or(parent.cloned()).unwrap_or(snapshot.id.clone()))
}

impl Classifier<'_> {
    pub fn change_set(self, span: &Span) -> Result<ChangeSet> {
        let before = self.files(span.from.as_ref())?;
        self.classify(before.differences(&self.files(Some(&span.to))?), &self.linked_instructions(&before)?)
    }

    /// The change set of differences that are not between two git trees, such as a checkout's.
    pub(crate) fn of_differences(self, differences: &[Difference]) -> Result<ChangeSet> {
        self.classify(differences.to_vec(), &[])
    }

    /// The files and folders that links such as `CLAUDE.md` lead to, also by way of other links.
    fn linked_instructions(self, files: &Listing) -> Result<Vec<RepoPath>> {
        let objects = Objects::new(self.repo);
        let mut targets = Vec::new();
        let mut links: Vec<_> = files.iter().filter(|entry| entry.stat.is_link()).collect();
        let is_followed = |link: &RepoPath, targets: &[RepoPath]| {
            // The dummy name `-` makes a link to a folder such as `.claude` match too.
            instructs_agents(link.as_str())
                || instructs_agents(link.join("-").as_str())
                || targets.iter().any(|target| link.is_within(target))
        };
        while let Some(at) = links.iter().position(|link| is_followed(&link.path, &targets)) {
            let Entry { path, blob: Some(blob), .. } = links.swap_remove(at) else { continue };
            let target =
                format!("{}{}", path.parent().prefix(), String::from_utf8_lossy(&objects.read(blob)?));
            targets.extend(RepoPath::root().resolve(&target).ok().filter(|target| !target.is_root()));
        }
        Ok(targets)
    }

    fn classify(self, differences: Vec<Difference>, linked_instructions: &[RepoPath]) -> Result<ChangeSet> {
        let removed = differences.iter().filter(|difference| difference.new.is_none());
        let removed = removed.filter_map(|it| it.old.as_ref()).filter(|old| old.stat.size > 0);
        let mut removed: HashMap<_, _> = removed.map(|old| (old.blob.clone(), old.path.clone())).collect();
        let deciding = self.deciding_commands();
        let mut changes = Vec::new();
        for difference in differences {
            if self.is_own_record(&difference)? {
                continue;
            }
            let is_pinned = deciding.iter().any(|command| command.pins(&difference.path))
                && !is_only_a_new_version(self.repo, &difference);
            let kind = kind_of(&difference, &mut removed);
            let Difference { path, old, new } = difference;
            let is_linked = linked_instructions.iter().any(|target| path.is_within(target));
            let instructs_agents = is_linked || instructs_agents(path.as_str());
            let protection = self.why_protected(&path, &kind, is_linked);
            changes.push(ChangedPath { path, kind, old, new, is_pinned, instructs_agents, protection });
        }
        Ok(ChangeSet(changes))
    }

    /// A digest of the parts of the change that a snapshot of `head` leaves out: the files that the
    /// branch started from, and its changes to `.flow/` and to submodule pointers.
    pub(crate) fn basis(self, base: Option<&ObjectId>, head: &ObjectId) -> Result<Digest> {
        let start = self.files(fork_point(self.repo, base, head)?.as_ref())?;
        let mut text = Vec::new();
        let mut add = |path: &RepoPath, entry: Option<&Entry>| {
            text.extend(entry.and_then(|entry| entry.blob.as_ref()).map_or("", ObjectId::as_str).bytes());
            text.extend(entry.map_or(0, |entry| entry.stat.mode).to_le_bytes());
            text.extend(path.as_str().bytes().chain([0]));
        };
        for entry in start.iter().filter(|entry| !is_in_store(&entry.path)) {
            add(&entry.path, Some(entry));
        }
        add(&RepoPath::root(), None);
        for difference in start.differences(&self.files(Some(head))?) {
            if is_outside_snapshots(&difference.path, &difference.old, &difference.new)
                && !self.is_own_record(&difference)?
            {
                add(&difference.path, difference.new.as_ref());
            }
        }
        Ok(Digest::of(text))
    }

    fn why_protected(self, path: &RepoPath, kind: &Kind, is_linked_instruction: bool) -> Option<String> {
        if let Some(guard) =
            self.config.guards.iter().find(|guard| guard.asks && guard.covers_path(path.as_str()))
        {
            return Some(format!(": {}", guard.reason));
        }
        let protection = match kind {
            Kind::Submodule => Some(Protection::Submodule),
            _ => Protection::of(path.as_str()).or(is_linked_instruction.then_some(Protection::Instructions)),
        };
        protection.map(|protection| format!(", which {}", protection.in_words()))
    }

    fn files(self, id: Option<&ObjectId>) -> Result<Listing> {
        Ok(id
            .map(|id| listing::tree_with_submodules(self.repo, id, &[]))
            .transpose()?
            .unwrap_or_default()
            .into())
    }

    /// Whether the file is one in which stagekeep itself records the spec's progress.
    fn is_own_record(self, Difference { path, old, new }: &Difference) -> Result<bool> {
        let Some(spec) = self.spec else { return Ok(false) };
        if !is_in_store(path) || new.as_ref().is_some_and(|new| !new.stat.is_file()) {
            return Ok(false);
        }
        if belongs_to(path, &spec.id) {
            return Ok(!path.as_str().starts_with(".flow/evidence/") || path.name() == "receipts.json");
        }
        // A local merge also commits the boilerplate that `spec new` wrote in `.flow/`. Unedited, that is no change.
        let Some(blob) = new.as_ref().and_then(|new| new.blob.as_ref()) else { return Ok(false) };
        match Store::shared_files().into_iter().find(|(shared, _)| shared == path) {
            Some((_, text)) if old.is_none() => Ok(Objects::new(self.repo).read(blob)? == text.as_bytes()),
            _ => Ok(false),
        }
    }

    /// The checks, the commands by which the spec's own route or its goal judges it, and their setups.
    fn deciding_commands(&self) -> Vec<&Command> {
        let config = self.config;
        let route = self.spec.and_then(|spec| config.route(spec.fields.built_by.as_ref()?).ok());
        let steps = route.into_iter().flat_map(|route| config.steps_under(route));
        let proved = steps.filter_map(|step| match &step.action {
            Action::Prove(proof) => proof.command().map(Name::as_str),
            _ => None,
        });
        let measured = self.spec.into_iter().flat_map(|spec| &spec.fields.measured_by).map(String::as_str);
        let names: Vec<_> = proved.chain(measured).chain([Command::SETUP]).collect();
        let decides =
            |(name, command): &(&Name, &Command)| command.is_check(name) || names.contains(&name.as_str());
        let commands = config.commands.iter().filter(decides).map(|(_, command)| command);
        let own_setup = |command: &Command| config.commands.get(command.setup.as_ref()?);
        commands.flat_map(|command| [Some(command), own_setup(command)]).flatten().collect()
    }
}

impl ChangeSet {
    pub fn iter(&self) -> std::slice::Iter<'_, ChangedPath> {
        self.0.iter()
    }

    pub fn pinned(&self) -> Vec<&RepoPath> {
        self.iter().filter(|change| change.is_pinned).map(|change| &change.path).collect()
    }

    /// What a person has to agree to: the protected paths, and those of `unseen` that are still changed.
    pub(crate) fn for_a_person(&self, unseen: &[RepoPath]) -> Vec<&ChangedPath> {
        self.iter()
            .filter(|change| change.protection.is_some() || unseen.binary_search(&change.path).is_ok())
            .collect()
    }

    /// Names `paths`, which need a person, with the reason for each: "a, b, which …; and c, which …".
    pub(crate) fn with_reasons(&self, paths: &[RepoPath]) -> String {
        let mut groups: Vec<(&str, Vec<&str>)> = Vec::new();
        for path in paths {
            let change = self.0.binary_search_by(|change| change.path.cmp(path)).ok().map(|at| &self.0[at]);
            let why = change.and_then(|change| change.protection.as_deref());
            let why = why.unwrap_or(", which the reviewer could neither be shown nor read");
            match groups.iter_mut().find(|(reason, _)| *reason == why) {
                Some((_, group)) => group.push(path.as_str()),
                None => groups.push((why, vec![path.as_str()])),
            }
        }
        groups.iter().map(|(why, group)| group.join(", ") + why).collect::<Vec<_>>().join("; and ")
    }

    /// The changes that still need a person's yes, with their digest. `None` if there are none, or if the person has
    /// `allowed` that digest.
    pub(crate) fn unapproved(
        &self,
        unseen: &[RepoPath],
        allowed: Option<Digest>,
    ) -> Option<(Digest, Vec<RepoPath>)> {
        let changes = self.for_a_person(unseen);
        let content = |change: &&ChangedPath| match &change.new {
            Some(new) if new.stat.mode != 0o100_644 => {
                serde_json::json!([change.path, new.blob, new.stat.mode])
            }
            new => serde_json::json!([change.path, new.as_ref().map(|new| &new.blob)]),
        };
        let digest = Digest::of_json(&changes.iter().map(content).collect::<Vec<_>>());
        if changes.is_empty() || allowed == Some(digest) {
            return None;
        }
        Some((digest, changes.into_iter().map(|change| change.path.clone()).collect()))
    }
}

impl ChangedPath {
    /// Whether the path is in `.flow/` or a submodule pointer, which no stage is shown, whatever its grant.
    pub(crate) fn is_outside_snapshots(&self) -> bool {
        is_outside_snapshots(&self.path, &self.old, &self.new)
    }
}

fn fork_point(repo: &Repo, base: Option<&ObjectId>, head: &ObjectId) -> Result<Option<ObjectId>> {
    base.map_or(Ok(None), |base| history::fork_point(repo, base, head))
}

fn is_outside_snapshots(path: &RepoPath, old: &Option<Entry>, new: &Option<Entry>) -> bool {
    is_in_store(path) || old.iter().chain(new).any(|entry| entry.stat.is_submodule())
}

fn kind_of(
    Difference { old, new, .. }: &Difference,
    removed: &mut HashMap<Option<ObjectId>, RepoPath>,
) -> Kind {
    match (old, new) {
        _ if old.iter().chain(new).any(|entry| entry.stat.is_submodule()) => Kind::Submodule,
        (_, None) => Kind::Removed,
        _ if old.iter().chain(new).any(|entry| entry.stat.is_link()) => Kind::Link,
        (None, Some(new)) => removed.remove(&new.blob).map_or(Kind::Added, Kind::Renamed),
        (Some(old), Some(new)) if old.blob == new.blob => Kind::Mode,
        _ => Kind::Edited,
    }
}

/// Whether only the version in a package's manifest has changed. That doesn't count as a change to a pinned file,
/// because every release makes it, and a warning that always comes is never read.
fn is_only_a_new_version(repo: &Repo, difference: &Difference) -> bool {
    let without_version = |entry: &Option<Entry>| {
        let entry = entry.as_ref().filter(|entry| entry.stat.is_file() && entry.stat.size < bytesize::MIB)?;
        let bytes = Objects::new(repo).read(entry.blob.as_ref()?).ok()?;
        let (mut manifest, table): (serde_json::Value, _) = match entry.path.name() {
            "package.json" => (serde_json::from_slice(&bytes).ok()?, ""),
            "Cargo.toml" => (toml::from_slice(&bytes).ok()?, "/package"),
            "pyproject.toml" => (toml::from_slice(&bytes).ok()?, "/project"),
            _ => return None,
        };
        manifest.pointer_mut(table)?.as_object_mut()?.remove("version");
        Some(manifest)
    };
    without_version(&difference.old).is_some_and(|old| Some(old) == without_version(&difference.new))
}
