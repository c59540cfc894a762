//! Makes a simulation's results last, and takes that back.

use super::existing::Host;
use super::limits::share_of;
use super::topology::{Certainty, Counted, Resident};
use super::{Goal, Results, Scheduler, seen};
use crate::cluster::catalog::OfferingId;
use crate::cluster::{CapacityType, Node, Pod, Resources, Rule, Text};
use crate::rules::Launch;

/// What one commit has changed. Commits are taken back in the reverse order.
#[derive(Default)]
pub(crate) struct Undo<'a> {
    nodes: Vec<&'a Node>,
    /// Where their pods were.
    residents: Vec<Resident<'a>>,
    /// Where those are that have gone to existing nodes.
    moved: Vec<Resident<'a>>,
    counted: Vec<Counted>,
    /// Each as it was before a change, by its place, like the next.
    hosts: Vec<(usize, Host<'a>)>,
    attracted: Vec<(usize, Vec<Resident<'a>>)>,
    /// By pool. They are negative for the nodes that have gone.
    charges: Vec<(usize, Resources)>,
    reserved: Vec<(Text, OfferingId)>,
}

impl<'a> Scheduler<'a> {
    /// The results must be of the scheduler as it is now.
    pub(crate) fn commit(&mut self, results: &Results<'a>, launches: &[Launch]) -> Undo<'a> {
        let mut undo = Undo { nodes: results.nodes.clone(), ..Undo::default() };
        undo.residents = self.vacate(&results.nodes);
        for resident in undo.residents.clone() {
            self.change_attracted(resident.pod, &mut undo, |attracted| {
                attracted.retain(|each| each.node != resident.node);
            });
        }
        for node in &results.nodes {
            if let Some(place) = self.existing.host_of[node.index] {
                undo.hosts.push((place, self.existing.hosts[place].clone()));
                self.existing.close(place);
            }
        }
        // Beside a replacement, kube-scheduler may just as well put a pod on that.
        let is_guess = results.goal == Goal::Provision
            || results.goal == Goal::Replace && !launches.is_empty();
        for &(mut resident, place) in &results.moves {
            if is_guess && resident.certainty == Certainty::Sure {
                resident.certainty =
                    Certainty::Guess { from: results.nodes.first().map(|it| it.index) };
            }
            if undo.hosts.last().is_none_or(|(last, _)| *last != place) {
                undo.hosts.push((place, self.existing.hosts[place].clone()));
            }
            self.existing.add(place, resident);
            self.existing.publish(place);
            self.topology.add(resident);
            self.change_attracted(resident.pod, &mut undo, |attracted| attracted.push(resident));
            undo.moved.push(resident);
        }
        undo.counted =
            results.claims.iter().flat_map(|claim| claim.counted.iter().copied()).collect();
        self.topology.apply(&undo.counted, 1);
        self.charge(results, launches, &mut undo);
        undo
    }

    /// For a pick that needs no simulation. The pods that were to go there take other room.
    pub(crate) fn remove(&mut self, node: &'a Node) {
        let results = self.schedule(&[node], Goal::Provision, 0);
        self.commit(&results, &[]);
    }

    fn charge(&mut self, results: &Results<'a>, launches: &[Launch], undo: &mut Undo<'a>) {
        for node in &results.nodes {
            let mut freed = Resources::default();
            freed.subtract(&share_of(seen::capacity(node)));
            undo.charges.extend(node.pool.map(|pool| (pool, freed)));
        }
        for (claim, launch) in results.claims.iter().zip(launches) {
            let row = launch.machine().map(|(_, row)| row);
            undo.charges.push((claim.pool, share_of(row.map(|row| &row.capacity))));
            if let Some(row) = row
                && launch.capacity_type == Some(CapacityType::Reserved)
                && let Some(offering) = row.available(launch.offerings).next()
            {
                *self.reserved.entry((row.name.clone(), offering.id)).or_default() += 1;
                undo.reserved.push((row.name.clone(), offering.id));
            }
        }
        undo.charges.iter().for_each(|(pool, share)| self.limits.charge(*pool, share));
    }

    pub(crate) fn roll_back(&mut self, undo: Undo<'a>) {
        for key in undo.reserved {
            self.reserved.entry(key).and_modify(|taken| *taken -= 1);
        }
        undo.charges.iter().for_each(|(pool, share)| self.limits.release(*pool, share));
        self.topology.apply(&undo.counted, -1);
        undo.moved.iter().for_each(|each| self.topology.remove(*each));
        self.attracted.extend(undo.attracted.into_iter().rev());
        for (place, host) in undo.hosts.into_iter().rev() {
            self.existing.hosts[place] = host;
            self.existing.publish(place);
        }
        self.reoccupy(&undo.nodes, &undo.residents);
    }

    /// Changes the list of the topology group that attracts a pod, if one does.
    fn change_attracted(
        &mut self,
        pod: &Pod,
        undo: &mut Undo<'a>,
        change: impl FnOnce(&mut Vec<Resident<'a>>),
    ) {
        let mut rules =
            self.situation.cluster.topology_groups().rules_of(pod.pod_group).rules.iter();
        let Some((group, _)) = rules.find(|(_, rule)| matches!(rule, Rule::Join { .. })) else {
            return;
        };
        let attracted = self.attracted.entry(*group).or_default();
        if undo.attracted.iter().all(|(each, _)| each != group) {
            undo.attracted.push((*group, attracted.clone()));
        }
        change(attracted);
    }

    /// Drains run side by side, so a pod that an earlier command's pod needs nearby has to stay near.
    pub(super) fn pod_that_abandons_another(&mut self, moved: &[Resident<'a>]) -> Option<&'a Pod> {
        if self.attracted.is_empty() {
            return None;
        }
        let cluster = &self.situation.cluster;
        for Resident { pod, .. } in moved {
            for group in &cluster.topology_groups().rules_of(pod.pod_group).counted_in {
                for attracted in self.attracted.get(group).into_iter().flatten() {
                    let is_moving_too = self.topology.is_going(&cluster.nodes()[attracted.node]);
                    if !is_moving_too && !self.topology.is_near_attractors(*attracted, &self.pools)
                    {
                        return Some(pod);
                    }
                }
            }
        }
        None
    }
}
