//! Finds the hosts that may have room for a pod, without a look at each of the others.

use std::cell::Cell;

use crate::cluster::Resources;

/// For some amounts of CPU, of memory and of pods, a bit for each host that has that much free.
pub(super) struct Vacancies {
    free: Vec<[i64; 3]>,
    /// By amount. They are added as pods ask for them.
    levels: [Vec<(i64, Vec<u64>)>; 3],
    /// By an amount of CPU, how many pods of that size the hosts have room for.
    pod_slots: Vec<(i64, i64)>,
}

/// The place of a level for each of the three resources.
#[derive(Clone, Copy)]
pub(super) struct Need([usize; 3]);

/// One question about each host or node, as far as it has been asked: their bits for yes, and for no.
#[derive(Clone, Default)]
pub(super) struct CachedAnswers(Vec<[Cell<u64>; 2]>);

impl CachedAnswers {
    pub(super) fn about(count: usize) -> Self {
        Self(vec![Default::default(); count.div_ceil(64)])
    }

    pub(super) fn cover(&mut self, hosts: usize) {
        self.0.resize(hosts.div_ceil(64), Default::default());
    }

    pub(super) fn ask(&self, host: usize, admits: impl FnOnce() -> bool) -> bool {
        let ([yes, no], bit) = (&self.0[host / 64], 1 << (host % 64));
        if (yes.get() | no.get()) & bit == 0 {
            if admits() { yes } else { no }.update(|bits| bits | bit);
        }
        yes.get() & bit != 0
    }
}

fn amounts(resources: &Resources) -> [i64; 3] {
    [resources.cpu, resources.memory, resources.pods]
}

/// Down to six binary digits, so that there are few levels however varied the requests are.
fn rounded(amount: i64) -> i64 {
    let dropped = (i64::BITS - amount.leading_zeros()).saturating_sub(6);
    amount >> dropped << dropped
}

/// Capped, so that no sum overflows.
fn pod_slots([free, ..]: [i64; 3], cpu: i64) -> i64 {
    (free / cpu).clamp(0, i32::MAX.into())
}

impl Vacancies {
    pub(super) fn new<'a>(free: impl Iterator<Item = &'a Resources>) -> Self {
        Self {
            free: free.map(amounts).collect(),
            levels: Default::default(),
            pod_slots: Vec::new(),
        }
    }

    /// `None` closes the host.
    pub(super) fn set(&mut self, host: usize, free: Option<&Resources>) {
        let before = std::mem::replace(&mut self.free[host], free.map_or([i64::MIN; 3], amounts));
        for (cpu, count) in &mut self.pod_slots {
            *count -= pod_slots(before, *cpu) - pod_slots(self.free[host], *cpu);
        }
        for ((levels, before), now) in self.levels.iter_mut().zip(before).zip(self.free[host]) {
            // Only the levels between the two amounts change.
            let first = levels.partition_point(|(amount, _)| *amount <= before.min(now));
            for (_, bits) in levels[first..].iter_mut().take_while(|it| it.0 <= before.max(now)) {
                bits[host / 64] ^= 1 << (host % 64);
            }
        }
    }

    /// No more pods that request this much CPU, or more, fit on all the other hosts together.
    pub(super) fn most_pods(&mut self, cpu: i64, except: Option<usize>) -> i64 {
        let cpu @ 1.. = rounded(cpu) else { return i64::MAX };
        let place =
            self.pod_slots.binary_search_by_key(&cpu, |each| each.0).unwrap_or_else(|place| {
                self.pod_slots
                    .insert(place, (cpu, self.free.iter().map(|free| pod_slots(*free, cpu)).sum()));
                place
            });
        self.pod_slots[place].1 - except.map_or(0, |own| pod_slots(self.free[own], cpu))
    }

    pub(super) fn need(&mut self, requests: &Resources) -> Need {
        let amounts = amounts(requests).map(rounded);
        Need(std::array::from_fn(|resource| {
            let (levels, amount) = (&mut self.levels[resource], amounts[resource]);
            levels.binary_search_by_key(&amount, |level| level.0).unwrap_or_else(|place| {
                let word = |hosts: &[[i64; 3]]| {
                    hosts
                        .iter()
                        .rev()
                        .fold(0, |word, free| word << 1 | u64::from(free[resource] >= amount))
                };
                levels.insert(place, (amount, self.free.chunks(64).map(word).collect()));
                place
            })
        }))
    }

    /// In order. Every host that has the room, is not `closed` and is not known to refuse, is among them.
    pub(super) fn candidates(
        &self,
        Need(need): Need,
        admissions: &CachedAnswers,
        closed: [&[u64]; 2],
    ) -> impl Iterator<Item = usize> {
        let [cpu, memory, pods] = std::array::from_fn(|each| &self.levels[each][need[each]].1[..]);
        let words = cpu.iter().zip(memory).zip(pods).map(|((a, b), c)| a & b & c).enumerate();
        let some = |word: u64| (word != 0).then_some(word);
        words.filter(|(_, word)| *word != 0).flat_map(move |(place, word)| {
            let refusing = admissions.0.get(place).map_or(0, |[_, no]| no.get())
                | closed.iter().filter_map(|bits| bits.get(place)).fold(0, |all, bits| all | bits);
            std::iter::successors(some(word & !refusing), move |word| some(word & (word - 1)))
                .map(move |word| place * 64 + word.trailing_zeros() as usize)
        })
    }
}

#[test]
fn no_host_with_room_is_missed_and_no_closed_one_is_named() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut random = |most| {
        let mut resources = Resources::default();
        (resources.cpu, resources.memory, resources.pods) =
            (rng.i64(0..most), rng.i64(0..most << 20), 1);
        resources
    };
    let mut hosts: Vec<_> = (0..150).map(|_| Some(random(4000))).collect();
    let mut vacancies = Vacancies::new(hosts.iter().flatten());
    let unasked = CachedAnswers::default();
    for round in 0..300 {
        let requests = random(2000);
        let need = vacancies.need(&requests);
        let has_room =
            |place: &usize| hosts[*place].as_ref().is_some_and(|free| free.covers(&requests));
        let roomy: Vec<_> = (0..hosts.len()).filter(has_room).collect();
        assert_eq!(
            vacancies.candidates(need, &unasked, [&[]; 2]).filter(has_room).collect::<Vec<_>>(),
            roomy
        );
        assert!(vacancies.candidates(need, &unasked, [&[]; 2]).all(|place| hosts[place].is_some()));
        let exact: i64 =
            hosts[1..].iter().flatten().map(|free| free.cpu / rounded(requests.cpu).max(1)).sum();
        assert!(requests.cpu == 0 || vacancies.most_pods(requests.cpu, Some(0)) == exact);
        if let Some(&place) = roomy.first() {
            hosts[place] = hosts[place].take().filter(|_| round % 5 > 0);
            hosts[place].iter_mut().for_each(|free| free.subtract(&requests));
            vacancies.set(place, hosts[place].as_ref());
        }
    }
}
