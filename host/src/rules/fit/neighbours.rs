//! The constraints that depend on where other pods are: affinity, anti-affinity and spread.
//!
//! Where a pod's future place is not known, each check takes the answer that admits less.

use foldhash::{HashMap, HashSet};

use crate::cluster::{Cluster, Node, Placement, Pod, PodTerm, Selector, Spread};

const HOSTNAME: &str = "kubernetes.io/hostname";

/// A pod, and the place of the node that it is bound to in the snapshot.
type Bound<'a> = (&'a Pod, Option<usize>);

/// Where every pod is, after the moves so far.
pub(super) struct Neighbours<'a> {
    cluster: &'a Cluster,
    /// `None` is on no node.
    moved: HashMap<*const Pod, Option<usize>>,
    /// Moved pods that may as well end up on a new node in their old one's zone.
    doubted: HashSet<*const Pod>,
    /// For each node.
    is_going: Vec<bool>,
    /// For each label that a selector has asked about, the pods by its value.
    by_label: HashMap<&'a str, HashMap<&'a str, Vec<Bound<'a>>>>,
    /// The anti-affinity terms with the pods that have them, by a label that the term requires.
    repellers: HashMap<Option<(&'a str, &'a str)>, HashMap<&'a PodTerm, Vec<Bound<'a>>>>,
    /// For a placement's spread constraint: the nodes that count, and the number of their domains.
    domains: HashMap<*const Spread, (Vec<bool>, usize)>,
}

/// What the other pods leave open to one pod.
#[derive(Default)]
pub(super) struct Openings<'a>(Vec<(&'a str, Domains<'a>)>);

enum Domains<'a> {
    /// A node without the key is in none of them.
    Outside(HashSet<&'a str>),
    /// The node needs the key.
    InsideOtherThan(HashSet<&'a str>),
    Only(HashSet<&'a str>),
}

impl Openings<'_> {
    pub(super) fn include(&self, node: &Node) -> bool {
        self.0.iter().all(|(key, domains)| match (domains, node.label(key)) {
            (Domains::Outside(_), None) => true,
            (_, None) => false,
            (Domains::Outside(closed) | Domains::InsideOtherThan(closed), Some(domain)) => {
                !closed.contains(domain)
            }
            (Domains::Only(open), Some(domain)) => open.contains(domain),
        })
    }
}

fn unfinished_pods(cluster: &Cluster) -> impl Iterator<Item = Bound<'_>> {
    let bound = cluster
        .nodes()
        .iter()
        .flat_map(|node| node.pods().iter().map(|pod| (pod, Some(node.index))));
    bound
        .chain(cluster.unbound_pods().iter().map(|pod| (pod, None)))
        .filter(|(pod, _)| !pod.is_finished)
}

impl<'a> Neighbours<'a> {
    pub(super) fn new(cluster: &'a Cluster, is_going: Vec<bool>) -> Self {
        let mut repellers: HashMap<_, HashMap<_, Vec<_>>> = HashMap::default();
        for bound @ (pod, _) in unfinished_pods(cluster) {
            for term in &pod.placement.anti_affinity {
                // A chart gives all its pods the same first labels, and its own come last.
                let label =
                    term.selector.equalities().last().map(|(key, value)| (&**key, &**value));
                repellers.entry(label).or_default().entry(term).or_default().push(bound);
            }
        }
        Self {
            cluster,
            moved: HashMap::default(),
            doubted: HashSet::default(),
            is_going,
            by_label: HashMap::default(),
            repellers,
            domains: HashMap::default(),
        }
    }

    /// Returns what [`Self::put_back`] needs.
    pub(super) fn put(&mut self, pod: &Pod, node: Option<usize>) -> Whereabouts {
        Whereabouts(self.moved.insert(pod, node))
    }

    pub(super) fn put_back(&mut self, pod: &Pod, Whereabouts(before): Whereabouts) {
        match before {
            Some(node) => self.moved.insert(pod, node),
            None => self.moved.remove(&std::ptr::from_ref(pod)),
        };
    }

    pub(super) fn set_going(&mut self, node: &Node, is_going: bool) {
        self.is_going[node.index] = is_going;
    }

    pub(super) fn doubt(&mut self, pod: &Pod) {
        self.doubted.insert(pod);
    }

    /// Whether the pod can be counted on to be on this node, and to stay.
    fn stays(&self, pod: &Pod, node: &Node) -> bool {
        !self.is_going[node.index] && !self.doubted.contains(&std::ptr::from_ref(pod))
    }

    /// The nodes that it may be on.
    fn hosts(&self, (pod, home): Bound<'a>) -> impl Iterator<Item = &'a Node> + use<'a> {
        let (nodes, pod) = (self.cluster.nodes(), std::ptr::from_ref(pod));
        let host = self.moved.get(&pod).copied().unwrap_or(home);
        let other = home.filter(|_| host.is_some() && self.doubted.contains(&pod));
        host.into_iter().chain(other).map(move |index| &nodes[index])
    }

    /// The pods that a term selects, with each node that they may be on.
    fn selected(&mut self, term: &'a PodTerm) -> Vec<(&'a Pod, &'a Node)> {
        let is_selected = |(pod, _): &Bound<'a>| term.selects(&pod.namespace, &pod.labels);
        let hosted =
            |this: &Self, bound: Bound<'a>| this.hosts(bound).map(move |node| (bound.0, node));
        self.index(&term.selector);
        let lists = term
            .selector
            .equalities()
            .map(|(key, value)| self.by_label[&**key].get(&**value).map_or(&[][..], Vec::as_slice));
        match lists.min_by_key(|list| list.len()) {
            Some(fewest) => fewest
                .iter()
                .copied()
                .filter(is_selected)
                .flat_map(|bound| hosted(self, bound))
                .collect(),
            None => unfinished_pods(self.cluster)
                .filter(is_selected)
                .flat_map(|bound| hosted(self, bound))
                .collect(),
        }
    }

    fn index(&mut self, selector: &'a Selector) {
        for (key, _) in selector.equalities() {
            self.by_label.entry(key).or_insert_with(|| {
                let mut by_value: HashMap<_, Vec<_>> = HashMap::default();
                for bound @ (pod, _) in unfinished_pods(self.cluster) {
                    pod.label(key)
                        .into_iter()
                        .for_each(|value| by_value.entry(value).or_default().push(bound));
                }
                by_value
            });
        }
    }

    /// The pod must be on no node.
    pub(super) fn openings(&mut self, pod: &'a Pod) -> Openings<'a> {
        let mut openings = Vec::new();
        if !self.repellers.is_empty() {
            let terms = pod
                .labels
                .iter()
                .map(Some)
                .chain([None])
                .filter_map(|label| self.repellers.get(&label))
                .flatten();
            for (term, owners) in
                terms.filter(|(term, _)| term.selects(&pod.namespace, &pod.labels))
            {
                let closed = owners
                    .iter()
                    .flat_map(|owner| self.hosts(*owner))
                    .filter_map(|node| node.label(&term.topology_key));
                openings.push((&*term.topology_key, Domains::Outside(closed.collect())));
            }
        }
        for term in &pod.placement.anti_affinity {
            let closed = self
                .selected(term)
                .into_iter()
                .filter_map(|(_, node)| node.label(&term.topology_key));
            openings.push((&*term.topology_key, Domains::Outside(closed.collect())));
        }
        openings.extend(self.near_attractors(pod));
        openings.extend(
            pod.placement
                .spread
                .iter()
                .map(|spread| (&*spread.term.topology_key, self.within_skew(pod, spread))),
        );
        Openings(openings)
    }

    /// Whether a moved pod's required affinity holds where it is.
    pub(super) fn is_near_attractors(&mut self, pod: &'a Pod) -> bool {
        let host = self.hosts((pod, None)).next();
        let before = self.put(pod, None);
        let openings = Openings(self.near_attractors(pod));
        self.put_back(pod, before);
        host.is_none_or(|host| openings.include(host))
    }

    /// The scheduler counts only pods that match every term. The first of a group that attracts
    /// itself may go anywhere.
    fn near_attractors(&mut self, pod: &'a Pod) -> Vec<(&'a str, Domains<'a>)> {
        let terms = &pod.placement.affinity;
        let matches_all =
            |other: &Pod| terms.iter().all(|term| term.selects(&other.namespace, &other.labels));
        let mut attractors = terms.first().map(|term| self.selected(term)).unwrap_or_default();
        attractors.retain(|(other, _)| matches_all(other));
        let is_first = attractors.is_empty() && matches_all(pod);
        attractors.retain(|(other, node)| other.is_active() && self.stays(other, node));
        let domains = |term: &PodTerm| match is_first {
            true => Domains::InsideOtherThan(HashSet::default()),
            false => Domains::Only(
                attractors.iter().filter_map(|(_, node)| node.label(&term.topology_key)).collect(),
            ),
        };
        terms.iter().map(|term| (&*term.topology_key, domains(term))).collect()
    }

    /// A node that is going still makes a domain, as it does for the scheduler while it drains.
    fn within_skew(&mut self, pod: &'a Pod, spread: &'a Spread) -> Domains<'a> {
        let (key, counted) = (&*spread.term.topology_key, self.selected(&spread.term));
        self.domains
            .entry(spread)
            .or_insert_with(|| domains_of(self.cluster, &pod.placement, spread));
        let (counts_node, domains) = &self.domains[&std::ptr::from_ref(spread)];
        // All the pods in each domain, and those that will stay there.
        let mut counts: HashMap<&str, (i64, i64)> = HashMap::default();
        for (other, node) in
            counted.into_iter().filter(|(other, node)| other.is_active() && counts_node[node.index])
        {
            let count = counts.entry(node.label(key).unwrap_or_default()).or_default();
            *count = (count.0 + 1, count.1 + i64::from(self.stays(other, node)));
        }
        // Karpenter could always launch an empty node.
        let has_empty_domain =
            key == HOSTNAME || counts.len() < *domains || *domains < spread.min_domains;
        let least = if has_empty_domain {
            0
        } else {
            counts.values().map(|(_, staying)| *staying).min().unwrap_or(0)
        };
        let most = least + spread.max_skew - i64::from(spread.term.selector.matches(&pod.labels));
        Domains::InsideOtherThan(
            counts
                .into_iter()
                .filter(|(_, (all, _))| *all > most)
                .map(|(domain, _)| domain)
                .collect(),
        )
    }
}

/// Where a pod was before a move.
#[derive(Clone, Copy)]
pub(super) struct Whereabouts(Option<Option<usize>>);

fn domains_of(cluster: &Cluster, placement: &Placement, spread: &Spread) -> (Vec<bool>, usize) {
    let counts = |node: &Node| {
        node.object.is_some()
            && placement.spread.iter().all(|each| node.label(&each.term.topology_key).is_some())
            && (!spread.honours_affinity || placement.selects(node.name(), &node.labels))
            && (!spread.honours_taints || placement.tolerates_all(node.taints()))
    };
    let counted: Vec<bool> = cluster.nodes().iter().map(counts).collect();
    let domains = cluster
        .nodes()
        .iter()
        .filter(|node| counted[node.index])
        .filter_map(|node| node.label(&spread.term.topology_key));
    let number = domains.collect::<HashSet<_>>().len();
    (counted, number)
}
