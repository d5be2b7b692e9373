//! The one path from a stage's call to the host's [`Capabilities`].

use stagekeep_tree::base::{Error, ErrorKind, lock};
use stagekeep_tree::policy::{Breach, Capability, Limit};
use stagekeep_tree::view::{MAX_DENIALS, View};

use super::Answer;
use super::bindings::stagekeep::stage::types;
use crate::guest::Guest;
use crate::trap::Unwind;
use crate::{Capabilities, Refused};

impl Guest {
    /// Makes `call` if the stage holds all of `needs`, and hands its result to the guest. `function` is the call's name
    /// in the contract.
    ///
    /// The grant is checked first, so a call that it denies needs no capabilities to be set up.
    pub(super) fn effect<T>(
        &mut self,
        function: &str,
        needs: &[Capability<'_>],
        call: impl FnOnce(&mut dyn Capabilities, &mut View) -> Result<T, Refused>,
    ) -> Answer<T> {
        if let Err(denial) = self.require(needs) {
            return self.refuse(function, Refused::Denied(denial));
        }
        let Some(capabilities) = self.effects.capabilities.as_deref_mut() else {
            return Err(Unwind::NeedsCapabilities.into());
        };
        let mut view = lock(&self.shared_view);
        // A stage that has been denied will end in error, so nothing more is spent on it.
        if !self.effects.denials.is_empty() || !view.denials().is_empty() {
            return denied();
        }
        if self.effects.calls >= self.meter.limits.get(Limit::Effects) {
            return Err(Breach(Limit::Effects).into());
        }
        let result = call(capabilities, &mut view);
        drop(view);
        if !matches!(result, Err(Refused::Invalid(_))) {
            self.effects.calls += 1;
        }
        match result {
            Ok(value) => Ok(Ok(value)),
            Err(refused) => self.refuse(function, refused),
        }
    }

    fn require(&mut self, needs: &[Capability<'_>]) -> Result<(), Error> {
        let stage = &self.stage;
        for &capability in needs {
            stage.access.require(capability, &stage.name, stage.origin)?;
            self.effects.used.add(capability);
        }
        if stage.program.is_per_file() {
            let message = format!("stage `{}` is `per-file`, so it may have no effects", stage.name);
            return Err(Error::new(ErrorKind::Denied, message));
        }
        Ok(())
    }

    fn refuse<T>(&mut self, function: &str, refused: Refused) -> Answer<T> {
        match refused {
            Refused::NotProvided => {
                let stage = &self.stage.name;
                let message =
                    format!("stage `{stage}` may not call `{function}`: this host does not provide it");
                self.deny(Error::new(ErrorKind::Denied, message))
            }
            Refused::Denied(denial) => self.deny(denial),
            Refused::DeniedByView => denied(),
            Refused::Invalid(why) => Ok(Err(types::Error::Invalid(why))),
            Refused::Failed(why) => Ok(Err(types::Error::Failed(why))),
            Refused::Breach(breach) => Err(breach.into()),
            Refused::Stop(error) => Err(Unwind::Stop(error).into()),
        }
    }

    fn deny<T>(&mut self, denial: Error) -> Answer<T> {
        let denials = &mut self.effects.denials;
        if denials.len() < MAX_DENIALS && !denials.contains(&denial) {
            denials.push(denial);
        }
        denied()
    }
}

fn denied<T>() -> Answer<T> {
    Ok(Err(types::Error::Denied("that is outside this stage's grant".into())))
}
