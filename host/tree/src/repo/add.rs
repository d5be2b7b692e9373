//! What `git add` makes of a file: line endings, encodings, `$Id$`, filters such as LFS, and modes.
//!
//! Git itself converts the files, in a temporary folder and index that hold only the changed ones.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::PathBuf;

use super::attribute_values::index_info;
use super::filters::{self, Commands, LFS};
use super::git::records;
use super::listing::{self, Entry};
use super::{Git, Listing, ObjectId, Repo, RepoPath, Snapshots};
use crate::base::{Error, ErrorKind, IoContext, Result, files, interrupt};

/// Unless `core.autocrlf` is on, git stores a file that has none of these as it is.
const CONVERTING: [&str; 6] = ["text", "eol", "crlf", "ident", "working-tree-encoding", "filter"];

/// Overrides for settings that concern only the user's own index and checkout.
const PLAIN_INDEX: [&str; 4] =
    ["core.sparseCheckout=false", "core.splitIndex=false", "core.ignoreStat=false", "core.ignoreCase=false"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// As `git add`: stores the blobs, and refuses what `core.safecrlf` or an encoding forbids.
    Commit,
    /// As `Commit`, but a filtered file is left as it is if its filter would not run.
    Keep,
    /// As `Keep`, for a child's index and the files in `.flow/`. We write those with LF, which `core.safecrlf` must not
    /// refuse.
    Record,
    /// As `git status`: only the ids and modes of the result count.
    Compare,
}

impl Snapshots {
    /// The entries that git would stage for `changed`, which are among `files`, with `old` in its index.
    pub(super) fn as_git_would_add(
        &self,
        changed: Vec<Entry>,
        files: &Listing,
        old: &Listing,
        purpose: Purpose,
    ) -> Result<Vec<Entry>> {
        if changed.is_empty() {
            return Ok(changed);
        }
        let core = CoreSettings::read(&self.repo)?;
        let mut known = Conversions::read(&self.repo);
        let mut added = Vec::new();
        let mut unknown = Vec::new();
        for entry in &changed {
            match old.find(&entry.path) {
                Some(old) if core.is_same_kind(entry, old) && known.is_same_content(entry, old) => {
                    added.push(old.clone())
                }
                _ if entry.stat.is_file() => unknown.push(entry.clone()),
                _ => added.push(entry.clone()),
            }
        }
        let converted = self.convert(&unknown, files, old, &core, purpose)?;
        for entry in unknown {
            let stored = converted.get(&entry.path).unwrap_or(&entry).clone();
            known.note(&entry, &stored);
            added.push(stored);
        }
        known.save()?;

        for entry in &mut added {
            if let Some(on_disk) = files.find(&entry.path) {
                entry.stat.mode = core.mode_of(on_disk, old.find(&entry.path));
            }
        }
        Ok(added)
    }

    /// Has git convert `entries`, and gives the stored entry for each. A file that no conversion applies to is left
    /// out.
    fn convert(
        &self,
        entries: &[Entry],
        files: &Listing,
        old: &Listing,
        core: &CoreSettings,
        purpose: Purpose,
    ) -> Result<HashMap<RepoPath, Entry>> {
        if entries.is_empty() {
            return Ok(HashMap::new());
        }
        let mut scratch = Scratch::new(self)?;
        scratch.write_attributes_of(entries, files)?;
        let with_attributes = listing::attributes(&scratch.repo, &CONVERTING, entries)?;
        let mut entries = entries.to_vec();
        let filters = FilterChoice::read(&self.repo, &scratch.repo, &entries, !with_attributes.is_empty())?;
        let withheld = self.not_to_be_stored(&entries, &filters, purpose)?;
        entries.retain(|entry| !withheld.contains(&entry.path));
        entries.retain(|entry| core.autocrlf || with_attributes.contains_key(&entry.path));
        if entries.is_empty() {
            return Ok(HashMap::new());
        }
        scratch.filters_off = self.repo.filters_off()?;
        // Git leaves CRLF alone in a file that has it in the index.
        scratch.stage(entries.iter().filter_map(|entry| old.find(&entry.path)))?;
        for entry in &entries {
            scratch.write(entry)?;
        }

        let (filtered, plain): (Vec<_>, Vec<_>) =
            entries.iter().partition(|entry| filters.agreed(&entry.path).is_some());

        let mut converted = HashMap::new();
        let filters_on = filters.commands.as_ref().map(Commands::starting_in_checkout).unwrap_or_default();
        for (group, settings) in [(plain, &scratch.filters_off), (filtered, &filters_on)] {
            // Mixed line endings and an expanded `$Id$` don't survive a checkout and an add. Such a file,
            // if it is as a checkout writes it, was not edited. LFS is not asked, since it might download.
            let outside_lfs = group.iter().filter(|entry| filters.agreed(&entry.path) != Some(LFS));
            let checked_out =
                scratch.check_out(outside_lfs.filter_map(|entry| old.find(&entry.path)), settings)?;
            let mut edited = Vec::new();
            for entry in group {
                match old.find(&entry.path) {
                    Some(old) if checked_out.get(&entry.path) == entry.blob.as_ref() => {
                        converted.insert(entry.path.clone(), old.clone());
                    }
                    _ => edited.push(entry),
                }
            }
            scratch.add(&edited, settings, purpose)?;
        }
        for entry in scratch.staged(purpose)? {
            converted.entry(entry.path.clone()).or_insert(entry);
        }
        Ok(converted)
    }

    /// Those of `entries` that git must not be given, because no filter would run and it would store their plain text.
    fn not_to_be_stored(
        &self,
        entries: &[Entry],
        filters: &FilterChoice,
        purpose: Purpose,
    ) -> Result<HashSet<RepoPath>> {
        let mut withheld = HashSet::new();
        for Entry { path, blob, .. } in entries.iter().filter(|entry| !filters.will_run(&entry.path)) {
            let is_secret = filters.named(path).any(filters::is_git_crypt);
            let is_dropped = filters.in_checkout.contains_key(path) && filters.agreed(path).is_none();
            let is_at_risk = match purpose {
                Purpose::Record => filters.named(path).next().is_some(),
                Purpose::Keep => is_secret || is_dropped,
                Purpose::Commit => is_secret,
                Purpose::Compare => false,
            };
            let is_harmless = |blob: &ObjectId| match purpose {
                // A commit is pushed, so it is no excuse that this machine's git has the plain text already.
                Purpose::Commit => {
                    self.objects.read(blob).map(|bytes| bytes.is_empty() || filters::is_encrypted(&bytes))
                }
                _ => self.objects.has(blob),
            };
            if !is_at_risk || blob.as_ref().map_or(Ok(true), is_harmless)? {
                continue;
            }
            if purpose == Purpose::Commit {
                let hint = match filters.agreed(path) {
                    Some(_) => "run `git-crypt unlock` in your checkout",
                    None => {
                        "the branch's .gitattributes and your checkout's have to name the same filter for it"
                    }
                };
                let message = format!("`{path}` belongs to git-crypt, and would be committed unencrypted");
                return Err(Error::needs_person(message).hint(hint));
            }
            withheld.insert(path.clone());
        }
        Ok(withheld)
    }
}

/// The filters that are named for some files. A filter runs on the host, so only where the branch and the user's
/// checkout name the same one.
struct FilterChoice {
    on_branch: filters::Names,
    in_checkout: filters::Names,
    /// `None` if the branch names no filter.
    commands: Option<Commands>,
}

impl FilterChoice {
    fn read(checkout: &Repo, branch: &Repo, entries: &[Entry], has_attributes: bool) -> Result<Self> {
        let on_branch = if has_attributes { filters::ask_git(branch, entries)? } else { Default::default() };
        if on_branch.is_empty() {
            return Ok(Self { on_branch, in_checkout: filters::named(checkout, entries)?, commands: None });
        }
        let in_checkout = filters::ask_git(checkout, entries)?;
        Ok(Self { on_branch, in_checkout, commands: Some(Commands::read(checkout)?) })
    }

    fn named(&self, path: &RepoPath) -> impl Iterator<Item = &str> {
        [self.on_branch.get(path), self.in_checkout.get(path)].into_iter().flatten().map(String::as_str)
    }

    fn agreed(&self, path: &RepoPath) -> Option<&str> {
        let filter = self.on_branch.get(path)?;
        (self.in_checkout.get(path) == Some(filter)).then_some(filter)
    }

    fn will_run(&self, path: &RepoPath) -> bool {
        self.agreed(path).zip(self.commands.as_ref()).is_some_and(|(filter, all)| all.clean(filter).is_some())
    }
}

struct CoreSettings {
    autocrlf: bool,
    file_mode: bool,
    symlinks: bool,
}

impl CoreSettings {
    fn read(repo: &Repo) -> Result<Self> {
        let found = repo.settings(&["--type=bool-or-str"], r"^core\.(autocrlf|filemode|symlinks)$")?;
        let is_on = |key: &str, default: bool| {
            found.iter().rfind(|(name, _)| name == key).map_or(default, |(_, value)| value != "false")
        };
        Ok(Self {
            autocrlf: is_on("core.autocrlf", false),
            file_mode: is_on("core.filemode", true),
            symlinks: is_on("core.symlinks", true),
        })
    }

    /// Without `core.symlinks`, a link is checked out as a file.
    fn is_same_kind(&self, on_disk: &Entry, old: &Entry) -> bool {
        self.mode_of(on_disk, Some(old)) & 0o170_000 == old.stat.mode & 0o170_000
    }

    /// The mode that git would stage. Where the file system can't hold a link or an executable bit, git keeps the
    /// old mode.
    fn mode_of(&self, on_disk: &Entry, old: Option<&Entry>) -> u32 {
        match old.map(|old| old.stat) {
            _ if !on_disk.stat.is_file() => on_disk.stat.mode,
            Some(old) if old.is_link() && !self.symlinks => old.mode,
            Some(old) if old.is_file() && !self.file_mode => old.mode,
            _ if !self.file_mode => 0o100_644,
            _ => on_disk.stat.mode,
        }
    }
}

/// For each converted path, its last exact bytes and the blob that git made of them. As with git's index,
/// a file that nobody has edited is not converted again.
struct Conversions {
    blobs: HashMap<RepoPath, (ObjectId, ObjectId)>,
    is_changed: bool,
    path: PathBuf,
}

/// For each converted path, the exact bytes that it last had on disk and the blob that git made of them.
pub(super) fn known_conversions(repo: &Repo) -> HashMap<RepoPath, (ObjectId, ObjectId)> {
    Conversions::read(repo).blobs
}

impl Conversions {
    /// Gives an empty cache if the file can't be read.
    fn read(repo: &Repo) -> Self {
        let path = repo.state_dir().join("conversions");
        let blobs = files::read_cached(&path);
        Self { blobs: blobs.unwrap_or_default(), is_changed: false, path }
    }

    fn is_same_content(&self, exact: &Entry, stored: &Entry) -> bool {
        let known = self.blobs.get(&exact.path).map(|(exact, stored)| (Some(exact), Some(stored)));
        let is_known = known == Some((exact.blob.as_ref(), stored.blob.as_ref()));
        exact.blob == stored.blob || is_known
    }

    fn note(&mut self, exact: &Entry, stored: &Entry) {
        if let (Some(from), Some(to)) = (&exact.blob, &stored.blob)
            && from != to
        {
            self.blobs.insert(exact.path.clone(), (from.clone(), to.clone()));
            self.is_changed = true;
        }
    }

    fn save(&self) -> Result<()> {
        if !self.is_changed {
            return Ok(());
        }
        files::write_cache(&self.path, serde_json::json!(self.blobs).to_string().as_bytes())
    }
}

/// A temporary work tree and index. The tree holds no link and nothing executable.
struct Scratch<'a> {
    snapshots: &'a Snapshots,
    repo: Repo,
    /// Settings that turn every filter off. They are read once there is a file to convert.
    filters_off: Vec<String>,
    folder: tempfile::TempDir,
}

impl<'a> Scratch<'a> {
    fn new(snapshots: &'a Snapshots) -> Result<Self> {
        let folder = tempfile::tempdir().or_cannot("write to", std::env::temp_dir())?;
        let root = folder.path().join("tree");
        let index = Some(folder.path().join("index"));
        files::create_private_dir(&root)?;
        let repo = Repo { root, index, ..snapshots.repo.clone() };
        Ok(Self { snapshots, filters_off: Vec::new(), repo, folder })
    }

    fn git(&self, settings: &[String], subcommand: &'static str) -> Git {
        let settings: Vec<_> = PLAIN_INDEX.map(String::from).into_iter().chain(settings.to_vec()).collect();
        self.repo.git_with(&settings, subcommand).env("STAGEKEEP_CHECKOUT", &self.snapshots.repo.root)
    }

    fn write(&self, entry: &Entry) -> Result<()> {
        interrupt::check()?;
        files::create_private_dir(&self.repo.root.join(entry.path.parent().to_path()))?;
        let path = self.repo.root.join(entry.path.to_path());
        let mut file = File::create(&path).or_cannot("write", &path)?;
        entry.blob.as_ref().map_or(Ok(()), |blob| self.snapshots.objects.copy(blob, &mut file))
    }

    /// Writes those attribute files among `files` that lie in a folder above one of `entries`.
    fn write_attributes_of(&self, entries: &[Entry], files: &Listing) -> Result<()> {
        let mut folders: Vec<_> = entries.iter().flat_map(|entry| entry.path.folders()).collect();
        folders.push(RepoPath::root());
        folders.sort();
        folders.dedup();
        for folder in folders {
            // Git follows no link to an attribute file.
            if let Some(entry) = files.find(&folder.join(filters::ATTRIBUTE_FILE))
                && entry.stat.is_file()
            {
                self.write(entry)?;
            }
        }
        Ok(())
    }

    fn stage<'e>(&self, entries: impl Iterator<Item = &'e Entry>) -> Result<()> {
        let request = index_info(entries);
        if !request.is_empty() {
            self.git(&self.filters_off, "update-index")
                .args(["-z", "--index-info"])
                .stdin(request)
                .bytes()?;
        }
        Ok(())
    }

    /// The id of the exact bytes that a checkout of each of these staged files gives.
    fn check_out<'e>(
        &self,
        entries: impl Iterator<Item = &'e Entry>,
        settings: &[String],
    ) -> Result<HashMap<RepoPath, ObjectId>> {
        let entries: Vec<_> = entries.filter(|entry| entry.stat.is_file()).collect();
        let mut ids = HashMap::new();
        if entries.is_empty() {
            return Ok(ids);
        }
        let target = self.folder.path().join("checked-out/");
        files::create_private_dir(&target)?;
        let git = self.git(settings, "checkout-index").args(["-z", "--stdin", "--prefix"]);
        if git.args([&target]).stdin(paths_of(&entries)).bytes().is_err() {
            // A filter that only cleans must not stand in the way of an add.
            interrupt::check()?;
            return Ok(ids);
        }
        for entry in entries {
            let path = target.join(entry.path.to_path());
            let file = File::open(&path).or_cannot("read", &path)?;
            ids.insert(entry.path.clone(), self.snapshots.objects.id_of_file(&file, &entry.path)?);
        }
        Ok(ids)
    }

    fn add(&self, entries: &[&Entry], settings: &[String], purpose: Purpose) -> Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        let mut settings = settings.to_vec();
        if purpose == Purpose::Record {
            settings.push("core.safecrlf=false".into());
        }
        let git =
            self.git(&settings, "update-index").args((purpose == Purpose::Compare).then_some("--info-only"));
        match git.args(["--add", "-z", "--stdin"]).stdin(paths_of(entries)).bytes() {
            Ok(_) => Ok(()),
            Err(error) if error.kind == ErrorKind::Failed => {
                Err(error.about("git refuses to add a file").hint(
                    "correct the file, or what converts it: its attributes, its filter or `core.safecrlf`",
                ))
            }
            Err(error) => Err(error),
        }
    }

    fn staged(&self, purpose: Purpose) -> Result<Vec<Entry>> {
        if purpose != Purpose::Compare {
            return listing::index(&self.repo, None);
        }
        // The blobs were not stored, so they have no size to ask for.
        let output = self.git(&[], "ls-files").args(["-z", "--stage"]).bytes()?;
        records(&output).map(without_size).collect()
    }
}

/// Reads `MODE ID STAGE<tab>PATH`.
fn without_size(record: &[u8]) -> Result<Entry> {
    let parse = || {
        let (fields, path) = record.split_at(memchr::memchr(b'\t', record)?);
        let blob = ObjectId::parse(str::from_utf8(fields).ok()?.split(' ').nth(1)?).ok()?;
        let stat = super::Stat { mode: 0o100_644, size: 0, stamp: Default::default() };
        Some(Entry::stored(RepoPath::from_bytes(&path[1..])?, stat, blob))
    };
    parse().ok_or_else(|| Error::failed("`git ls-files` gave a line that can't be read"))
}

fn paths_of(entries: &[&Entry]) -> Vec<u8> {
    entries.iter().flat_map(|entry| [&*entry.path.to_bytes(), b"\0"].concat()).collect()
}
