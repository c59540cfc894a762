//! The interface `answers`: the resources that take the hooks' answers.

use mortise_engine::cluster::Pod;
use mortise_engine::plan::Checklist;
use mortise_engine::time::Duration;
use wasmtime::component::Resource;
use wasmtime::{Result, bail};

use super::time::foreseeable;
use super::{FUEL_PER_WORKLOAD, resolved};
use crate::bindings::{answers, cluster};
use crate::log::clip;
use crate::state::State;

const SECONDS_IN_A_LEAP_YEAR: i64 = 366 * 24 * 3600;

impl answers::Host for State {}

impl answers::HostProposals for State {
    fn fail(&mut self, _: Resource<answers::Proposals>, message: String) -> Result<()> {
        let message = self.accept_message(message);
        self.answers.proposals.fail(message);
        Ok(())
    }

    fn propose(
        &mut self,
        _: Resource<answers::Proposals>,
        reason: String,
        message: String,
    ) -> Result<()> {
        // The planner checks this too, but only after the guest could have piled up any number.
        if !self.registration.proposes.iter().any(|registered| registered.name() == reason) {
            bail!("it proposed {:?}, which it did not register", clip(reason));
        }
        let message = self.accept_message(message);
        self.answers.proposals.propose(&reason, message);
        Ok(())
    }

    fn ask_again_at(&mut self, _: Resource<answers::Proposals>, time: i64) -> Result<()> {
        if let Some(time) = foreseeable(self.in_seconds(time)?) {
            self.answers.proposals.ask_again_at(time);
        }
        Ok(())
    }

    fn drop(&mut self, _: Resource<answers::Proposals>) -> Result<()> {
        Ok(())
    }
}

impl answers::HostRuling for State {
    fn fail(&mut self, _: Resource<answers::Ruling>, message: String) -> Result<()> {
        let message = self.accept_message(message);
        self.answers.ruling.fail(message);
        Ok(())
    }

    fn deny(
        &mut self,
        _: Resource<answers::Ruling>,
        message: String,
        until: Option<i64>,
    ) -> Result<()> {
        let message = self.accept_message(message);
        let end = until.map(|until| self.in_seconds(until)).transpose()?.and_then(foreseeable);
        if end.is_none() && until.is_some_and(|until| until < SECONDS_IN_A_LEAP_YEAR) {
            let mistake = "a veto's `until` is before 1971, so the veto never ends; give a time, and not a duration";
            self.log.warn(mistake.into());
        }
        self.answers.ruling.deny(message, end);
        Ok(())
    }

    fn stop(&mut self, _: Resource<answers::Ruling>, message: String) -> Result<()> {
        let message = self.accept_message(message);
        self.answers.ruling.stop(message);
        Ok(())
    }

    fn ask_again_at(&mut self, _: Resource<answers::Ruling>, time: i64) -> Result<()> {
        if let Some(time) = foreseeable(self.in_seconds(time)?) {
            self.answers.ruling.ask_again_at(time);
        }
        Ok(())
    }

    fn drop(&mut self, _: Resource<answers::Ruling>) -> Result<()> {
        Ok(())
    }
}

impl answers::HostRating for State {
    fn fail(&mut self, _: Resource<answers::Rating>, message: String) -> Result<()> {
        let message = self.accept_message(message);
        self.answers.rating.fail(message);
        Ok(())
    }

    fn set(&mut self, _: Resource<answers::Rating>, score: i32) -> Result<()> {
        self.answers.rating.set(score);
        Ok(())
    }

    fn ask_again_at(&mut self, _: Resource<answers::Rating>, time: i64) -> Result<()> {
        if let Some(time) = foreseeable(self.in_seconds(time)?) {
            self.answers.rating.ask_again_at(time);
        }
        Ok(())
    }

    fn drop(&mut self, _: Resource<answers::Rating>) -> Result<()> {
        Ok(())
    }
}

/// The checklist bounds a length of time further.
fn length(seconds: i64) -> Duration {
    Duration::seconds(seconds.clamp(0, SECONDS_IN_A_LEAP_YEAR))
}

impl State {
    fn add_step_for(
        &mut self,
        pod: &Resource<cluster::Pod>,
        add: impl FnOnce(&mut Checklist, &Pod),
    ) -> Result<()> {
        self.host_fuel.charge(FUEL_PER_WORKLOAD);
        let (_, pod) = resolved(
            self.evaluation
                .as_ref()
                .and_then(|evaluation| evaluation.cluster().pod(pod.rep() as usize)),
        )?;
        add(&mut self.answers.checklist, pod);
        Ok(())
    }
}

impl answers::HostChecklist for State {
    fn cordon(&mut self, _: Resource<answers::Checklist>) -> Result<()> {
        self.answers.checklist.cordon();
        Ok(())
    }

    fn wait(
        &mut self,
        _: Resource<answers::Checklist>,
        message: String,
        timeout: i64,
    ) -> Result<()> {
        let message = self.accept_message(message);
        self.answers.checklist.wait(message, length(timeout));
        Ok(())
    }

    fn wait_for(
        &mut self,
        _: Resource<answers::Checklist>,
        pod: Resource<cluster::Pod>,
        timeout: i64,
    ) -> Result<()> {
        self.add_step_for(&pod, |checklist, pod| checklist.wait_for(pod, length(timeout)))
    }

    fn ask(
        &mut self,
        _: Resource<answers::Checklist>,
        pod: Resource<cluster::Pod>,
        timeout: i64,
    ) -> Result<()> {
        self.add_step_for(&pod, |checklist, pod| checklist.ask(pod, length(timeout)))
    }

    fn start_successor(
        &mut self,
        _: Resource<answers::Checklist>,
        pod: Resource<cluster::Pod>,
        overlap: i64,
        timeout: i64,
    ) -> Result<()> {
        self.add_step_for(&pod, |checklist, pod| {
            checklist.start_successor(pod, length(overlap), length(timeout))
        })
    }

    fn ask_again_at(&mut self, _: Resource<answers::Checklist>, time: i64) -> Result<()> {
        if let Some(time) = foreseeable(self.in_seconds(time)?) {
            self.answers.checklist.ask_again_at(time);
        }
        Ok(())
    }

    fn drop(&mut self, _: Resource<answers::Checklist>) -> Result<()> {
        Ok(())
    }
}
