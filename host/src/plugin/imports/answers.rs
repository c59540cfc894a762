//! The interfaces `answers` and `log`.

use wasmtime::component::Resource;
use wasmtime::{Result, bail};

use super::time::foreseeable;
use crate::plugin::bindings::{answers, log};
use crate::plugin::log::clip;
use crate::plugin::state::State;

const SECONDS_IN_A_LEAP_YEAR: i64 = 366 * 24 * 3600;

impl answers::Host for State {}

impl State {
    pub(super) fn message(&self, message: String) -> String {
        self.paid(&message);
        clip(message)
    }
}

impl answers::HostProposals for State {
    fn propose(
        &mut self,
        _: Resource<answers::Proposals>,
        reason: String,
        message: String,
    ) -> Result<()> {
        // The planner checks this too, but only after the guest could have piled up any number.
        if !self.registration.proposes.iter().any(|each| each.name() == reason) {
            bail!("it proposed {:?}, which it did not register", clip(reason));
        }
        let message = self.message(message);
        self.proposals.propose(&reason, message);
        Ok(())
    }

    fn ask_again_at(&mut self, _: Resource<answers::Proposals>, time: i64) -> Result<()> {
        foreseeable(self.in_seconds(time)?)
            .into_iter()
            .for_each(|time| self.proposals.ask_again_at(time));
        Ok(())
    }

    fn drop(&mut self, _: Resource<answers::Proposals>) -> Result<()> {
        Ok(())
    }
}

impl answers::HostRuling for State {
    fn deny(
        &mut self,
        _: Resource<answers::Ruling>,
        message: String,
        until: Option<i64>,
    ) -> Result<()> {
        let message = self.message(message);
        let end = until.map(|until| self.in_seconds(until)).transpose()?.and_then(foreseeable);
        if end.is_none() && until.is_some_and(|until| until < SECONDS_IN_A_LEAP_YEAR) {
            let mistake = "a veto's `until` is before 1971, so the veto never ends; give a time, and not a duration";
            self.log.warn(mistake.into());
        }
        self.ruling.deny(message, end);
        Ok(())
    }

    fn stop(&mut self, _: Resource<answers::Ruling>, message: String) -> Result<()> {
        let message = self.message(message);
        self.ruling.stop(message);
        Ok(())
    }

    fn ask_again_at(&mut self, _: Resource<answers::Ruling>, time: i64) -> Result<()> {
        foreseeable(self.in_seconds(time)?)
            .into_iter()
            .for_each(|time| self.ruling.ask_again_at(time));
        Ok(())
    }

    fn drop(&mut self, _: Resource<answers::Ruling>) -> Result<()> {
        Ok(())
    }
}

impl answers::HostRating for State {
    fn set(&mut self, _: Resource<answers::Rating>, score: i32) -> Result<()> {
        self.rating.set(score);
        Ok(())
    }

    fn ask_again_at(&mut self, _: Resource<answers::Rating>, time: i64) -> Result<()> {
        foreseeable(self.in_seconds(time)?)
            .into_iter()
            .for_each(|time| self.rating.ask_again_at(time));
        Ok(())
    }

    fn drop(&mut self, _: Resource<answers::Rating>) -> Result<()> {
        Ok(())
    }
}

impl log::Host for State {
    fn debug(&mut self, message: String) -> Result<()> {
        self.paid(&message);
        self.log.debug(message);
        Ok(())
    }

    fn warn(&mut self, message: String) -> Result<()> {
        self.paid(&message);
        self.log.warn(message);
        Ok(())
    }

    fn last_words(&mut self, message: String) -> Result<()> {
        self.log.last_words = Some(self.message(message));
        Ok(())
    }
}
