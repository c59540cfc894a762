//! Whether the pods of a node that is replaced have somewhere to go.
//!
//! Karpenter simulates that before it starts, and passes over a node for which it fails.

use std::cell::{OnceCell, RefCell};

use foldhash::HashMap;

use super::fit::{Fallback, Moves};
use super::launch::{Launcher, Prospect, size};
use super::startup::REGISTRATION_TIMEOUT;
use super::static_pools::Headcount;
use super::{Blocker, Doubt, Move, Obstacle, Room, Situation, protection};
use crate::cluster::{Constraint, Node, NodePool, Pod, PodTerm, Reason, listed_values};
use crate::karpenter::labels::{CPUS, HOSTNAME, INSTANCE_TYPE};
use crate::karpenter::{Behaviour, FeatureGate};

/// Karpenter charges a pool's limits for the largest type that a new node could be. Where the pool
/// does not list its sizes, that is taken to have this many cores.
const MOST_CORES: i64 = 192;

/// What the check found for one node.
#[derive(Default)]
pub(crate) struct Outlook<'a> {
    pub(crate) blocker: Option<Blocker>,
    pub(crate) doubt: Option<Doubt>,
    /// Its static pool is full, so the node is deleted before it is replaced.
    pub(crate) terminates_first: bool,
    /// Where some pods depend on the other nodes.
    moves: Option<Moves<'a>>,
    /// Each pool that would launch a node, with a node of a type that would do.
    models: Vec<(usize, &'a Node)>,
}

impl Outlook<'_> {
    fn blocked(blocker: Blocker) -> Self {
        Self { blocker: Some(blocker), ..Self::default() }
    }
}

/// Judges the candidates of one pass, in turn.
pub(crate) struct Replacer<'a> {
    situation: &'a Situation,
    launcher: Launcher<'a>,
    /// On demand, since most pods can simply have a new node.
    room: Option<Room<'a>>,
    headcounts: Vec<Headcount>,
    /// What the picks so far add to a pool's use of a limit.
    charged: HashMap<(usize, &'a str), i64>,
    /// For a pool and a topology key, whether it can launch in every domain.
    reaches_all_domains: RefCell<HashMap<(usize, &'a str), bool>>,
    common_doubt: Option<Doubt>,
    /// What fails Karpenter's simulation whichever node it is for.
    common_blocker: Option<Blocker>,
    laggards: OnceCell<Vec<&'a Node>>,
    jam: Option<&'a Node>,
}

impl<'a> Replacer<'a> {
    pub(crate) fn new(situation: &'a Situation) -> Self {
        let mut replacer = Self {
            situation,
            launcher: Launcher::new(situation),
            room: None,
            headcounts: Headcount::of_pools(situation),
            charged: HashMap::default(),
            reaches_all_domains: RefCell::default(),
            common_doubt: None,
            common_blocker: None,
            laggards: OnceCell::new(),
            jam: None,
        };
        (replacer.common_blocker, replacer.common_doubt) = replacer.stranded_on_leaving_nodes();
        replacer
    }

    /// Nodes that should have initialized long ago.
    fn laggards(&self) -> &[&'a Node] {
        let is_late = |node: &&Node| {
            let is_old = |created| self.situation.now - created > REGISTRATION_TIMEOUT;
            !node.is_initialized() && node.created_at().is_some_and(is_old)
        };
        self.laggards.get_or_init(|| self.situation.staying().filter(is_late).collect())
    }

    /// Karpenter simulates the pods of all leaving nodes along with each candidate's.
    fn stranded_on_leaving_nodes(&self) -> (Option<Blocker>, Option<Doubt>) {
        let (cluster, mut doubt, mut homeless) = (&self.situation.cluster, None, 0);
        for node in cluster.nodes().iter().filter(|node| node.is_leaving()) {
            let pool = node.pool.zip(cluster.pool_of(node));
            if pool.is_some_and(|(place, pool)| self.headcounts[place].is_short(pool)) {
                continue;
            }
            if let Some(pod) = self.ignored_pod(node) {
                let (pod, leaving) = (pod.full_name(), Some(node.name.clone()));
                return (Some(Blocker::IgnoredResourceClaim { pod, leaving }), None);
            }
            let has_twin = pool.is_some_and(|(_, pool)| !pool.is_static())
                && self.launcher.can_launch_twin(node);
            for pod in self.moving(node, |pod| !(has_twin && self.launcher.suits_twin(pod, node))) {
                let Prospect::Impossible(obstacles) = self.launcher.prospect(pod, node) else {
                    continue;
                };
                let hosts = || {
                    self.situation.staying_or_unmanaged().filter(|host| self.might_host(host, pod))
                };
                if self.situation.staying().any(|host| host.is_launched_for(node)) {
                    break;
                }
                if hosts().next().is_none()
                    && !obstacles.iter().any(|(_, each)| matches!(each, Obstacle::Limit { .. }))
                {
                    return (Some(self.no_replacement(pod, obstacles, Some(node))), None);
                }
                homeless += 1;
                if doubt.is_none() && hosts().take(homeless).count() < homeless {
                    doubt = Some(Doubt::Stranded { pod: pod.full_name(), node: node.name.clone() });
                }
            }
        }
        (None, doubt)
    }

    /// A pod that Karpenter's scheduler refuses for its resource claim, wherever there is room.
    fn ignored_pod(&self, node: &'a Node) -> Option<&'a Pod> {
        let karpenter = &self.situation.karpenter;
        if !node.load.may_be_unchecked || !karpenter.ignores_dra_requests() {
            return None;
        }
        let counts_unused = karpenter.does(Behaviour::UnusedClaimsAreDraRequests);
        let is_ignored = |pod: &Pod| {
            pod.placement.uses_resource_claim
                || counts_unused && pod.placement.unchecked == Some(Constraint::ResourceClaim)
        };
        self.moving(node, is_ignored).next()
    }

    /// Of the pods that Karpenter looks for room for, those that matter to the caller.
    fn moving<F: Fn(&Pod) -> bool>(
        &self,
        node: &'a Node,
        matters: F,
    ) -> impl Iterator<Item = &'a Pod> + use<'a, F> {
        let Situation { cluster, karpenter, now, .. } = self.situation;
        let may_be_pinned = !self.situation.pod_blockers(node).is_empty();
        let pods = node.load.reschedulable.iter().map(|(_, place)| &node.pods[*place]);
        pods.filter(move |pod| {
            matters(pod) && !(may_be_pinned && protection::is_pinned(cluster, karpenter, pod, *now))
        })
    }

    /// Leaving aside other pods' moves, and the taints that a node has while it starts.
    fn might_host(&self, host: &Node, pod: &Pod) -> bool {
        let taints = match &host.claim {
            Some(claim) if !host.is_initialized() => &claim.taints,
            _ => host.taints(),
        };
        let has_room = host.machines().any(|machine| {
            let mut free = machine.allocatable.clone();
            free.subtract(&host.load.requested);
            free.covers(&pod.requests)
        });
        has_room
            && pod.placement.admits(host.name(), &host.labels, taints)
            && self
                .situation
                .cluster
                .volumes()
                .of(pod)
                .flatten()
                .all(|volume| volume.reaches(&host.labels))
    }

    fn no_replacement(
        &self,
        pod: &Pod,
        obstacles: Vec<(usize, Obstacle)>,
        leaving: Option<&Node>,
    ) -> Blocker {
        let pools = self.situation.cluster.pools();
        let mut obstacles: Vec<_> =
            obstacles.into_iter().map(|(pool, each)| (pools[pool].name.clone(), each)).collect();
        match obstacles.iter().position(|(_, each)| matches!(each, Obstacle::Limit { .. })) {
            Some(place) => {
                let (pool, obstacle) = obstacles.swap_remove(place);
                Blocker::PoolLimit { pool, obstacle }
            }
            None => Blocker::NoReplacement {
                pod: pod.full_name(),
                obstacles,
                leaving: leaving.map(|node| node.name.clone()),
            },
        }
    }

    /// `is_wanted` says that nothing else holds it, so that its doubts matter.
    pub(crate) fn check(
        &mut self,
        node: &'a Node,
        reason: &Reason,
        is_wanted: bool,
        is_picked: impl Fn(&Node) -> bool,
    ) -> Outlook<'a> {
        let Some((place, pool)) = node.pool.zip(self.situation.cluster.pool_of(node)) else {
            return Outlook::default();
        };
        let jam = self
            .jam
            .filter(|_| !pool.is_static())
            .map(|node| Doubt::Jammed { node: node.name.clone() });
        if *reason == Reason::Empty
            || *reason == Reason::Unhealthy && self.situation.is_rebooted_first(node)
        {
            return Outlook { doubt: jam, ..Outlook::default() };
        }
        let unusable = pool.unusable.clone().filter(|_| {
            pool.is_static() || self.launcher.pools().all(|(_, each)| each.unusable.is_some())
        });
        let not_ready = unusable.map(|state| Blocker::PoolNotReady {
            pool: pool.name.clone(),
            obstacle: Obstacle::Unusable { state },
        });
        let mut outlook = match *reason {
            _ if pool.is_static() => self.in_static_pool((place, pool), reason),
            Reason::Underutilized => Outlook::default(),
            _ => self.place_pods(node, is_wanted, is_picked),
        };
        let common = self.common_blocker.as_ref().filter(|_| !pool.is_static());
        outlook.blocker = not_ready.or(outlook.blocker).or_else(|| common.cloned());
        outlook.doubt = outlook
            .doubt
            .or(jam)
            .or_else(|| self.common_doubt.clone().filter(|_| !pool.is_static()));
        outlook
    }

    fn in_static_pool(&self, pool: (usize, &NodePool), reason: &Reason) -> Outlook<'a> {
        let gate = match reason {
            Reason::Unhealthy => FeatureGate::TerminateFirstRepair,
            _ => FeatureGate::TerminateFirstDrift,
        };
        let karpenter = &self.situation.karpenter;
        match self.headcounts[pool.0].want_of_room(pool.1) {
            Some(Blocker::PoolLimit { obstacle: Obstacle::Limit { .. }, .. })
                if karpenter.does(Behaviour::TerminateFirst) && karpenter.is_on(gate) =>
            {
                Outlook { terminates_first: true, ..Outlook::default() }
            }
            blocker => Outlook { blocker, ..Outlook::default() },
        }
    }

    fn place_pods(
        &mut self,
        node: &'a Node,
        is_wanted: bool,
        is_picked: impl Fn(&Node) -> bool,
    ) -> Outlook<'a> {
        if let Some(pod) = self.ignored_pod(node) {
            return Outlook::blocked(Blocker::IgnoredResourceClaim {
                pod: pod.full_name(),
                leaving: None,
            });
        }
        let has_twin = self.launcher.can_launch_twin(node);
        let (mut stranded, mut unsure, mut launches) = (Vec::new(), Vec::new(), Vec::new());
        let suits_twin = |pod: &Pod| has_twin && self.launcher.suits_twin(pod, node);
        // For a node that is held anyway, only a pod that has nowhere to go adds anything.
        for pod in self.moving(node, |pod| is_wanted || !suits_twin(pod)) {
            let is_on_twin = suits_twin(pod);
            let prospect = match node.pool {
                Some(pool) if is_on_twin => Prospect::Certain(pool, Some(node)),
                _ => self.launcher.prospect(pod, node),
            };
            match prospect {
                Prospect::Impossible(obstacles) => stranded.push((pod, obstacles)),
                _ if !is_wanted => {}
                Prospect::Unsure(doubt) => unsure.push((pod, Fallback::None, doubt)),
                Prospect::Certain(pool, model) => {
                    let fallback = if is_on_twin { Fallback::Twin } else { Fallback::None };
                    unsure.extend(
                        self.doubt_on_new_node(pod, pool, is_on_twin)
                            .map(|doubt| (pod, fallback, doubt)),
                    );
                    launches.extend(model.map(|model| (pod, pool, model, is_on_twin)));
                }
            }
        }
        let mut outlook = Outlook::default();
        for &(_, pool, model, _) in &launches {
            if outlook.models.iter().all(|(known, _)| *known != pool) {
                outlook.models.push((pool, model));
            }
        }
        // Karpenter may well choose its own pool over one that would launch the node.
        if !launches.is_empty()
            && node.pool.is_some_and(|pool| self.launcher.refuses_late(pool, node))
        {
            self.jam = self.jam.or(Some(node));
            outlook.doubt = Some(Doubt::Jammed { node: node.name.clone() });
        }
        if !stranded.is_empty() || !unsure.is_empty() {
            let room =
                self.room.get_or_insert_with(|| Room::for_replacements(self.situation, is_picked));
            let is_stranded =
                |pod: &Pod| stranded.iter().position(|(each, _)| std::ptr::eq(*each, pod));
            let of_unsure = |pod: &Pod| unsure.iter().find(|(each, ..)| std::ptr::eq(*each, pod));
            let needing_hosts =
                |pod: &Pod| if is_stranded(pod).is_some() { Fallback::None } else { Fallback::Any };
            let all = room.try_moving(node, |pod| {
                of_unsure(pod).map_or_else(|| needing_hosts(pod), |each| each.1)
            });
            let moves = all.or_else(|misfit| {
                outlook.doubt =
                    of_unsure(misfit.pod()).or(unsure.first()).map(|(.., doubt)| doubt.clone());
                room.try_moving(node, needing_hosts)
            });
            match moves {
                Ok(moves) => outlook.moves = Some(moves),
                Err(misfit) => {
                    let rivals = |pod: &Pod| {
                        stranded
                            .iter()
                            .filter(|(other, _)| other.is_no_easier_to_place_than(pod))
                            .count()
                    };
                    let hopeless =
                        stranded.iter().position(|(pod, _)| !room.may_take(pod, rivals(pod), node));
                    let Some(place) =
                        hopeless.or(is_stranded(misfit.pod()).filter(|_| room.is_exact_for(node)))
                    else {
                        return Outlook {
                            doubt: Some(Doubt::Fit { pod: misfit.pod().full_name() }),
                            ..outlook
                        };
                    };
                    let (pod, obstacles) = stranded.swap_remove(place);
                    let is_late = |(pool, each): &(usize, Obstacle)| {
                        matches!(each, Obstacle::Limit { .. })
                            && self.launcher.refuses_late(*pool, node)
                    };
                    self.jam =
                        self.jam.or((is_wanted && obstacles.iter().any(is_late)).then_some(node));
                    return Outlook::blocked(self.no_replacement(pod, obstacles, None));
                }
            }
        }
        if is_wanted {
            outlook.doubt = outlook
                .doubt
                .or_else(|| {
                    outlook
                        .models
                        .iter()
                        .find_map(|each| self.doubt_on_limits(node, *each, &launches))
                })
                .or_else(|| {
                    let takes_a_pod = |host: &&&Node| {
                        self.moving(node, |pod| self.might_host(host, pod)).next().is_some()
                    };
                    Some(Doubt::Uninitialized {
                        node: self.laggards().iter().find(takes_a_pod)?.name.clone(),
                    })
                });
        }
        outlook
    }

    /// What depends on more than the new node's own labels and taints.
    fn doubt_on_new_node(&self, pod: &'a Pod, pool: usize, is_on_twin: bool) -> Option<Doubt> {
        let placement = &pod.placement;
        let is_per_node = |term: &PodTerm| &*term.topology_key == HOSTNAME;
        let template = self.situation.cluster.pools()[pool].template.as_ref()?;
        // Karpenter may ask for any domain that any pool has.
        let reaches_all = |key: &'a str| {
            let own = self.launcher.values(template, key);
            let of_nodes = self.situation.cluster.nodes().iter().filter_map(|node| node.label(key));
            let mut all = self.launcher.domains(key).map(|(_, value)| value).chain(of_nodes);
            !own.is_empty() && all.all(|value| own.contains(&value))
        };
        let can_go_anywhere = |key: &'a str| {
            pod.volume_claims.is_empty()
                && *self
                    .reaches_all_domains
                    .borrow_mut()
                    .entry((pool, key))
                    .or_insert_with(|| reaches_all(key))
        };
        // What attracts it may move too, to a new node whose zone Karpenter has not chosen yet.
        let is_unsure = !placement.affinity.is_empty()
            || self.situation.cluster.topology_groups().repels_beyond_its_node(pod.pod_group)
            || placement.spread.iter().any(|each| {
                !is_per_node(&each.term)
                    && (each.min_domains > 1 || !can_go_anywhere(&each.term.topology_key))
            });
        let is_unlocated = placement.unchecked == Some(Constraint::ResourceClaim)
            || !is_on_twin
                && self.situation.cluster.volumes().of(pod).any(|volume| volume.is_none());
        match () {
            () if is_unlocated => Some(Doubt::Claim { pod: pod.full_name() }),
            () => is_unsure.then(|| Doubt::Neighbours { pod: pod.full_name() }),
        }
    }

    /// Each pod comes with its pool, a node of a type that takes it, and whether that is the twin.
    fn doubt_on_limits(
        &self,
        node: &Node,
        (place, model): (usize, &Node),
        launches: &[(&Pod, usize, &Node, bool)],
    ) -> Option<Doubt> {
        let pool = &self.situation.cluster.pools()[place];
        let template = pool.template.as_ref().filter(|_| !pool.limits.is_empty())?;
        let may_part = |(pod, .., is_on_twin): &&(&Pod, _, _, bool)| {
            let placement = &pod.placement;
            !(*is_on_twin
                && placement.spread.is_empty()
                && placement.anti_affinity.is_empty()
                && placement.preferences.is_empty())
        };
        let pending = self.situation.cluster.unbound_pods().iter().filter(|pod| {
            pod.is_reschedulable() && !pod.is_gated && pod.placement.tolerates_all(&template.taints)
        });
        let nodes = launches.len().min(1 + launches.iter().filter(may_part).count())
            + usize::from(pending.count() > 0);
        let listed = CPUS.iter().filter_map(|key| listed_values(template.on(key))).flatten();
        let own_cores = (size(model, "cpu") / 1000).max(1);
        let has_one_type =
            listed_values(template.on(INSTANCE_TYPE)).is_some_and(|types| types.len() == 1);
        let most_cores = listed
            .filter_map(|cores| cores.parse().ok())
            .max()
            .unwrap_or(if has_one_type { own_cores } else { MOST_CORES });
        let is_tight = self.launcher.limits(place, node).any(|(name, [.., left])| {
            let factor = if &**name == "nodes" { 1 } else { (most_cores / own_cores).max(1) };
            left.saturating_sub(self.charged.get(&(place, name)).copied().unwrap_or(0))
                < size(model, name)
                    .saturating_mul(factor.saturating_mul(nodes as i64 - 1).saturating_add(1))
        });
        is_tight.then(|| Doubt::Limits { pool: pool.name.clone() })
    }

    /// Counts a pick, and returns the moves that it depends on.
    pub(crate) fn record_pick(
        &mut self,
        node: &'a Node,
        reason: &Reason,
        outlook: Outlook<'a>,
    ) -> Vec<Move> {
        if let Some(pool) = node.pool.filter(|_| !outlook.terminates_first) {
            self.headcounts[pool].all += 1;
        }
        for &(pool, model) in &outlook.models {
            for (name, _) in &self.situation.cluster.pools()[pool].limits {
                let freed = if node.pool == Some(pool) { size(node, name) } else { 0 };
                let charged = self.charged.entry((pool, name)).or_default();
                *charged = charged.saturating_add(size(model, name).saturating_sub(freed));
            }
        }
        let Some(room) = self.room.as_mut().filter(|_| *reason != Reason::Underutilized) else {
            return Vec::new();
        };
        let Some(moves) = outlook.moves else {
            room.give_up(node);
            return Vec::new();
        };
        let made = room.moves_from(node, &moves);
        room.empty(node, moves);
        made
    }
}
