//! Pauses pools. It closes them itself, so it needs no controller and takes no controller's word.

use std::cell::OnceCell;

use anyhow::{Context, Result, bail};

use super::{Chosen, Outcome, Session, copying_pauses, end_of_general_pause, list, note_of};
use crate::cluster::{Cluster, Installation, Kind, Node, NodePool, Pause};
use crate::controller::options::real;
use crate::controller::shell::now;
use crate::controller::{PauseOptions, Write, gate, levers};
use crate::input::Connection;
use crate::plan::HoldCause;
use crate::text::{count, some_of};
use crate::time::{Duration, Time, format_duration, format_time};

/// How far ahead expiries are told of, for a pause with no end.
const OUTLOOK: Duration = Duration::days(1);
const MOST_NAMES: usize = 20;

fn is_pool(kind: Kind) -> bool {
    kind == Kind::NodePool
}

/// `listener` gets each message at once.
///
/// # Errors
/// If a pool may be left open. What was closed stays so, and running it again goes on from there.
pub fn pause(
    options: &PauseOptions,
    connection: &Connection,
    listener: &dyn Fn(&str),
) -> Result<Outcome> {
    let ((), outcome) = Session::run(connection, listener, async |session| {
        let chosen = Chosen(&options.pools);
        let pools_before = list(&session.api, is_pool).await.context("nothing is paused")?;
        chosen.check(&pools_before)?;
        let request = session.request(&options.why).await;
        let until = options.length.zip(request.since).map(|(length, since)| since + length);
        let pause = Pause { request, until, all_pools: chosen.is_all(), gates_before: [None; 3] };
        let closing = Closing { chosen, pause };
        if options.dry_run {
            let cluster = list(&session.api, Kind::is_machine).await?;
            let of_pools = closing
                .pools(&cluster)
                .flat_map(|(pool, pause)| closing.steps(pool, pause.as_ref()));
            return session
                .rehearse(of_pools.chain(closing.holds(&cluster, Some(&closing.pause))).collect())
                .await;
        }

        // The gates come first, since they take one write each, and listing the nodes may take long.
        let of_copies =
            session.insist(is_pool, |cluster| copying_pauses(cluster, &closing.chosen)).await;
        let of_gates = session.insist(is_pool, |cluster| closing.of_pools(cluster)).await;
        let first_seen = OnceCell::new();
        let holds = |cluster: &Cluster| {
            first_seen.get_or_init(|| cluster.clone());
            closing.holds(cluster, None)
        };
        let of_holds = session.insist(Kind::is_machine, holds).await;
        if let Err(error) = of_gates.and(of_holds).and(of_copies) {
            bail!("the pause is not complete, so Karpenter may still start on nodes: {error:#}");
        }
        let wait = format_duration(options.settle);
        session.say(format!("The pools are closed. Waiting {wait} for what Karpenter may have decided before it saw that."));
        tokio::time::sleep(real(options.settle)).await;

        let cluster =
            list(&session.api, Kind::is_machine).await.context("cannot confirm the pause")?;
        if let Some(pool) = closing.reopened(&cluster) {
            bail!(
                "the pause is not complete: the NodePool {pool} was opened again meanwhile, by a `mortise resume`, an older mortise or a GitOps tool\nfind out which, and run this again"
            );
        }
        let cluster =
            session.insist(Kind::is_machine, |cluster| closing.holds(cluster, None)).await?;
        // The pause stands, whether or not that can be found out.
        let controller = session.find_controller().await.ok().flatten();
        if let Some(found @ Installation { leader: Some(leader), .. }) = &controller
            && matches!(note_of(&session.api, found).await, Ok(None))
        {
            bail!(
                "the pools are closed, but may not stay so: the controller {leader} has not said that it knows of pauses, and an older release opens them again\n\
                 run this again, and if it says the same, upgrade that controller or scale it to 0"
            );
        }
        let lines =
            closing.report((first_seen.get().unwrap_or(&cluster), &cluster), controller.as_ref());
        let general = end_of_general_pause(&pools_before, &cluster);
        lines.into_iter().chain(general).for_each(|line| session.say(line));
        Ok(())
    })?;
    Ok(outcome)
}

struct Closing<'a> {
    chosen: Chosen<'a>,
    pause: Pause,
}

impl Closing<'_> {
    /// Each with the pause that is in force.
    fn pools<'c>(
        &self,
        cluster: &'c Cluster,
    ) -> impl Iterator<Item = (&'c NodePool, Option<Pause>)> {
        let pools = cluster.pools().iter().zip(cluster.pauses(now().time));
        pools.filter(|(pool, _)| {
            self.chosen.has(Some(pool.name())) && !self.pause.is_over(now().time)
        })
    }

    /// The next write to each pool.
    fn of_pools(&self, cluster: &Cluster) -> Vec<Write> {
        self.pools(cluster)
            .filter_map(|(pool, pause)| self.steps(pool, pause.as_ref()).next())
            .collect()
    }

    /// Someone else's pause is never cut short, nor narrowed by one that ends no later.
    fn steps(
        &self,
        pool: &NodePool,
        in_force: Option<&Pause>,
    ) -> impl Iterator<Item = Write> + use<> {
        let own = pool.own_pause();
        let rank = |pause: &Pause| (pause.until.unwrap_or(Time::MAX_UTC), pause.all_pools);
        let outlasts = |own: &Pause| rank(own) > rank(&self.pause);
        let gates_before = match (&own, in_force) {
            (Some(own), _) => own.gates_before,
            (None, Some(_)) => [None; 3],
            (None, None) => gate::limits_of(pool),
        };
        let noting = levers::noting_pause(pool, &Pause { gates_before, ..self.pause.clone() });
        let noting = noting.filter(|_| !own.as_ref().is_some_and(outlasts));
        let shutting = gate::setting(pool, gate::SHUT).filter(|_| pool.has_room_for_gates);
        [noting, shutting, gate::disowning(pool)].into_iter().flatten()
    }

    /// `assumed` stands in for a pause that is not written yet.
    fn holds(&self, cluster: &Cluster, assumed: Option<&Pause>) -> Vec<Write> {
        let pauses: Vec<_> = self.pools(cluster).collect();
        let hold = |node: &Node| {
            let (_, pause) =
                pauses.iter().find(|(pool, _)| Some(pool.name()) == node.pool_name())?;
            levers::holding(node, &HoldCause::of_pause(pause.as_ref().or(assumed)?), now().time)
        };
        let is_open = |node: &&Node| {
            !node.is_leaving() && !node.has_do_not_disrupt() && !levers::awaits_anothers_hold(node)
        };
        cluster.nodes().iter().filter(is_open).filter_map(hold).collect()
    }

    /// Behind a shut gate, a node with no hold is one that has just joined.
    fn reopened<'c>(&self, cluster: &'c Cluster) -> Option<&'c str> {
        let holds = self.holds(cluster, None);
        let is_open = |(pool, pause): &(&NodePool, Option<Pause>)| match pool.has_room_for_gates {
            _ if pause.is_none() => true,
            true => gate::limits_of(pool) != gate::SHUT,
            false => holds.iter().any(|hold| hold.pool == pool.name),
        };
        self.pools(cluster).find(is_open).map(|(pool, _)| pool.name())
    }

    fn report(
        &self,
        (before, cluster): (&Cluster, &Cluster),
        controller: Option<&Installation>,
    ) -> Vec<String> {
        let pools: Vec<_> =
            self.pools(cluster).filter_map(|(pool, pause)| Some((pool, pause?))).collect();
        if pools.is_empty() {
            return vec!["The pause is over already.".into()];
        }
        let (ours, others): (Vec<_>, Vec<_>) =
            pools.iter().partition(|(_, pause)| pause.request == self.pause.request);
        let mut lines = Vec::from_iter((!ours.is_empty()).then(|| {
            let names = some_of(ours.iter().map(|(pool, _)| pool.name()), MOST_NAMES);
            let later = if self.pause.all_pools { ", and any NodePool that is added" } else { "" };
            format!(
                "Karpenter starts no drift or consolidation in {names}{later}: {}.",
                self.pause.in_full()
            )
        }));
        lines.extend(
            others.iter().map(|(pool, pause)| format!("{} stays {}.", pool.name, pause.in_full())),
        );
        lines.extend(pools.iter().filter(|(pool, _)| !pool.has_room_for_gates).map(|(pool, _)| {
            format!("{} has no room for a gate among its budgets, so a new node there is open until a controller holds it.", pool.name)
        }));
        if controller.is_some_and(|found| found.leader.is_none()) {
            let end =
                if self.pause.until.is_some() { ", and nothing will end the pause" } else { "" };
            lines.push(format!("No controller is enforcing, so a NodePool that is added stays open{end}. `mortise resume` works without one."));
        }

        let nodes = || cluster.nodes().iter().filter(|node| self.chosen.has(node.pool_name()));
        let with_reason = |node: &Node| {
            let reason = node.mark().or(node.stated_reason());
            reason.map_or(node.name.to_string(), |reason| format!("{} ({reason})", node.name))
        };
        let claims: foldhash::HashSet<_> = nodes().filter_map(Node::claim_name).collect();
        let is_gone = |node: &&Node| {
            self.chosen.has(node.pool_name())
                && node.claim_name().is_some_and(|claim| !claims.contains(claim))
        };
        let gone = Vec::from_iter(before.nodes().iter().filter(is_gone).map(with_reason));
        let begun = Vec::from_iter(nodes().filter(|node| node.is_leaving()).map(with_reason));
        lines.extend((gone.len() + begun.len() == 0).then(|| "No disruption had begun.".into()));
        for (state, names) in [("gone by now", gone), ("going on", begun)] {
            lines.extend((!names.is_empty()).then(|| {
                format!("Already begun, and {state}: {}.", some_of(names.iter(), MOST_NAMES))
            }));
        }
        lines.push(
            "No pause stops expiry, interruption, repair, or the scale-down of a static pool."
                .into(),
        );
        let end = self.pause.until.unwrap_or(now().time + OUTLOOK);
        let expiring = nodes()
            .filter(|node| !node.is_leaving())
            .filter_map(|node| Some((node.expires_at()?, node.name())));
        let mut expiring: Vec<_> = expiring.filter(|(time, _)| *time < end).collect();
        expiring.sort_unstable();
        lines.extend((!expiring.is_empty()).then(|| {
            let names =
                expiring.iter().map(|(time, name)| format!("{name} at {}", format_time(*time)));
            format!(
                "{} will expire before {}: {}.",
                count(expiring.len(), "node"),
                format_time(end),
                some_of(names, MOST_NAMES)
            )
        }));
        lines
    }
}
