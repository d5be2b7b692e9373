//! Judging what a stranger's stage asks for.

use super::{AgentRight, ForgeVerb, Grant, Right};

impl Grant {
    /// Warnings about what a stage could do by combining its requests, which no single request shows.
    pub fn dangers(&self) -> Vec<&'static str> {
        let reads = !self.read.is_empty();
        let writes = !self.write.is_empty();
        let runs = !self.commands.is_empty();
        let edits = self.agent == Some(AgentRight::Edit);
        let asks = self.agent >= Some(AgentRight::Ask);
        let sees = reads || runs || edits;
        let posts = self.forge.iter().any(|verb| matches!(verb, ForgeVerb::Comment | ForgeVerb::Open));
        let dangers = [
            (self.read.has_secrets(), "it reads likely secrets, such as .env files and keys"),
            (
                sees && !self.http.is_empty(),
                "it can read your files and use the network, so it can send them away",
            ),
            (
                sees && asks,
                "it can read your files and prompt an agent, which has the network, so it can send them away",
            ),
            (sees && posts, "it can read your files and post at the forge, so it can publish them"),
            (
                writes && runs,
                "it can write files and run your commands, so it can run its own code with all that those commands are given",
            ),
            (edits, "it can have an agent run its own code, which can read that agent's login"),
        ];
        dangers.into_iter().filter_map(|(applies, danger)| applies.then_some(danger)).collect()
    }

    /// Whether this grant may allow anything that `earlier` doesn't. A glob that is spelled differently counts as
    /// more.
    pub fn exceeds(&self, earlier: &Self) -> bool {
        let is_wider = |right: Right| {
            let (new, old) = (right.of(self).written(), right.of(earlier).written());
            let is_new = |glob: &String| !glob.starts_with('!') && !old.contains(glob);
            !new.is_empty()
                && (new.iter().any(is_new)
                    || old.iter().any(|glob| glob.starts_with('!') && !new.contains(glob)))
        };
        let lists = |grant: &Self| [grant.commands.clone(), grant.http.clone(), grant.secrets.clone()];
        let adds_all = lists(self)
            .iter()
            .zip(lists(earlier))
            .any(|(new, old)| new.contains(&"*".into()) && !old.contains(&"*".into()));
        [Right::Read, Right::Write, Right::Executable].into_iter().any(is_wider)
            || adds_all
            || self.capabilities().any(|capability| !earlier.has(capability))
    }
}
